# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# memory_on SELECTOR NODES TID... moves the memory of these threads' processes.
memory_on() {
    local selector="$1" nodes="$2" if_held=warn process why
    shift 2
    set -- $(processes_of "$@")
    [ $# != 0 ] || $if_absent "$selector matches nothing"
    [ $# != 1 ] || if_held=$if_absent
    for process; do
        claim memory "$process" || continue
        why=$(page_tool check "$process" "$nodes" "$dry_run") || fail "the memory of process $process cannot be read"
        if [ -n "$why" ]; then
            $if_held "$selector: process $process stays, since $why"
            continue
        fi
        keep pages "$process"
        step pages "$process" "$nodes"
        step numatune "$process" "$nodes" #if libvirt
    done
}

# A kernel thread has no memory of its own.
processes_of() {
    for tid; do
        awk '/^Tgid:/ { pid = $2 } /^RssAnon:/ { print pid }' "/proc/$tid/status"
    done 2>/dev/null | sort -nu
}

# pages PID STARTED NODES [unmoved]. The first move notes where each page was, and `unmoved` puts them back there.
pages() {
    case ${4:-} in
    '') page_tool move "$1" "$3" "$origins" ;;
    unmoved) [ ! -e "$origins" ] || { page_tool back "$1" '' "$origins" && rm "$origins"; } ;;
    esac
}

read_pages() {
    read_thread "$@"
    [ -n "$value" ] || return 0
    command="pages $1 $started" label="memory of process $1" heirs=''
    origins=$journal.pages-$1-$started detail=moved
    [ -e "$origins" ] || detail=unmoved
    value=$(page_tool nodes "$1" "${nodes:-}")
}

# numatune PID STARTED NODES, for a guest of libvirt. Only in this mode can its nodes be changed again.
numatune() { virsh -qc qemu:///system numatune --domain "$domain" --mode restrictive --nodeset "$3" --live; }

read_numatune() {
    read_thread "$@"
    if [ -n "$value" ] && domain=$(grep -lsx "$1" /run/libvirt/qemu/*.pid); then
        command="numatune $1 $started" label="numatune of process $1" detail='' heirs=''
        domain=$(basename "$domain" .pid)
        value=$(awk '/^Mems_allowed_list:/ { print $2 }' "/proc/$1/status")
    else
        value=''
    fi
}

# page_tool nodes|move|back PID NODES FILE, or check PID NODES DRY_RUN, which says what is in the way. A dry run has not
# grown the hugepage pools. No ordinary program can put each page back on its own node.
page_tool() {
    perl -MList::Util=min -e '
        ($machine, $action, $pid, $list, $last_argument) = @ARGV;
        %system_calls = (x86_64 => [256, 279], ppc64le => [258, 301], s390x => [287, 310]);
        ($MIGRATE_PAGES, $MOVE_PAGES) = @{$system_calls{$machine} || [238, 239]};
        $ABSENT = 255;

        sub text {
            open my $in, "<", shift or return "";
            local $/;
            return <$in>;
        }
        sub listed { map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } split /,/, shift }
        sub folder { "/sys/devices/system/node/node$_[0]" }
        sub room {
            my %kib = text(folder(@_) . "/meminfo") =~ /(\S+): +(\d+)/g;
            return $kib{MemFree} + $kib{"Inactive(file)"} - $kib{MemTotal} * 0.03;
        }
        sub mask {
            my $mask = "\0" x 32;
            vec($mask, $machine eq "s390x" ? $_ ^ 56 : $_, 1) = 1 for @_;
            return $mask;
        }
        sub migrate {
            my ($to, @from) = @_;
            my @masks = (mask(@from), mask($to));
            syscall($MIGRATE_PAGES, 0 + $pid, 257, @masks) >= 0 or die "$!\n";
        }
        # Without a node, it only says where the pages are.
        sub move {
            my ($addresses, @node) = @_;
            my $count = @$addresses;
            my $status = "\0" x (4 * $count);
            my @lists = (pack("Q*", @$addresses), @node ? pack("i", @node) x $count : 0);
            syscall($MOVE_PAGES, 0 + $pid, $count, @lists, $status, $> ? 2 : 4) >= 0 or die "$!\n";
            return unpack "i*", $status;
        }
        sub survey {
            my %data_ends = text("/proc/$pid/maps") =~ /^(\w+)-(\w+) (?:.w..|...s)/gm;
            for my $line (split /\n/, text("/proc/$pid/numa_maps")) {
                my ($start, $kib) = $line =~ /^(\w+) .* kernelpagesize_kB=(\d+)/;
                next unless $data_ends{$start};
                my %pages = $line =~ / N(\d+)=(\d+)/g;
                push @regions, [hex $start, hex $data_ends{$start}, $kib * 1024, keys %pages];
                for my $node (keys %pages) {
                    my $amount = $pages{$node} * $kib;
                    $total += $amount;
                    $size{$node} += $amount;
                    next if $wanted{$node};
                    $astray += $amount;
                    $line =~ / huge / ? ($hugepages{$kib} += $pages{$node}) : ($needed += $amount);
                }
            }
        }
        sub obstacle {
            my ($is_dry_run) = @_;
            opendir my $open, "/proc/$pid/fd";
            return "vfio pins its memory" if grep { readlink("/proc/$pid/fd/$_") =~ /^\/dev\/vfio\// } readdir $open;
            my $is_libvirts = text("/proc/$pid/cgroup") =~ /\/emulator$/m;
            return "its cpuset.mems holds it" if !$is_libvirts && grep { !$allowed{$_} } keys %wanted;
            for my $kib ($is_dry_run ? () : keys %hugepages) {
                my $free = text(folder($target) . "/hugepages/hugepages-${kib}kB/free_hugepages");
                return "node $target has too few free hugepages" if $hugepages{$kib} > $free;
            }
            return $needed > room($target) ? "node $target has too little room" : "";
        }
        sub note_origins {
            my ($file) = @_;
            my $notes = "$main\n";
            for my $region (@regions) {
                my ($start, $end, $step, @nodes) = @$region;
                next if "@nodes" eq $main;
                while ($start < $end) {
                    my $count = min(($end - $start) / $step, 16384);
                    my @addresses = map { $start + $_ * $step } 0 .. $count - 1;
                    my $found = pack "C*", map { $_ < 0 ? $ABSENT : $_ } move(\@addresses);
                    $notes .= pack "Q Q N/a", $start, $step, $found if $found =~ /[^\xff]/;
                    $start += $count * $step;
                }
            }
            open $out, ">", "$file.new" and print $out $notes and close $out or die "$!\n";
            rename "$file.new", $file or die "$!\n";
        }
        sub send_back {
            my ($home, $notes) = split /\n/, text(shift), 2;
            migrate($home, grep { $_ != $home } keys %size);
            my @notes = unpack "(Q Q N/a)*", $notes;
            while (my ($start, $step, $found) = splice @notes, 0, 3) {
                my ($page, %addresses);
                push @{$addresses{$_}}, $start + $page++ * $step for unpack "C*", $found;
                delete $addresses{$ABSENT};
                # A few pages of shared files may have lain on a node that the cpuset forbids.
                move($addresses{$_}, $_) for grep { $allowed{$_} || @{$addresses{$_}} > 256 } keys %addresses;
            }
        }

        %wanted = map { $_, 1 } listed($list);
        %allowed = map { $_, 1 } listed(text("/proc/$pid/status") =~ /^Mems_allowed_list:\s*(\S+)/m);
        survey();
        ($main) = sort { $size{$b} <=> $size{$a} } keys %size;
        ($target) = sort { room($b) <=> room($a) } keys %wanted;
        $is_there = %wanted && ($astray <= $total / 20 || $astray <= 1024);
        if ($action eq "nodes") {
            print $is_there ? $list : join ",", grep { $size{$_} > $total / 100 } sort { $a <=> $b } keys %size;
        } elsif ($action eq "check") {
            print obstacle($last_argument) unless $is_there;
        } elsif ($action eq "move") {
            note_origins($last_argument) unless -e $last_argument;
            migrate($target, grep { !$wanted{$_} } keys %size);
        } else {
            send_back($last_argument);
        }' "$(uname -m)" "$@"
}
