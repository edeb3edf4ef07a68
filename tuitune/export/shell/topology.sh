# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# expect_cpus WHAT LIST...: each list must be one core, L3 domain or node here, or all the online CPUs.
expect_cpus() {
    grouping=$1
    shift
    for expected; do
        folder=/sys/devices/system/cpu/cpu${expected%%[,-]*}
        case $grouping in
        cpus) listing=/sys/devices/system/cpu/online ;;
        cores) listing=$folder/topology/thread_siblings_list ;;
        nodes) for listing in "$folder"/node[0-9]*/cpulist; do break; done ;;
        l3) for listing in "$folder"/cache/index*/shared_cpu_list ''; do ! line_is "${listing%/*}/level" 3 || break; done ;;
        esac
        [ -e "$listing" ] || continue
        # Some of these files give nothing to the shell's `read`, which asks for one byte at a time.
        found=$(cat "$listing")
        [ "$found" = "$expected" ] ||
            fail_with "made for another CPU topology ($grouping: $expected there, $found here); export it again"
    done
}

# The layout may have been edited by hand.
check_cpus() {
    rest=$1,
    while [ -n "$rest" ]; do
        range=${rest%%,*} rest=${rest#*,}
        case -$range in *[!0-9-]* | -*-*-* | *-0[0-9]* | *[0-9][0-9][0-9][0-9][0-9]*) range='' ;; esac
        [ "${range%-*}" -le "${range#*-}" ] 2>/dev/null || fail_with "\"$1\" is not a CPU list such as 0-3,8"
    done
    read_line /sys/devices/system/cpu/online || return 0
    online=$line
    filter_cpus "$1" outside "$online"
    [ -z "$cpu_list" ] || fail_with "the layout names CPU $cpu_list, which is not online"
}

# Sets $each_cpu to the CPUs of a list such as 0-3,8, with spaces around each.
expand_cpus() {
    each_cpu=' '
    set -- "${1:+$1,}"
    while [ -n "$1" ]; do
        range=${1%%,*}
        cpu=${range%-*}
        while [ "$cpu" -le "${range#*-}" ]; do
            each_cpu="$each_cpu$cpu " cpu=$((cpu + 1))
        done
        set -- "${1#*,}"
    done
}

# filter_cpus LIST in|outside OTHER sets $cpu_list to the CPUs of LIST that are in OTHER, or outside it.
filter_cpus() {
    [ "$*" != "$filtered_last" ] || { cpu_list=$filtered && return; }
    expand_cpus "$3"
    other_cpus=$each_cpu cpu_list='' previous=-2
    expand_cpus "$1"
    for cpu in $each_cpu; do
        case $other_cpus in *" $cpu "*) [ "$2" = in ] ;; *) [ "$2" = outside ] ;; esac || continue
        [ "$cpu" = $((previous + 1)) ] || run_start=$cpu before_run=${cpu_list:+$cpu_list,}
        cpu_list=$before_run$run_start previous=$cpu
        [ "$cpu" = "$run_start" ] || cpu_list=$cpu_list-$cpu
    done
    filtered_last=$* filtered=$cpu_list
}

# Sets $cpu_list to what "any" means. Isolated CPUs are not load-balanced, so it leaves them out.
unpinned_cpus() {
    read -r online </sys/devices/system/cpu/online
    read_line /sys/devices/system/cpu/isolated
    filter_cpus "$online" outside "$line"
    cpu_list=${cpu_list:-$online}
}

# Sets $mask to a CPU list in the kernel's hexadecimal, without leading zeros.
mask_of() {
    expand_cpus "$1"
    mask='' word_number=0 highest=${1##*[,-]}
    while [ "$word_number" -le $((${highest:-0} / 32)) ]; do
        bits=0
        for cpu in $each_cpu; do
            [ $((cpu / 32)) != "$word_number" ] || bits=$((bits | 1 << cpu % 32))
        done
        mask=$(printf %08x "$bits")${mask:+,$mask} word_number=$((word_number + 1))
    done
    trim_mask "$mask"
}

trim_mask() {
    mask=${1#"${1%%[!0,]*}"}
    mask=${mask:-0}
}

# Sets $cpu_list to the CPUs of a hexadecimal mask, unabridged.
cpus_of_mask() {
    cpu_list='' cpu=0
    set -- ",$1"
    while [ -n "$1" ]; do
        [ $((0x${1##*,} >> cpu % 32 & 1)) = 0 ] || cpu_list=${cpu_list:+$cpu_list,}$cpu
        cpu=$((cpu + 1))
        [ $((cpu % 32)) != 0 ] || set -- "${1%,*}"
    done
}
