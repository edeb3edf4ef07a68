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
    read -r cpuset <"/proc/$1/cpuset" || cpuset=${cgroup#0::}
    nearest=/sys/fs/cgroup$cpuset usable=$online
    until read -r usable <"$nearest/cpuset.cpus.effective" || [ "$nearest" = "${nearest%/*}" ]; do
        nearest=${nearest%/*}
    done
    case $cgroup in '' | *[*?[]* | [!0]*) cgroup=unknown ;; esac
    detail=$value is_inexact=yes heirs="thread $pid $now $cgroup $value"
    [ "$value" = "$usable" ] || return 0
    # That is what any new thread has, so it counts as handed down only from a main thread.
    detail=0-8191 heirs="thread $pid $now none $value"
    [ "$pid" = "$1" ] || heirs=''
} 2>/dev/null

# release KIND PID SINCE CGROUP VALUE ORIGINAL... gives the original to what was born with a pin or a priority:
# in that process, in its descendants, or in an orphan of its cgroup. What another script has set stays.
release() {
    local kind="$1" roots="$2" since="$3" inherited="$5" id
    look thread "$2"
    [ "$started" -le "$since" ] || roots=''
    roots="$roots $(printf '%s\n' "$orphans" | grep -F " $4 " | awk -v since="$since" '$3 > since { print $1 }')"
    shift 5
    for id in $(family_of $roots); do
        look "$kind" "$id"
        [ "$value" = "$inherited" ] && [ "$started" -gt "$since" ] || continue
        grep -ls "^${command}[[:blank:]]" "$folder"/*."$boot" | grep -qvxF "$journal" && continue
        change "$command" "$*" || return
    done
}

list_orphans() {
    for id in $(children_of 1 $(pidof systemd)); do
        look thread "$id"
        [ -z "$value" ] || [ "$cgroup" = unknown ] || printf '%s\n' "$id $cgroup $started"
    done
}

read_release() { value=any is_inexact=yes; }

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
