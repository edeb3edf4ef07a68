# PID COMMAND: irqbalance takes one command a connection, and only from root.
use strict;
use Socket;

my ($pid, $command) = @ARGV;
# It answers between two scans, and it may have started this instant.
$SIG{ALRM} = sub { exit 1 };
alarm 30;
for my $address (("/run/irqbalance/irqbalance$pid.sock", "\0" x 108) x 30) {
    socket my $daemon, AF_UNIX, SOCK_STREAM, 0 or next;
    setsockopt $daemon, SOL_SOCKET, SO_PASSCRED, 1;
    connect $daemon, pack("S a108", AF_UNIX, $address) or select(undef, undef, undef, 0.05), next;
    # Any user can bind the abstract name.
    unpack("i", getsockopt $daemon, SOL_SOCKET, SO_PEERCRED) == $pid or next;
    syswrite $daemon, $command;
    my $answer = join "", <$daemon>;
    exit if $command ne "setup";
    print join(",", sort { $a <=> $b } $answer =~ /IRQ (\d+)/g) || "none";
    exit($answer !~ /^SLEEP/);
}
exit 1;
