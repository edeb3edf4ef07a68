# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

# memory_on SELECTOR NODES TID... moves the memory of these threads' processes.
memory_on() {
    selector=$1 nodes=$2 && shift 2
    set -- $(for tid; do awk '/^Tgid:/ { pid = $2 } /^RssAnon:/ { print pid }' "/proc/$tid/status"; done 2>/dev/null |
        sort -nu)
    [ $# != 0 ] || { $if_absent "$selector matches nothing" && return; }
    [ $# = 1 ] && if_held=$if_absent || if_held=warn
    for process; do
        claims=claims_on_memory_$process && [ $(($claims += 1)) = 1 ] || continue
        why=$(page_tool check "$process" "$nodes" "$dry_run") || fail "the memory of process $process cannot be read"
        [ -z "$why" ] || { $if_held "$selector: process $process stays, since $why" && continue; }
        keep pages "$process" "$now"
        step pages "$process" "$now" "$nodes"
        step numatune "$process" "$now" "$nodes" #if libvirt
    done
}

# pages PID STARTED NODES. The first move notes where they were, and first@NODES puts them back there.
pages() {
    thread "$1" "$2" '' && [ -n "$value" ] || return 0
    command="pages $1 $started" label="memory of process $1" origins=$journal.pages-$1-$started
    case $3 in
    first@*) [ ! -e "$origins" ] || { page_tool back "$1" '' "$origins" && rm "$origins"; } || return ;;
    '' | *@*) ;;
    *) page_tool move "$1" "$3" "$origins" || return ;;
    esac
    [ -e "$origins" ] && value=moved@ || value=first@
    value=$value$(page_tool nodes "$1" "${nodes:-}")
}

# numatune PID STARTED NODES, for a guest of libvirt. Only in this mode can its nodes be changed again.
numatune() {
    thread "$1" "$2" '' && [ -n "$value" ] || return 0
    value='' && domain=$(grep -lsx "$1" /run/libvirt/qemu/*.pid) || return 0
    command="numatune $1 $started" label="numatune of process $1" domain=$(basename "$domain" .pid)
    [ -z "$3" ] || virsh -qc qemu:///system numatune --domain "$domain" --mode restrictive --nodeset "$3" --live ||
        return
    value=$(awk '/^Mems_allowed_list:/ { print $2 }' "/proc/$1/status")
}

# page_tool nodes|move|back PID NODES FILE, or check PID NODES DRY_RUN, which says what is in the way. A dry run has not
# grown the hugepage pools. No ordinary program can put each page back on its own node.
page_tool() {
    perl -MList::Util=min -e '($machine, $action, $pid, $list, $file) = @ARGV;
        $is_dry_run = $file;
        %calls = (x86_64 => [256, 279], ppc64le => [258, 301], s390x => [287, 310]);
        ($migrate_pages, $move_pages) = @{$calls{$machine} || [238, 239]};
        sub text { open my $in, "<", shift or return ""; local $/; <$in> }
        sub listed { map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } split /,/, shift }
        sub folder { "/sys/devices/system/node/node$_[0]" }
        sub room { my %kib = text(folder(@_) . "/meminfo") =~ /(\S+): +(\d+)/g;
            $kib{MemFree} + $kib{"Inactive(file)"} - $kib{MemTotal} * 0.03 }
        sub mask { my $mask = "\0" x 32; vec($mask, $machine eq "s390x" ? $_ ^ 56 : $_, 1) = 1 for @_; $mask }
        sub migrate { my ($to, @from) = @_; my @masks = (mask(@from), mask($to));
            syscall($migrate_pages, 0 + $pid, 257, @masks) >= 0 or die "$!\n" }
        sub move { my ($addresses, @node) = @_; my $count = @$addresses; my $status = "\0" x (4 * $count);
            my @lists = (pack("Q*", @$addresses), @node ? pack("i", @node) x $count : 0);
            syscall($move_pages, 0 + $pid, $count, @lists, $status, $> ? 2 : 4) >= 0 or die "$!\n";
            unpack "i*", $status }
        %wanted = map { $_, 1 } listed($list);
        %data_ends = text("/proc/$pid/maps") =~ /^(\w+)-(\w+) (?:.w..|...s)/gm;
        for (split /\n/, text("/proc/$pid/numa_maps")) {
            ($start, $kib) = /^(\w+) .* kernelpagesize_kB=(\d+)/ and $data_ends{$start} or next;
            %pages = / N(\d+)=(\d+)/g;
            $is_huge = / huge /;
            push @regions, [hex $start, hex $data_ends{$start}, $kib * 1024, keys %pages];
            for $node (keys %pages) {
                $_ += $pages{$node} * $kib for $total, $size{$node}, $wanted{$node} ? () : $astray;
                $wanted{$node} or $is_huge ? ($hugepages{$kib} += $pages{$node}) : ($needed += $pages{$node} * $kib);
            }
        }
        ($main) = sort { $size{$b} <=> $size{$a} } keys %size;
        ($target) = sort { room($b) <=> room($a) } keys %wanted;
        $is_there = %wanted && ($astray <= $total / 20 || $astray <= 1024);
        if ($action eq "nodes") {
            print $is_there ? $list : join ",", grep { $size{$_} > $total / 100 } sort { $a <=> $b } keys %size;
        } elsif ($action eq "check" && !$is_there) {
            %allowed = map { $_, 1 } listed(text("/proc/$pid/status") =~ /^Mems_allowed_list:\s*(\S+)/m);
            $is_libvirts = text("/proc/$pid/cgroup") =~ /\/emulator$/m;
            $why = "node $target has too little room" if $needed > room($target);
            for $kib ($is_dry_run ? () : keys %hugepages) {
                $free = text(folder($target) . "/hugepages/hugepages-${kib}kB/free_hugepages");
                $why = "node $target has too few free hugepages" if $hugepages{$kib} > $free;
            }
            $why = "its cpuset.mems holds it" if !$is_libvirts && grep { !$allowed{$_} } keys %wanted;
            $why = "vfio pins its memory" if opendir $open, "/proc/$pid/fd" and
                grep { readlink("/proc/$pid/fd/$_") =~ /^\/dev\/vfio\// } readdir $open;
            print $why;
        } elsif ($action eq "move") {
            if (!-e $file) {
                $notes = "$main\n";
                for (@regions) {
                    ($start, $end, $step, @nodes) = @$_;
                    for (; "@nodes" ne $main && $start < $end; $start += $count * $step) {
                        $count = min(($end - $start) / $step, 16384);
                        @addresses = map { $start + $_ * $step } 0 .. $count - 1;
                        $found = pack "C*", map { $_ < 0 ? 255 : $_ } move(\@addresses);
                        $notes .= pack "Q Q N/a", $start, $step, $found if $found =~ /[^\xff]/;
                    }
                }
                open $out, ">", "$file.new" and print $out $notes and close $out or die "$!\n";
                rename "$file.new", $file or die "$!\n";
            }
            migrate($target, grep { !$wanted{$_} } keys %size);
        } elsif ($action eq "back") {
            ($main, $notes) = split /\n/, text($file), 2;
            migrate($main, grep { $_ != $main } keys %size);
            @notes = unpack "(Q Q N/a)*", $notes;
            while (($start, $step, $found) = splice @notes, 0, 3) {
                ($page, %bound) = 0;
                push @{$bound{$_}}, $start + $page++ * $step for unpack "C*", $found;
                $_ == 255 or move($bound{$_}, $_) for keys %bound;
            }
        }' "$(uname -m)" "$@"
}
