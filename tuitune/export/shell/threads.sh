# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

# threads_of PROCESS THREAD [GREP_OPTIONS] lists the threads with names of which every line matches these patterns.
threads_of() {
    for name_file in $(grep "${3:--LsvxE}" -e "$1" /proc/[0-9]*/comm); do
        grep "${3:--LsvxE}" -e "$2" "${name_file%comm}"task/*/comm
    done | cut -d / -f 5 | sort -n
}

# thread TID STARTED CPUS. A later thread with this id is another. One that had its whole cpuset gets every CPU back.
thread() {
    [ -n "$3" ] || { while read -r line; do stat=${line##*) }; done <"/proc/$1/task/$1/stat"; } 2>/dev/null || stat=''
    set -- "$1" "$2" "$3" $stat
    started=${23:-} command="thread $1 $started" label="thread $1" value=''
    [ -n "$started" ] && [ "$started" -le "${2:-$started}" ] || return 0
    [ -z "$3" ] || taskset -cp "${3%@*}" "$1" >/dev/null || [ ! -e "/proc/$1" ] || return
    while read -r field value; do case $field in Tgid:) pid=$value ;; Cpus_allowed_list:) break ;; esac; done \
        2>/dev/null <"/proc/$1/status" && read -r group 2>/dev/null <"/proc/$1/cpuset"
    read -r cpuset 2>/dev/null <"/sys/fs/cgroup$group/cpuset.cpus.effective" || cpuset=$online
    [ "$value" != "$cpuset" ] || value=0-8191@$value
    [ -z "$3" ] || [ -n "$expected" ] || record "offspring thread $pid $now ${value#*@} old" "$old" '*'
}

# offspring KIND PID SINCE VALUE old|new releases the threads and processes that were born with a pin or a priority.
offspring() {
    "$1" "$2" "$3" '' && [ "${value:+old}" = "${5#new}" ] && for task in "/proc/$2/task/"*; do
        children='' && "$1" "${task##*/}" '' '' && read -r children 2>/dev/null <"$task/children"
        [ "${value#*@}" != "$4" ] || [ "$started" -le "$3" ] || "$1" "${task##*/}" '' "$new" || return
        for child in $children; do offspring "$1" "$child" "$3" "$4" new || return; done
    done
    value=''
}
