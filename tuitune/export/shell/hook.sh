# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# Proxmox passes a VMID and a phase. By hand, this is an ordinary script that takes "revert".
serve_proxmox() {
    case ${1:-x} in
    *[!0-9]*) main "$@" ;;
    *)
        call_earlier_hookscript "$@"
        earlier_status=$?
        [ "${2:-}" != post-start ] || (apply_in_background "$1")
        exit "$earlier_status"
        ;;
    esac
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
        warn_that "the earlier hookscript $volume is gone"
    fi
}

# The start waits two seconds at most. What is not done by then goes on alone, and writes to the log.
apply_in_background() {
    set_up
    find_run_folder
    log=$run_folder/hook-$1.log
    timeout --foreground 2 setsid --fork --wait sh "$0" --skip-absent </dev/null >"$log" 2>&1
    [ $? != 124 ] || warn_that "still applying the layout; see $log"
    cat "$log"
}
