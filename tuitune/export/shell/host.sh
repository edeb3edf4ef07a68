# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# set_idle_states CPU MAX_US [NAME...] disables the states that take longer to leave or are named, and enables the rest.
set_idle_states() {
    [ -z "$is_reshaped" ] || [ -e "/sys/devices/system/cpu/cpu$1/cpuidle" ] || return 0 #if is_reshaped
    for state in "/sys/devices/system/cpu/cpu$1"/cpuidle/state*; do
        latency=$(cat "$state/latency") || fail "CPU $1 has no idle states"
        disabled=$((latency > ${2:-latency}))
        printf '%s\n' "$@" | tail -n +3 | grep -qixFf "$state/name" && disabled=1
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

# hugepages POOL COUNT
hugepages() {
    more=$(($2 - $(cat "$1/nr_hugepages")))
    # The kernel would take every last page, and leave the rest to the OOM killer.
    awk -v pages="$more" -v size="${1##*-}" '
        /MemFree|ctive\(file\)|SReclaimable/ { spare += $4 }
        END { exit pages * size > 0.95 * spare }' "${1%/*/*}/meminfo" || fail "too little memory for $2 of $label"
    [ -z "$is_undoing" ] || [ "$more" -le 0 ] || echo 1 >"${1%/*/*}/compact"
    env echo "$2" >"$1/nr_hugepages" || return
    read_hugepages "$1"
    [ -z "$is_undoing" ] || [ "$value" = "$2" ]
}

# Pages that are in use beyond the pool's size count as surplus, and growing it takes them first.
read_hugepages() {
    label=${1#/sys/devices/system/node/}
    value=$(cat "$1/nr_hugepages") || return
    value=$((value - $(cat "$1/surplus_hugepages")))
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
    if [ "$1" = on ]; then
        modprobe cpuidle-haltpoll force=1 || return
    else
        modprobe -r cpuidle-haltpoll || return
    fi
    read_haltpoll_driver
    [ "$value" = "$1" ] || fail 'where haltpoll is built in, it is switched at boot, with cpuidle_haltpoll.force'
}

read_haltpoll_driver() {
    label=cpuidle-haltpoll value=on
    grep -qsx haltpoll /sys/devices/system/cpu/cpuidle/current_driver || value=off
}

# clear_cpus CPUS REFUGE DEFAULT_MASK moves whatever no pin has placed. What is left with no CPU gets the refuge.
clear_cpus() {
    local selector="clearing $1" moves
    moves=$(movable_irqs | without "$1" "$2")
    ban $(echo "$moves" | sed 's/=.*//')
    [ "$dry_run" != check ] || return 0
    if would_change cpu_mask /proc/irq/default_smp_affinity "$3"; then
        record "new_irqs $3 $(ls /proc/irq | paste -sd ,)," "$value" '*'
    fi
    step cpu_mask /proc/irq/default_smp_affinity "$3"
    for move in $moves; do
        move_off irq "${move%=*}" "${move#*=}"
    done
    for move in $(movable_threads | without "$1" "$2"); do
        move_off thread "${move%=*}" "${move#*=}"
    done
}

# Some show only at the write that they cannot move, which is a step's status 3.
move_off() {
    claim "$1" "$2" || return 0
    (step "$@") || [ $? = 3 ] || exit
}

# Before Linux 6.12 the modes are all alike, and only a name tells of a kernel-managed IRQ.
movable_irqs() {
    for list in $(find /proc/irq -name smp_affinity_list -perm -200); do
        irq=$(echo "$list" | cut -d / -f 4)
        fixed='nvme.*q[1-9].*|virtio.*-req(uest|[.].*)|timer|hpet.*|'
        grep -qsvxE "$fixed" "/sys/kernel/irq/$irq/actions" || continue
        echo "$irq $(cat "$list") $online"
    done
}

# The kernel's own threads stay, except those that work for a VM. Open vSwitch places its PMD threads itself.
movable_threads() {
    for task in /proc/[0-9]*/task/*; do
        look thread "${task##*/}"
        [ -n "$value" ] && read -r title <"$task/comm" || continue
        set -- $stat
        is_kernels=$(($7 & 0x200000))
        case $title:$is_kernels in
        pmd-c*) ;;
        vhost-* | kvm-pit/* | *:0) echo "${task##*/} $value $usable" ;;
        esac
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

# new_irqs MASK OLD_IRQS ORIGINAL releases the IRQs that were made while the default affinity was this mask.
new_irqs() {
    for file in /proc/irq/*/smp_affinity; do
        case ,$2 in *,"$(basename "${file%/*}")",*) continue ;; esac
        if look cpu_mask "$file" && [ "$value" = "$1" ]; then
            echo "$3" 2>/dev/null >"$file" || continue
        fi
    done
}

read_new_irqs() { value=any is_inexact=yes; }
