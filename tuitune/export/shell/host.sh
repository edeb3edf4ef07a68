# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

# set_idle_states CPU MAX_US [NAME...] disables the states that take longer to leave or are named, and enables the rest.
set_idle_states() {
    [ -z "$is_reshaped" ] || [ -e "/sys/devices/system/cpu/cpu$1/cpuidle" ] || return 0 #if is_reshaped
    for state in "/sys/devices/system/cpu/cpu$1"/cpuidle/state*; do
        latency=$(cat "$state/latency") || fail "CPU $1 has no idle states"
        disabled=$((latency > ${2:-latency}))
        (shift 2 && printf '%s\n' "$@") | grep -qixFf "$state/name" && disabled=1
        step sysfs "$state/disable" "$disabled"
    done
}

# set_governor CPU NAME. The old one forgets its tunables, and the pstate drivers change the energy preference.
set_governor() {
    policy=/sys/devices/system/cpu/cpu$1/cpufreq
    would_change sysfs "$policy/scaling_governor" "$2" || return 0
    governor=$(cat "$policy/scaling_governor")
    for file in "$policy/energy_performance_preference" "$policy/$governor"/* "${policy%/*/*}/cpufreq/$governor"/*; do
        keep sysfs "$file"
    done
    [ "$governor" != userspace ] || keep sysfs "$policy/scaling_setspeed"
    step sysfs "$policy/scaling_governor" "$2"
}

# set_hugepages POOL COUNT
set_hugepages() {
    (step hugepages "$@") || warn 'going on without those hugepages' #if hook
    step hugepages "$@" #unless hook
}

# hugepages POOL COUNT. Pages that are in use beyond the pool's size count as surplus, and growing it takes them first.
hugepages() {
    label=${1#/sys/devices/system/node/} pages=$(cat "$1/nr_hugepages") || return
    if [ -n "$2" ]; then
        # The kernel would take every last page, and leave the rest to the OOM killer.
        awk -v pages=$(($2 - pages)) -v size="${1##*-}" '/MemFree|ctive\(file\)|SReclaimable/ { spare += $4 }
            END { exit pages * size > 0.95 * spare }' "${1%/*/*}/meminfo" || ! warn 'too little memory' || return
        [ -z "$expected" ] || [ "$2" -le "$pages" ] || echo 1 >"${1%/*/*}/compact"
        env echo "$2" >"$1/nr_hugepages" || return
    fi
    value=$(($(cat "$1/nr_hugepages") - $(cat "$1/surplus_hugepages")))
    [ -z "$expected" ] || [ "${2:-$value}" = "$value" ]
}

# set_haltpoll on|off. The driver brings its own idle states, and may switch the governor as it comes and goes.
set_haltpoll() {
    if would_change haltpoll_driver "$1"; then
        is_reshaped=$dry_run
        for file in /sys/devices/system/cpu/cpuidle/current_governor /sys/devices/system/cpu/*/cpuidle/*/disable; do
            keep sysfs "$file"
        done
        step haltpoll_driver "$1"
    fi
    [ "$1" = off ] || step sysfs /sys/devices/system/cpu/cpuidle/current_governor haltpoll
}

haltpoll_driver() {
    label=cpuidle-haltpoll
    case $1 in
    on) modprobe cpuidle-haltpoll force=1 || return ;;
    off) modprobe -r cpuidle-haltpoll || return ;;
    esac
    grep -qsx haltpoll /sys/devices/system/cpu/cpuidle/current_driver && value=on || value=off
    [ "${1:-$value}" = "$value" ] || ! warn 'where haltpoll is built in, boot with cpuidle_haltpoll.force=1'
}

# clear_cpus CPUS REFUGE DEFAULT_MASK moves whatever no pin has placed. What is left with no CPU gets the refuge.
clear_cpus() {
    irqs=$(movable_irqs | without "$1" "$2")
    selector="clearing $1"
    [ -z "$irqs" ] || ban $(echo "$irqs" | sed 's/=.*//')
    [ "$dry_run" != check ] || return 0
    if [ -z "$dry_run" ] && would_change cpu_mask /proc/irq/default_smp_affinity "$3"; then
        record "new_irqs $3 $(ls /proc/irq | paste -sd ,)," "$(cat /proc/irq/default_smp_affinity)" '*'
    fi
    step cpu_mask /proc/irq/default_smp_affinity "$3"
    for move in $irqs; do move_off irq "${move%=*}" "${move#*=}"; done
    for move in $(movable_threads | without "$1" "$2"); do move_off thread "${move%=*}" "${move#*=}"; done
}

# Some show only at the write that they cannot move.
move_off() {
    ! claim "$1" "$2" || (step "$@") || [ $? = 3 ] || exit
}

# Before Linux 6.12 the modes are all alike, and only a name tells of a kernel-managed IRQ.
movable_irqs() {
    for list in $(find /proc/irq -name smp_affinity_list -perm -200); do
        irq=${list%/*} irq=${irq##*/}
        fixed='nvme.*q[1-9].*|virtio.*-req(uest|[.].*)|timer|hpet.*|'
        grep -qsvxE "$fixed" "/sys/kernel/irq/$irq/actions" || continue
        echo "$irq $(cat "$list") $online"
    done
}

# The kernel's own threads stay, except those that work for a VM. Open vSwitch places its PMD threads itself.
movable_threads() {
    for task in /proc/[0-9]*/task/*; do
        thread "${task##*/}" '' '' && [ -n "$value" ] && read -r line <"$task/comm" || continue
        set -- $stat
        case $line:$(($7 & 0x200000)) in pmd-c*) continue ;; vhost-* | kvm-pit/* | *:0) ;; *) continue ;; esac
        echo "${task##*/} ${value#*@} $cpuset"
    done 2>/dev/null
}

# without CPUS REFUGE turns lines of ID MASK CPUSET into ID=MASK, for the masks that hold one of the CPUs.
without() {
    awk -v cleared="$1" -v refuge="$2" -v last="${online##*[,-]}" '
        function has(list, cpu, ranges, count, ends) {
            for (count = split(list, ranges, ","); count; count--)
                if (cpu <= ends[split(ranges[count], ends, "-")] + 0 && cpu >= ends[1] + 0) return 1
        }
        function rest(mask, cpuset, cpu, list) {
            for (cpu = 0; cpu <= last; cpu++)
                if (has(mask, cpu) && has(cpuset, cpu) && !has(cleared, cpu)) list = list "," cpu
            return substr(list, 2)
        }
        !(($2, $3) in moved) {
            for (cpu = 0; cpu <= last && !(has($2, cpu) && has(cleared, cpu));) cpu++
            moved[$2, $3] = cpu > last ? "" : rest($2, $3) != "" ? rest($2, $3) : rest(refuge, $3)
        }
        moved[$2, $3] != "" { print $1 "=" moved[$2, $3] }'
}

# new_irqs MASK OLD_IRQS releases the IRQs that were made while the default affinity was this mask.
new_irqs() {
    for file in /proc/irq/*/smp_affinity; do
        case ,$2 in *,"$(basename "${file%/*}")",*) continue ;; esac
        ! cpu_mask "$file" '' || [ "$value" != "$1" ] || echo "$new" 2>/dev/null >"$file"
    done
    value=''
}
