# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# irqs_named PATTERN
irqs_named() { grep -lsE "(^|,)$1(,|\$)" /sys/kernel/irq/*/actions | cut -d / -f 5 | sort -n; }

# vectors_of ADDRESS [VECTOR] lists the IRQs of a PCI function, in the order of its vectors.
vectors_of() {
    for irq in $(grep -ls . /sys/kernel/irq/*/actions | cut -d / -f 5); do
        [ -e "/sys/bus/pci/devices/$1/msi_irqs/$irq" ] || grep -qF "$1" "/sys/kernel/irq/$irq/actions" || continue
        vector=$(($(grep -s . "/sys/kernel/irq/$irq/hwirq" || echo 0) % 2048))
        [ "${2:-$vector}" != "$vector" ] || echo "$vector $irq"
    done | sort -n | cut -d ' ' -f 2
}

# queues_of PORT PREFIXES [QUEUE] lists the IRQs of a port's queues. Their names have the number after such a prefix.
queues_of() {
    for irq in $(ls "$(readlink -f "/sys/class/net/$1/device" | sed 's|/virtio[0-9]*$||')/msi_irqs" 2>/dev/null); do
        queue=$(sed -nE "s/^[^:]*($2)([0-9]+)(@.*|-[rt]x)?\$/\2/p" "/sys/kernel/irq/$irq/actions" 2>/dev/null)
        [ -z "$queue" ] || queue=$((${4:-queue})) #if renumbering
        ls -d "/sys/class/net/$1/queues/"?x-"$queue" >/dev/null 2>&1 && echo "$queue $irq"
    done | sort -k 1,1n -k 2n | awk -v only="${3:-}" 'only == "" || $1 == only { print (seen[$1]++ ? "+" : "") $2 }'
}

# queues_beneath NAME PREFIXES QUEUE, for what may turn out to be a bond, a VLAN or a bridge.
queues_beneath() {
    for lower in $(ls "/sys/class/net/$1" 2>/dev/null | sed -n 's/^lower_//p' | sort -V); do
        queues_beneath "$lower" "$2" "$3"
    done
    queues_of "$@"
}

# irq NUMBER SOURCE CPUS [HOME]. An IRQ stays where it is while its mask allows that, so it is sent home first.
irq() {
    if [ -n "${4:-}" ] && env echo "$4" >"/proc/irq/$1/smp_affinity_list"; then
        grep -qx "$4" "/proc/irq/$1/effective_affinity_list" || sleep 0.2
    fi
    env echo "$3" >"/proc/irq/$1/smp_affinity_list"
}

# A later IRQ with this number is another.
read_irq() {
    set -- "$(renumbered "$1" "${2:-}")" "${2:-}" #if restart
    source=$(source_of "$1") command="irq $1 $source" label="IRQ $1"
    [ "${2:-$source}" = "$source" ] && [ -e "/proc/irq/$1" ] || return 0
    detail=$(grep -sx '[0-9]*' "/proc/irq/$1/effective_affinity_list")
    value=$(cat "/proc/irq/$1/smp_affinity_list")
}

source_of() { echo /$(cat "/sys/kernel/irq/$1/chip_name" "/sys/kernel/irq/$1/hwirq" 2>/dev/null) | tr ' ' /; }

# renumbered NUMBER SOURCE prints the IRQ's number now: a driver that restarts may take new ones.
renumbered() {
    for number in "$1" $(grep -lsx "${2##*/}" /sys/kernel/irq/*/hwirq | cut -d / -f 5); do
        if [ -z "$2" ] || [ "$(source_of "$number")" = "$2" ]; then
            echo "$number"
            return
        fi
    done
    echo "$1"
}

# ban IRQ... tells irqbalance to leave these alone too. It would move them again.
ban() {
    [ -z "${stops_irqbalance:-}" ] || return 0 #if stops_irqbalance
    for daemon in $(pidof irqbalance); do
        look bans "$daemon" || exit
        [ $# = 0 ] || step bans "$daemon" "$(echo "$value $*" | grep -oE '[0-9]+' | sort -nu | paste -sd ,)"
    done
}

# bans PID IRQS. Old versions cut a long list short.
bans() {
    ask_irqbalance "$1" "settings ban irqs $(echo "$2" | tr , ' ')" >/dev/null
    look bans "$1"
    [ "$value" = "$2" ] || fail 'irqbalance cannot be told; export with irqbalance = "stop"'
}

read_bans() {
    label='irqbalance bans'
    [ -O "/proc/$1" ] && grep -qsx irqbalance "/proc/$1/comm" || return 0
    value=$(ask_irqbalance "$1" setup) || fail 'irqbalance cannot be told; export with irqbalance = "stop"'
    value=$(echo "$value" | grep -oE 'IRQ [0-9]+' | cut -c 5- | sort -n | paste -sd , | grep . || echo NONE)
}

# It takes one command a connection, and only with the sender's credentials.
ask_irqbalance() {
    perl -MIO::Socket::UNIX -e 'alarm 10;
        sleep 1 until $socket = IO::Socket::UNIX->new($ARGV[0]);
        $socket->sockopt(SO_PASSCRED, 1) && $socket->send($ARGV[1]) or exit 1;
        print <$socket>' "/run/irqbalance/irqbalance$1.sock" "$2"
}

stop_irqbalance() {
    stops_irqbalance=yes
    step irqbalance_service stopped
}

# irqbalance_service running|stopped
irqbalance_service() {
    if [ "$1" = running ]; then
        systemctl start irqbalance
    else
        systemctl stop irqbalance && look irqbalance_service && [ "$value" = stopped ]
    fi
}

read_irqbalance_service() {
    label=irqbalance value=stopped is_inexact=yes
    for daemon in $(pidof irqbalance); do
        [ "$(stat -c %u "/proc/$daemon")" != 0 ] || value=running
    done
}
