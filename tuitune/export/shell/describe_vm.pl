# Prints "PID MANAGER" for the VM with this name or VMID, then "ROLE FOLDER DETAIL" for each of its threads.
use strict;
use Socket;

sub slurp { open my $file, "<", shift or return ""; local $/; return <$file> // "" }
sub entries { opendir my $folder, shift or return; return grep { !/^\.\.?$/ } readdir $folder }
sub values_of { my ($options, $name) = @_; return map { $_->[1] } grep { $_->[0] =~ /^(?:$name)$/ } @$options }

# From key=value,... or from JSON. $is_first: the first value may come without its key.
sub property {
    my ($text, $key, $is_first) = @_;
    return $text =~ /"$key"\s*:\s*"?([^"]*)/ ? $1 : "" if $text =~ /^\{"/;
    my @fields = map { s/,,/,/gr } $text =~ /((?:[^,]|,,)+)/g;
    $fields[0] = "$key=$fields[0]" if $is_first && @fields && $fields[0] !~ /=/;
    return (map { /^(?:file\.)*$key(?:=(.*))?\z/s ? $1 // "on" : () } @fields)[-1] // "";
}

sub options_of {
    my (undef, @words) = split /\0/, slurp("/proc/$_[0]/cmdline");
    my @options;
    while (defined(my $word = shift @words)) {
        if ($word !~ s/^--?//) { push @options, ["hda", $word] }
        elsif ($word !~ /^(?:[Ss]|daemonize|nodefaults|nographic|snapshot|usb|mem-prealloc|full-screen|no-.*|enable-.*)$/) { push @options, [$word, shift @words // ""] }
    }
    return \@options;
}

# A VM without -name is named after its first disk.
sub first_disk {
    my ($options) = @_;
    my %nodes = map { (property($_, "node-name") || property($_, "id"), $_) } values_of($options, "drive|blockdev");
    for (@$options) {
        my ($name, $text) = @$_;
        next if $name eq "drive" ? property($text, "if") =~ /none|pflash|floppy/ : $name !~ /^(?:hd[a-d]|device)$/;
        next if $name eq "device" && property($text, "driver", 1) =~ /-cd$|^floppy$/;
        $text = $nodes{ property($text, "drive") || "," } // next if $name eq "device";
        $text = $nodes{ property($text, "file") } // $text for 1 .. 4;
        my $path = $name =~ /^hd/ ? $text : property($text, "filename") || property($text, "file");
        return $1 if property($text, "media") ne "cdrom" && $path =~ m{([^/]+?)(?:\.[^./]*)?\z};
    }
}

# Only root can write where the managers name their processes.
my %claims;
/^(\d+)\.pid$/ and $claims{ 0 + slurp("/var/run/qemu-server/$_") } = ["proxmox", $1] for entries("/var/run/qemu-server");
for (entries("/run/libvirt/qemu")) {
    my ($domain) = /^(.*)\.(?:pid|xml)\z/s or next;
    $claims{$1} = ["libvirt", $domain] if slurp("/run/libvirt/qemu/$_") =~ /(?:\A|<domstatus\b[^>]*\bpid=.)(\d+)/;
}

# A VM is a process that runs a root-owned QEMU binary. Where that cannot be seen, its command line decides.
my @vms;
for my $pid (grep { /^\d+$/ } entries("/proc")) {
    my $binary = readlink "/proc/$pid/exe";
    my $program = $binary // (split /\0/, slurp("/proc/$pid/cmdline"))[0];
    $program =~ m{(?:^|/)(?:qemu-system-[\w.-]+|qemu-kvm|kvm)(?: \(deleted\))?\z} or next;
    next if slurp("/proc/$pid/comm") =~ m{^cleanup/\d+$};    # the clone that async-teardown makes
    my ($mode, $owner) = (stat "/proc/$pid/exe")[2, 4];
    next if defined $binary && (!defined $owner || $owner || $mode & 2);
    my $is_roots = slurp("/proc/$pid/status") =~ /^Uid:\s+\d+\s+0\s/m;
    my ($options, $manager, $id) = (options_of($pid), @{ $claims{$pid} // [] });
    ($manager, $id) = () if $manager eq "proxmox" && (!$is_roots || grep { $_ ne $id } values_of($options, "id"));
    next unless defined $binary || $manager || $is_roots || $>;
    my $name = (grep { length } map { property($_, "guest", 1) } values_of($options, "name"))[-1];
    $name = $manager eq "libvirt" ? $id : $name // ($manager ? "vm$id" : first_disk($options) || "qemu");
    push @vms, [$pid, $manager, $id, $options] if $ARGV[0] eq $name || $ARGV[0] eq $id;
}
@vms = grep { $_->[1] } @vms if grep { $_->[1] } @vms;
print scalar(@vms), " VMs have this name" and exit 1 if @vms > 1;
my ($pid, $manager, $id, $options) = @{ $vms[0] // exit };

my (%name, %birth, %folder, %vcpu, %iothread);
sub read_thread {
    my ($process, $tid) = @_;
    my ($name, $fields) = slurp("/proc/$process/task/$tid/stat") =~ /\((.*)\) (.*)/s or return;
    ($name{$tid}, $folder{$tid}) = ($name, "/proc/$process/task/$tid");
    $birth{$tid} = sprintf "%020d %09d", (split / /, $fields)[19], $tid;
}
read_thread($pid, $_) for entries("/proc/$pid/task");
%vcpu = slurp("/run/libvirt/qemu/$id.xml") =~ /<vcpu id=.(\d+). pid=.(\d+)/g if $manager eq "libvirt";

# A new thread inherits its creator's name, so only the oldest of several namesakes is what the name says.
for my $tid (sort { $birth{$b} cmp $birth{$a} } grep { $name{$_} ne $name{$pid} } keys %name) {
    $vcpu{ 0 + $1 } = $tid if $name{$tid} =~ m{^(?:CPU (\d+)/[A-Z]+|ALL CPUs/TCG)\z};
    $iothread{$1} = $tid if $name{$tid} =~ /^IO (?!mon_iothread\z)(.*)/s;
}
if (!%vcpu && (my ($vm) = map { /^$pid-/ ? "/sys/kernel/debug/kvm/$_" : () } entries("/sys/kernel/debug/kvm"))) {
    my @vcpus = sort { $a <=> $b } map { /^vcpu(\d+)/ } entries($vm);
    $vcpu{$_} = 0 + slurp("$vm/vcpu$vcpus[$_]/pid") for 0 .. $#vcpus;
}

my %servers = map { (property($_, "id"), property($_, "path")) }
    grep { property($_, "server") =~ /^(?:on|yes|true|y)$/ } values_of($options, "chardev");
delete $servers{charmonitor};
my @monitors = grep { length } (
    (map { $servers{ property($_, "chardev", 1) } } grep { property($_, "mode") eq "control" } values_of($options, "mon")),
    (map { /^chardev:([^,]*)/ ? $servers{$1} : /^unix:(?:path=)?([^,]*).*,server/ } values_of($options, "qmp(?:-pretty)?")),
);

# One short question. A monitor serves one client, and the path must prove to be this process's own socket.
sub ask_monitor {
    my ($path) = @_;
    my %held = map { (readlink "/proc/$pid/fd/$_", 1) } entries("/proc/$pid/fd");
    my @states = map { /^(?:\S+\s+){5}(\S+)\s+(\d+) \Q$path\E$/ && $held{"socket:[$2]"} ? $1 : () }
        split /\n/, slurp("/proc/$pid/net/unix");
    "@states" eq "01" && chdir "/proc/$pid/cwd" && !-l $path or return;
    socket my $monitor, AF_UNIX, SOCK_STREAM, 0 or return;
    local @SIG{qw(ALRM PIPE)} = (sub { die }, "IGNORE");
    my @answers = eval {
        alarm 1;
        connect $monitor, pack_sockaddr_un($path) or die;
        unpack("i", getsockopt $monitor, SOL_SOCKET, SO_PEERCRED) == $pid or die;
        map {
            syswrite $monitor, qq({"execute": "$_"}\n);
            my $answer = "";
            $answer .= <$monitor> // die until $answer =~ /"return"/ && $answer =~ tr/{// == $answer =~ tr/}//;
            $answer =~ s/"props": \{.*?\}//gsr;    # they have a "thread-id" of their own, for SMT
        } qw(qmp_capabilities query-cpus-fast query-iothreads);
    };
    alarm 0;
    my @tids = map { [/"thread-id": (\d+)/g] } @answers[1, 2];
    return if !@answers || grep { !$name{$_} } map { @$_ } @tids;
    @vcpu{ $answers[1] =~ /"cpu-index": (\d+)/g } = @{ $tids[0] };
    @iothread{ $answers[2] =~ /"id": "([^"]*)/g } = @{ $tids[1] };
    return 1;
}

# A thread that bears the process's name is the emulator's only if it cannot be a vCPU or an IOThread.
sub roles {
    my ($is_answered) = @_;
    my %index = map { ($vcpu{$_}, $_) } grep { $name{ $vcpu{$_} } } sort { $b <=> $a } keys %vcpu;
    my ($smp, $product) = (join(",", values_of($options, "smp")), 1);
    $product *= property($smp, $_) || 1 for qw(drawers books sockets dies clusters modules cores threads);
    my $has_all = keys %index >= (property($smp, "cpus", 1) || property($smp, "maxcpus") || $product);
    $has_all ||= grep { $_ eq "ALL CPUs/TCG" } values %name;
    $has_all &&= !grep { property($_, "qom-type", 1) eq "iothread" && !$iothread{ property($_, "id") } }
        values_of($options, "object");
    my ($first_vcpu, %id) = ((sort @birth{ keys %index })[0] // "", reverse %iothread);
    return map {
        my $is_spare = $_ == $pid || $is_answered || $has_all && (!@monitors || $birth{$_} lt $first_vcpu);
        exists $index{$_} ? [0, "vcpu", $_, $index{$_}]
            : exists $id{$_} ? [1, "iothread", $_, $id{$_} =~ s/[^!-~]/?/gr]
            : $name{$_} ne $name{$pid} && $name{$_} =~ /^vhost-\d+\z/ ? [2, "vhost", $_]
            : $name{$_} ne $name{$pid} || $is_spare ? [3, "emulator", $_]
            : [4, "unknown", $_]
    } keys %name;
}

# A connection would start a VM that is still waiting for its owner's, and has started no vCPU.
my $is_waiting = keys %name <= 2 + grep { /iothread/ } values_of($options, "object");
my $is_answered;
if ($manager ne "libvirt" && @monitors && !$is_waiting && grep { $_->[1] eq "unknown" } roles()) {
    for my $pause (0, 0.1, 0.2, 0.4) {
        select undef, undef, undef, $pause;
        $is_answered ||= ask_monitor($_) for @monitors;
        last if $is_answered;
    }
}

# Kernel threads that work for a VM are named after the thread that created them.
for (grep { /^\d+$/ } entries("/proc")) {
    my ($creator, $flags) = slurp("/proc/$_/stat") =~ m{^\d+ \((?:vhost-|kvm-pit/)(\d+)\) (?:\S+ ){6}(\d+)} or next;
    read_thread($_, $_) if $name{$creator} && $flags & 0x200000;
}
my %lines = map {
    my ($order, $role, $tid, $detail) = @$_;
    ("$order $detail\0$tid" =~ s/(\d+)/sprintf "%020d", $1/ger, "$role $folder{$tid} $detail\n");
} roles($is_answered);
print "$pid $manager\n", @lines{ sort keys %lines };
