# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

# prioritise SELECTOR PRIORITY TID... The narrower selectors come first.
prioritise() {
    selector=$1 wanted=$2 && shift 2
    [ $# != 0 ] || { $if_absent "$selector matches nothing" && return; }
    [ "$dry_run" != check ] || return 0
    [ -n "$dry_run" ] || [ "${wanted%:*}" = nice ] || outrank "${wanted#*:}"
    for id; do
        claims=claims_on_priority_${id#+}
        [ $(($claims += 1)) != 1 ] || step priority "${id#+}" "$wanted"
    done
}

# outrank PRIORITY. Or the first real-time thread might keep this script from the others.
outrank() {
    read -r self _ </proc/self/stat
    [ "$1" -lt "${own_priority:-0}" ] || chrt -f -p $((own_priority = $1 + ($1 < 99))) "$self" 2>/dev/null || true
}

# priority TID STARTED [NICE/SLACK@]POLICY:N. A SCHED_DEADLINE thread is left alone.
priority() {
    { while read -r line; do stat=${line##*) }; done <"/proc/$1/task/$1/stat"; } 2>/dev/null || stat=''
    set -- "$1" "$2" "$3" $stat
    started=${23:-} command="priority $1 $started" label="priority of thread $1" value=''
    [ -n "$started" ] && [ "$started" -le "${2:-$started}" ] || return 0
    case ${42} in
    0) value=nice:${20} ;;
    1) value=fifo:${41} ;;
    2) value=rr:${41} ;;
    3) value=batch:0 ;;
    5) value=idle:0 ;;
    *) return 0 ;;
    esac
    value=${20}/$(cat "/proc/$1/timerslack_ns" 2>/dev/null)@$value
    [ -n "$3" ] || return 0
    set_priority "$1" "$3" "${41}" || [ ! -e "/proc/$1" ] || return
    priority "$1" "$2" ''
    # With reset-on-fork a child starts ordinary, under the old priority as under the new.
    case $flag${old#*@} in -Rfifo:* | -Rrr:* | -Rnice:-*) inherited=nice:0 ;; *) inherited=$old ;; esac
    case $flag${value#*@} in -Rfifo:* | -Rrr:* | -Rnice:-*) born=nice:0 ;; *) born=${value#*@} ;; esac
    pid=$(sed -n 's/^Tgid:\t//p' "/proc/$1/status" 2>/dev/null)
    [ -n "$expected" ] || record "offspring priority ${pid:-$1} $now $born old" "$inherited" '*'
}

# set_priority TID [NICE/SLACK@]POLICY:N OLD_PRIORITY. Newer kernels clear a real-time thread's timer slack.
set_priority() {
    policy=${2#*@} niceness='' slack=''
    case $2 in *@*) niceness=${2%%/*} slack=${2%@*} slack=${slack#*/} ;; esac
    case $policy in nice:*) niceness=${policy#*:} policy=other:0 ;; esac
    case $(chrt -p "$1") in *RESET_ON_FORK*) flag=-R ;; *) flag='' ;; esac
    chrt $flag "-$(printf %.1s "$policy")" -p "${policy#*:}" "$1" || return
    [ -z "$niceness" ] || renice "$niceness" -p "$1" >/dev/null || return
    [ "$3" = 0 ] || [ "${slack:-0}" = 0 ] || echo "$slack" >"/proc/$1/timerslack_ns"
}
