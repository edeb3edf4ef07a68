# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# prioritise SELECTOR PRIORITY TID... The narrower selectors come first.
prioritise() {
    local selector="$1" wanted="$2" id
    shift 2
    [ $# != 0 ] || $if_absent "$selector matches nothing"
    [ "$dry_run" != check ] || return 0
    [ -n "$dry_run" ] || [ "${wanted%:*}" = nice ] || outrank "${wanted#*:}"
    for id; do
        claim priority "${id#+}" || continue
        step priority "${id#+}" "$wanted"
    done
}

# outrank PRIORITY. Or the first real-time thread might keep this script from the others.
outrank() {
    [ "$1" -ge "${own_priority:-0}" ] || return 0
    own_priority=$(($1 < 99 ? $1 + 1 : 99))
    read -r self _ </proc/self/stat
    chrt -f -p "$own_priority" "$self" 2>/dev/null || true
}

# priority TID STARTED POLICY:N [NICE SLACK RESET_FLAG]. The flag is a parent's where this thread lacks it.
priority() {
    if [ -n "${6:-}" ] && [ -z "$reset_flag" ]; then
        set -- "$1" "$2" "$(after_reset "$3")"
    fi
    set_priority "$@" || [ ! -e "/proc/$1" ]
}

# With reset-on-fork, the children of an urgent thread start as ordinary ones.
after_reset() { echo "$1" | sed -E 's/^(fifo:|rr:|nice:-).*/nice:0/'; }

# Newer kernels clear a real-time thread's timer slack, and take none while it is one.
set_priority() {
    local policy="$3" niceness="${4:-}"
    case $3 in nice:*) policy=other:0 niceness=${3#*:} ;; esac
    chrt $reset_flag "-$(printf %.1s "$policy")" -p "${policy#*:}" "$1" || return
    [ -z "$niceness" ] || renice "$niceness" -p "$1" >/dev/null || return
    [ "${policy#*:}" != 0 ] || [ "${5:-0}" = 0 ] || echo "$5" >"/proc/$1/timerslack_ns"
}

# A SCHED_DEADLINE thread is left alone.
read_priority() {
    local tid="$1"
    read_thread "$@"
    [ -n "$value" ] || return 0
    set -- $stat
    case ${39} in
    0) value=nice:${17} ;;
    1) value=fifo:${38} ;;
    2) value=rr:${38} ;;
    3) value=batch:0 ;;
    5) value=idle:0 ;;
    *) value='' ;;
    esac
    command="priority $tid $started" label="priority of thread $tid"
    reset_flag=$(chrt -p "$tid" 2>/dev/null | sed -n 's/.*RESET_ON_FORK.*/-R/p')
    detail="${17} $(cat "/proc/$tid/timerslack_ns" 2>/dev/null || echo 0) $reset_flag"
    heirs="priority $pid $now $cgroup $value" is_inexact=''
    [ -z "$reset_flag" ] || heirs="${heirs% *} $(after_reset "$value")"
    [ "${heirs##* }" = nice:0 ] || return 0
    heirs="priority $pid $now none nice:0"
    [ "$pid" = "$tid" ] || heirs=''
}
