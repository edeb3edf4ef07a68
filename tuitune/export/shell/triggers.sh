# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# Proxmox passes a VMID and a phase. The start waits two seconds at most; what is not done by then goes on alone.
serve_proxmox() {
    call_earlier_hookscript "$@"
    status=$? log=${TUITUNE_RUN_DIR:-/run/tuitune-export}/hook-$1.log
    if [ "${2:-}" = post-start ] && umask 077 && mkdir -p -- "${log%/*}"; then
        timeout --foreground 2 setsid --fork --wait sh "$0" --skip-absent </dev/null >"$log" 2>&1
        [ $? != 124 ] || warn "still applying the layout; see $log"
        cat "$log"
    fi
    exit "$status"
}

# Its status is passed on, so that it can still stop a start.
call_earlier_hookscript() {
    volume=$(earlier_hookscript "$1")
    # A chain must not go round. It may well lead through another export, or start another VM.
    call="($1 ${2:-} $volume)"
    case ${TUITUNE_HOOK_CALLS:-} in *"$call"*) return 0 ;; esac
    [ -n "$volume" ] || return 0
    earlier=$(pvesm path "$volume" 2>/dev/null) || earlier=$(dirname -- "$0")/${volume##*/}
    if [ -x "$earlier" ]; then
        TUITUNE_HOOK_CALLS=${TUITUNE_HOOK_CALLS:-}$call "$earlier" "$@"
    else
        warn "the earlier hookscript $volume is gone"
    fi
}

# Applies the layout at every link-up. It ends at the first failure, since a roll-back can bounce the link.
follow_links() {
    events=$(mktemp -u) && mkfifo -m 600 "$events" || exit
    ip -oneline monitor link >"$events" &
    trap 'kill $! 2>/dev/null' EXIT
    trap exit HUP INT TERM
    exec <"$events"
    rm "$events"
    while read -r _ link flags _; do
        link=${link%:}
        case $flags in *LOWER_UP*) ;; *) continue ;; esac
        [ ! -e "/sys/class/net/${link%@*}/device" ] || sh "$0" again </dev/null || break
    done
    exit 1
}
