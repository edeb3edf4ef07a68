# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# select_nic NAME [queue N]: the data queues of each port. A queue's receive and transmit IRQs share a turn.
select_nic() {
    for_each_port "$1" select_queues "$3"
    [ "$size" != 0 ] || [ ! -e "/sys/class/net/$1" ] || why_absent=' (is it down?)'
}

select_queues() {
    read_queues "$1"
    last_queue=''
    for pair in $queues; do
        [ "${2:-${pair%:*}}" = "${pair%:*}" ] && read_irq "${pair#*:}" || continue
        [ "${pair%:*}" = "$last_queue" ] && joiner=+ || joiner=' '
        last_queue=${pair%:*}
        found_irq "$joiner" "${pair#*:}"
    done
}

# for_each_port NAME FUNCTION ARGUMENT... A bond, VLAN or bridge stands for the hardware beneath it.
for_each_port() {
    ports=$(list_ports "$1" | sort -uV) port_function=$2
    shift 2
    set -f
    for port in $ports; do
        set +f
        "$port_function" "$port" "$@"
    done
    set +f
}

list_ports() {
    for lower in "/sys/class/net/$1"/lower_*; do
        if [ -e "$lower" ]; then list_ports "${lower#/sys/class/net/"$1"/lower_}"; elif is_port "$1"; then printf '%s\n' "$1"; fi
    done
}

# A VF's representor shares its PF's device, but none of its queues.
is_port() {
    read_line "/sys/class/net/$1/phys_port_name"
    case $line in pf[0-9]* | c[0-9]*pf[0-9]*) return 1 ;; esac
    [ -e "/sys/class/net/$1/device" ]
}

# Sets $port_irqs. sysfs says whose an MSI is; the name decides only between the ports of one function, or without MSI.
find_port_irqs() {
    device=$(readlink -f "/sys/class/net/$1/device") port_irqs='' port_count=0
    driver=$(readlink "$device/driver") && driver=${driver##*/}
    for sibling in "$device"/net/*; do ! is_port "${sibling##*/}" || port_count=$((port_count + 1)); done
    case $device in */virtio[0-9]*) numbers_in "${device%/*}/msi_irqs/" ;; *) numbers_in "$device/msi_irqs/" ;; esac
    [ -n "$numbers" ] || { numbers_in /sys/kernel/irq/ && port_count=0; }
    for number in $numbers; do
        read_line "/sys/kernel/irq/$number/actions" || continue
        if [ "$port_count" != 1 ]; then
            irq_name=$line
            queue_of_name || named_for=''
            case ,$irq_name,$named_for, in *,"$1",* | *,"${device##*/}",* | ,"vif${device##*/vif-}"[,-]*) ;; *) continue ;; esac
        fi
        port_irqs="$port_irqs $number"
    done
}

# Sets $queues to QUEUE:IRQ pairs, in order.
read_queues() {
    find_port_irqs "$1"
    queues='' blocks=0
    for number in $port_irqs; do
        read_line "/sys/kernel/irq/$number/actions"
        case $line in gve-ntfy-blk*) blocks=$((blocks + 1)) ;; esac
    done
    for number in $port_irqs; do
        read_irq "$number" || continue
        # An interface's only IRQ carries its traffic, unless its name gives it another job.
        queue_of_irq "$1" || { [ "$port_irqs" = " $number" ] && ! is_control_name && queue=0; } || continue
        queues=$queues$queue:$number$newline
    done
    queues=$(printf %s "$queues" | sort -t : -k 1,1n -k 2n)
}

# Some drivers number their vectors, not their queues, and some keep the IRQs of channels that are not in use.
queue_of_irq() {
    case $driver:$irq_name in
    *:iavf-???????????????????*) [ "${vector:-0}" = 0 ] || { queue=$((vector - 1)) && return; } ;;
    virtio_net:*-virtqueues) queue=0 && return ;;
    esac
    queue_of_name || return 1
    case $driver:$family in
    tg3:) [ "$queue" != 0 ] && queue=$((queue - 1)) ;;
    tg3:* | *:mlx4) queue=$((queue > 0 ? queue - 1 : 0)) ;;
    *:hns3) queue=$((queue / 2)) ;;
    *:gve) [ "$blocks" -lt 2 ] || queue=$((queue % (blocks / 2))) ;;
    *:mlx5 | *:virtio) [ -e "/sys/class/net/$1/queues/rx-$queue" ] && [ -e "/sys/class/net/$1/queues/tx-$queue" ] ;;
    esac
}

# named_like BEFORE AFTER [FAMILY]: whether $irq_name is a number between these patterns. A * in front is an interface.
# shellcheck disable=SC2254,SC2295 # patterns
named_like() {
    case $irq_name in $1[0-9]*$2) ;; *) return 1 ;; esac
    queue=${irq_name##$1} family=${3:-} named_for=''
    queue=${queue%%$2}
    case $queue in '' | *[!0-9]* | ??????*) return 1 ;; esac
    case $1 in \**) named_for=${irq_name%${1#?}*} ;; esac
    case $named_for in i40e-* | i40evf-* | iavf-* | ice-* | idpf-*) named_for=${named_for#*-} ;; esac
    case $named_for in *[\ :/]* | ????????????????*) return 1 ;; esac
    while [ "$queue" != "${queue#0?}" ]; do queue=${queue#0}; done
}

# The same, for a shape that a NIC's other vectors have too: eth0-event-4.
vaguely_named_like() {
    named_like "$@" || return 1
    case $named_for in '') return 1 ;; *[!0-9A-Za-z]*) [ -e "$device/net/$named_for" ] ;; esac
}
