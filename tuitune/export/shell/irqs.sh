# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# By the name of a handler.
select_irq() {
    numbers_in /sys/kernel/irq/
    for number in $numbers; do
        read_line "/sys/kernel/irq/$number/actions" || continue
        case ,$line, in *,"$1",*) read_irq "$number" && found_irq ' ' "$number" ;; esac
    done
}

# select_pci ADDRESS [vector N], in the order of the vectors.
select_pci() {
    vectors=''
    for number in /sys/kernel/irq/[0-9]*; do
        number=${number##*/}
        read_line "/sys/kernel/irq/$number/actions" || continue
        case $line in *"$1"*) ;; *) [ -e "/sys/bus/pci/devices/$1/msi_irqs/$number" ] || continue ;; esac
        read_irq "$number" && [ "${3:-$vector}" = "$vector" ] && vectors="$vectors${vector:-0}:$number$newline"
    done
    for number in $(printf %s "$vectors" | sort -t : -k 1,1n -k 2n); do
        read_irq "${number#*:}" && found_irq ' ' "${number#*:}"
    done
}

# Fails for an IRQ without a handler. $irq_id says which it is whatever its number: drivers renumber them.
read_irq() {
    read_line "/sys/kernel/irq/$1/chip_name"
    chip=$line vector=''
    read_line "/sys/kernel/irq/$1/hwirq"
    case $chip in *MSI*) [ -z "$line" ] || vector=$((line % 2048)) ;; esac
    irq_id="${line:-$1} $chip:"
    read_line "/sys/kernel/irq/$1/actions"
    irq_name=$line irq_id=$irq_id$line
    [ -n "$irq_name" ]
}

# found_irq JOINER NUMBER, after read_irq.
found_irq() {
    scan_irqs
    unmovable=''
    case $read_only_irqs in
    *"/$2/"*) unmovable=kernel-managed ;;
    # Before Linux 6.12 the modes are all alike, and only the name tells.
    '') case $irq_name in
        *,*) ;;
        nvme*q[1-9]* | virtio*-req.* | virtio*-request | timer | hpet[0-9]* | arch_timer | IPI) unmovable=kernel-managed ;;
        esac ;;
    esac
    found_hop "$1" "i$2" irq_knob "$irq_id" "$irq_name" "$unmovable"
}

# Lists the IRQs' numbers by their hardware numbers, once until a driver restarts.
scan_irqs() {
    [ -z "$irqs_scanned" ] || return 0
    irqs_scanned=$((scans = ${scans:-0} + 1))
    for entry in /sys/kernel/irq/[0-9]*; do
        read_line "$entry/hwirq"
        entry=${entry##*/} && line=irqs_${irqs_scanned}_${line:-$entry}
        eval "$line=\"\${$line:-} $entry\""
    done
    read_only_irqs=$(stat -c '%A %n' /proc/irq/*/smp_affinity_list 2>/dev/null |
        while read -r mode entry; do case $mode in ??-*) echo "$entry" ;; esac; done)
}

# While its interface is down an IRQ has no name, but it keeps its mask.
find_irq() {
    scan_irqs
    candidates=''
    eval "candidates=\${irqs_${irqs_scanned}_${1%% *}:-}"
    for irq in $candidates; do
        read_irq "$irq"
        case $1 in "$irq_id") return 0 ;; "$irq_id"*) [ -n "$irq_name" ] || [ -z "$vector" ] || return 0 ;; esac
    done
    return 1
}

irq_knob() {
    find_irq "$2" || return 1
    affinity=/proc/irq/$irq/smp_affinity_list effective=/proc/irq/$irq/effective_affinity_list
    case $1 in
    get) read_line "$affinity" && value=$line && { ! read_line "$effective" || value=$value@$line; } ;;
    move) ! irq_knob get "$2" || is_in_place "${value%@*}" "$3" || change_knob irq_knob "$2" "$3" "$4" ;;
    put) write_file "$affinity" "$3" ;;
    undo)
        # An IRQ stays where it is while its mask allows that, so it is first sent to its old CPU alone.
        case $3 in *@*[,-]*) ;; *@*) line_is "$effective" "${3#*@}" || send_home "${3#*@}" ;; esac
        write_file "$affinity" "${3%@*}"
        ;;
    esac
}

# Some machines move an IRQ only at its next interrupt, which is not worth a long wait.
send_home() {
    write_file "$affinity" "$1" 2>/dev/null || return 0
    for pause in 0.005 0.02 0.2; do
        line_is "$effective" "$1" || sleep "$pause"
    done
}
