# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# select_process NAME_PATTERN [thread PATTERN], in the order of the threads' ids.
select_process() {
    tasks=''
    for process in /proc/[0-9]*; do
        read_name "$process" || continue
        # shellcheck disable=SC2254 # a pattern
        case $task_name in $1) ;; *) continue ;; esac
        for task in "$process"/task/*; do tasks=$tasks$task$newline; done
    done
    for task in $(printf %s "$tasks" | sort -t / -k 5n); do
        read_task "$task" || continue
        # shellcheck disable=SC2254 # a pattern
        case $task_name in ${3:-*}) found_thread "$task" "$task_name ${task##*/}" ;; esac
    done
}

# found_thread FOLDER LABEL, after read_task. With its start time, an id names a thread for good.
found_thread() {
    found_hop ' ' "t${1##*/}" thread_knob "$1 $started" "$2" "$unmovable"
}

# A name may hold newlines.
read_name() {
    task_name=''
    { while IFS= read -r line; do task_name=$task_name$line$newline; done <"$1/comm"; } 2>/dev/null
    [ -n "$task_name" ] && task_name=${task_name%?}
}

# Fails for a thread that has exited.
read_task() {
    read_name "$1" || return 1
    fields=''
    { while read -r line; do fields=${line##*) }; done <"$1/stat"; } 2>/dev/null
    # shellcheck disable=SC2086 # a letter, then numbers
    set -- $fields
    case ${1:-Z} in Z | X) return 1 ;; esac
    started=${20} is_kernels=$(($7 & 0x200000)) unmovable=''
    [ $(($7 & 0x4000000)) = 0 ] || unmovable='bound to its CPUs by the kernel'
}

read_allowed() {
    { while read -r field allowed effective_user _; do
        case $field in
        Uid:) owner=$effective_user ;;
        Cpus_allowed_list:) return 0 ;;
        esac
    done <"$1/status"; } 2>/dev/null
    return 1
}

# Sets $cpuset to the most that a thread's cgroup lets it have, or to nothing.
read_cpuset() {
    cpuset=''
    read_line "$1/cpuset" || return 0
    set -- "/sys/fs/cgroup$line/cpuset.cpus.effective" "/sys/fs/cgroup/cpuset$line/cpuset.effective_cpus"
    case $line in */..*) return 0 ;; esac
    ! { read_line "$1" || read_line "$2"; } || cpuset=$line
}

thread_knob() {
    task=${2%% *}
    case $1 in
    get) read_task "$task" && [ "$task $started" = "$2" ] && read_allowed "$task" && value=$allowed ;;
    move) move_thread "$2" "$3" "$4" ;;
    *) taskset -cp "$3" "${task##*/}" >/dev/null ;;
    esac
}

move_thread() {
    thread_knob get "$1" || return 0
    read_cpuset "$task"
    cpuset=${fence:-${cpuset:-$2}}
    filter_cpus "$2" in "$cpuset"
    [ -n "$cpu_list" ] || fail_with "$3 is held by its cpuset to $cpuset, so it cannot go to $2"
    [ "$cpu_list" = "$2" ] || [ -n "$to_any" ] || note_that "$3 is held by its cpuset, so $2 is narrowed to $cpu_list"
    set -- "$1" "$cpu_list" "$3"
    ! is_in_place "$value" "$2" || return 0
    keep_offspring "$task" "$value" "$2"
    change_knob thread_knob "$@"
}

# keep_offspring FOLDER OLD NEW. What a thread starts inherits its mask, so a revert releases that too.
keep_offspring() {
    [ -n "$writing" ] && [ "${1%/task/*} $3" != "${offspring_last:-}" ] || return 0
    offspring_last="${1%/task/*} $3"
    read -r seconds _ </proc/uptime
    record_original offspring_knob "$offspring_last" "-@$2 ${seconds%.*}${seconds#*.}" '*' "what ${1%/task/*} started"
}

offspring_knob() {
    value=-
    [ "$1" = undo ] || return 0
    inherited=${2#* } released=${3#*@} since=${3##* }
    read_task "${2% *}" && [ "$started" -le "$since" ] || return 0
    release_family "${2% *}"
}

release_family() {
    for task in "$1"/task/*; do
        if read_task "$task" && [ "$started" -ge "$since" ] && read_allowed "$task"; then
            [ "$allowed" != "$inherited" ] || taskset -cp "${released% *}" "${task##*/}" >/dev/null
        fi
        read_line "$task/children"
        for child in $line; do
            ! read_task "/proc/$child" || [ "$started" -lt "$since" ] || release_family "/proc/$child"
        done
    done
    return 0
}
