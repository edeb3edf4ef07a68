# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# threads_of PROCESS THREAD [GREP_OPTIONS] lists the threads with names of which every line matches these patterns.
threads_of() {
    for name_file in $(grep "${3:--LsvxE}" -e "$1" /proc/[0-9]*/comm); do
        grep "${3:--LsvxE}" -e "$2" "${name_file%comm}"task/*/comm
    done | cut -d / -f 5 | sort -n
}

# thread TID STARTED CPUS [REQUEST]
thread() { taskset -cp "${4:-$3}" "$1" >/dev/null || [ ! -e "/proc/$1" ]; }

# A later thread with this id is another. One that has its whole cpuset is put back by a request for every CPU.
read_thread() {
    started=0
    while read -r line; do stat=${line##*) }; done <"/proc/$1/task/$1/stat" || return 0
    set -- "$1" "${2:-}" $stat
    started=${22:-0} command="thread $1 $started" label="thread $1"
    [ "${2:-$started}" = "$started" ] || return 0
    while read -r field value && [ "$field" != Cpus_allowed_list: ]; do
        [ "$field" != Tgid: ] || pid=$value
    done <"/proc/$1/status"
    read -r cgroup _ <"/proc/$1/cgroup"
    read -r cpuset <"/proc/$1/cpuset"
    read -r usable <"/sys/fs/cgroup$cpuset/cpuset.cpus.effective" || usable=$online
    detail=$value heirs="thread $pid $now ${cgroup#0:} $value"
    [ "$value" != "$usable" ] || detail=0-8191
} 2>/dev/null

# release KIND PID SINCE :CGROUP VALUE ORIGINAL... gives the original to what was born with a pin or a priority:
# in that process, in its descendants, or in an orphan of its cgroup.
release() {
    local kind="$1" roots="$2" since="$3" members="/sys/fs/cgroup${4#:}/cgroup.procs" inherited="$5" id
    shift 5
    look thread "$roots"
    [ "$started" -le "$since" ] || roots=''
    for id in $(children_of 1 $(pidof systemd) | grep -xFf "$members" 2>/dev/null); do
        look "$kind" "$id"
        case "$value $detail" in nice:0* | *' 0-8191') continue ;; esac
        [ "$started" -le "$since" ] || roots="$roots $id"
    done
    for id in $(family_of $roots); do
        look "$kind" "$id"
        if [ "$value" = "$inherited" ] && [ "$started" -gt "$since" ]; then
            $command "$@" || return
        fi
    done
}

read_release() { value=any; }

family_of() {
    for process; do
        ls "/proc/$process/task" 2>/dev/null && family_of $(children_of "$process")
    done
}

children_of() {
    for parent; do
        grep -hsoE '[0-9]+' "/proc/$parent/task/"*/children
    done
}
