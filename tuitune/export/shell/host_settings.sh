# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# set_idle_states CPUS MAX_US [NAME...] disables the states that take longer to leave or are named, and enables the rest.
set_idle_states() {
    check_cpus "$1"
    expand_cpus "$1"
    longest=$2
    shift 2
    named=$(printf '/%b/' "$@" | tr '[:lower:]' '[:upper:]')
    for cpu in $each_cpu; do
        [ -e "/sys/devices/system/cpu/cpu$cpu/cpuidle/state0" ] || [ "$writing:$reshaping" = :yes ] ||
            fail_with "CPU $cpu has no idle states: no idle driver is loaded"
        offered=''
        for state in "/sys/devices/system/cpu/cpu$cpu"/cpuidle/state*; do
            read_line "$state/latency" || continue
            disabled=$((line > ${longest:-$line}))
            read_line "$state/name"
            case $line in *[a-z]*) line=$(echo "$line" | tr '[:lower:]' '[:upper:]') ;; esac
            case $named in *"/$line/"*) disabled=1 ;; esac
            offered=$offered/$line/
            change_knob file_knob "$state/disable" "$disabled" "CPU $cpu idle state $line disabled"
        done
        [ -z "$offered" ] || for name; do
            case $offered in *"/$(printf %b "$name" | tr '[:lower:]' '[:upper:]')/"*) continue ;; esac
            fail_with "CPU $cpu has no idle state $name"
        done
    done
}

# set_cpufreq CPUS FILE VALUE. The pstate drivers change the energy preference with the governor.
set_cpufreq() {
    check_cpus "$1"
    expand_cpus "$1"
    for cpu in $each_cpu; do
        policy=/sys/devices/system/cpu/cpu$cpu/cpufreq
        [ -e "$policy/$2" ] || fail_with "CPU $cpu $2: not supported by this frequency driver"
        would_change file_knob "$policy/$2" "$3" || continue
        [ "$2" != scaling_governor ] ||
            keep_knob file_knob "$policy/energy_performance_preference" "CPU $cpu energy_performance_preference"
        change_knob file_knob "$policy/$2" "$3" "CPU $cpu $2"
    done
}

# set_file PATH VALUE, for a module's parameter.
set_file() {
    [ -e "$1" ] || fail_with "this kernel has no $1"
    change_knob file_knob "$1" "$2" "${1##*/}"
}

# set_hugepages PATH COUNT. The kernel would take every last page, and leave the rest to the OOM killer.
set_hugepages() {
    [ -e "$1" ] || fail_with "this kernel has no $1"
    pool=${1#*/node/} page_kib=${1##*-} spare_kib=0
    page_kib=${page_kib%kB/*} && pool="${pool%%/*} hugepages of $page_kib KiB"
    would_change hugepages_knob "$1" "$2" || return 0
    while read -r _ _ field kib _; do
        case $field in MemFree: | *ctive\(file\): | SReclaimable:) spare_kib=$((spare_kib + kib)) ;; esac
    done <"${1%/hugepages/*}/meminfo"
    [ $((($2 - value) * page_kib)) -le $((spare_kib * 95 / 100)) ] || fail_with "$pool: the node has too little memory"
    read_line "${1%/*}/free_hugepages"
    [ "$2" -ge $((value - line)) ] || fail_with "$pool: $((value - line)) of them are in use"
    change_knob hugepages_knob "$1" "$2" "$pool"
}

# Pages that are still in use after a shrink count as surplus, and go when they are freed.
hugepages_knob() {
    file_knob "$@" || return
    [ "$1" != get ] || ! read_line "${2%/*}/surplus_hugepages" || value=$((value - line))
}

# set_haltpoll on|off. The driver brings its own idle states, and may switch the governor as it comes and goes.
set_haltpoll() {
    governor=/sys/devices/system/cpu/cpuidle/current_governor
    if would_change haltpoll_knob driver "$1"; then
        reshaping=yes
        keep_knob file_knob "$governor" 'idle governor'
        change_knob haltpoll_knob driver "$1" cpuidle-haltpoll
    fi
    [ "$1" = off ] || change_knob file_knob "$governor" haltpoll 'idle governor'
}

haltpoll_knob() {
    case ${3:-} in
    on) modprobe cpuidle-haltpoll force=1 || return ;;
    off) modprobe -r cpuidle-haltpoll || return ;;
    esac
    line_is /sys/devices/system/cpu/cpuidle/current_driver haltpoll && value=on || value=off
    [ "${3:-$value}" = "$value" ] ||
        ! echo "the idle driver is ${line:-none}; where haltpoll is built in, boot with cpuidle_haltpoll.force=1"
}
