# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

# irqs_named PATTERN
irqs_named() {
    grep -lsE "(^|,)$1(,|\$)" /sys/kernel/irq/*/actions | cut -d / -f 5 | sort -n
}

# vectors_of ADDRESS [VECTOR] lists the IRQs of a PCI function, in the order of its vectors.
vectors_of() {
    for irq in $(grep -ls . /sys/kernel/irq/*/actions | cut -d / -f 5); do
        read -r handler <"/sys/kernel/irq/$irq/actions" && read -r hwirq <"/sys/kernel/irq/$irq/hwirq"
        [ -e "/sys/bus/pci/devices/$1/msi_irqs/$irq" ] || [ "${handler#*"$1"}" != "$handler" ] || continue
        [ "${2:-$((hwirq % 2048))}" != $((hwirq % 2048)) ] || echo "$((hwirq % 2048)) $irq"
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

# irq NUMBER ID CPUS. A later IRQ with this number is another. CPU@CPUS first sends it back to the CPU that it was on.
irq() {
    set -- "$(renumbered "$1" "$2")" "$2" "$3" #if restart
    source=$(cat "/sys/kernel/irq/$1/chip_name" "/sys/kernel/irq/$1/hwirq" 2>/dev/null | tr -c '[:graph:]' /)
    command="irq $1 $source" label="IRQ $1" value='' list=/proc/irq/$1/smp_affinity_list
    [ "${2:-$source}" = "$source" ] && [ -e "$list" ] || return 0
    case $3 in ?*@*) env echo "${3%@*}" >"$list" && { grep -qx "${3%@*}" "${list%/*}"/eff*_list || sleep 0.2; } ;; esac
    [ -z "$3" ] || env echo "${3#*@}" >"$list" || return
    value=$(cat "/proc/irq/$1/effective_affinity_list" 2>/dev/null)@$(cat "$list")
}

# renumbered NUMBER ID prints the IRQ's number now: a driver that restarts may take new ones.
renumbered() {
    hwirq=${2%/} hwirq=${hwirq##*/}
    [ -z "$2" ] || for irq in "$1" $(grep -lsx "$hwirq" /sys/kernel/irq/*/hwirq | cut -d / -f 5); do
        source=$(cat "/sys/kernel/irq/$irq/chip_name" "/sys/kernel/irq/$irq/hwirq" 2>/dev/null | tr -c '[:graph:]' /)
        [ "$source" != "$2" ] || { echo "$irq" && return; }
    done
    echo "$1"
}

# ban IRQ... tells irqbalance to leave these alone too. It would move them again.
ban() {
    [ -z "${stops_irqbalance:-}" ] || return 0 #if stops_irqbalance
    for pid in $(pidof irqbalance); do
        bans "$pid" '' && step bans "$pid" "$(echo "$value $*" | grep -oE '[0-9]+' | sort -nu | paste -sd ,)" || exit
    done
}

# bans PID IRQS: the list that irqbalance has. It takes one command a connection, with the sender's credentials.
bans() {
    label='irqbalance bans' value='' && [ -O "/proc/$1" ] && grep -qsx irqbalance "/proc/$1/comm" || return 0
    value=$(perl -MIO::Socket::UNIX -e 'alarm 10; ($path, $irqs) = @ARGV;
        for $request (($irqs ? "settings ban irqs " . $irqs =~ tr/,/ /r : ()), "setup") {
            sleep 1 until $socket = IO::Socket::UNIX->new($path);
            $socket->sockopt(SO_PASSCRED, 1) && $socket->send($request) and $answer = join "", <$socket> }
        print join(",", sort { $a <=> $b } $answer =~ /IRQ (\d+)/g) || "NONE"' "/run/irqbalance/irqbalance$1.sock" "$2")
    [ "$value" = "${2:-${value:-none}}" ] || ! warn 'irqbalance cannot be told; export with irqbalance = "stop"'
}

# irqbalance_service running|stopped
irqbalance_service() {
    case $1 in
    running) systemctl start irqbalance || return ;;
    stopped) systemctl stop irqbalance || return ;;
    esac
    label=irqbalance value=stopped
    [ "$1" != running ] || value=running
    for daemon in $(pidof irqbalance); do [ "$(stat -c %u "/proc/$daemon")" != 0 ] || value=running; done
    [ "${1:-$value}" = "$value" ]
}

stop_irqbalance() {
    stops_irqbalance=yes
    step irqbalance_service stopped
}
