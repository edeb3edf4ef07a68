# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# Bans just the pinned IRQs, beside those that are banned already.
hold_off_irqbalance() {
    [ -z "$irqbalance_stops" ] && [ "$user" = 0 ] && find_irqbalance || return 0
    bans=''
    for key in $claimed; do
        case $key in i*) recall_hop "$key" && [ -z "$stuck$to_any" ] && bans=$bans${key#i}$newline ;; esac
    done
    [ -n "$bans" ] || return 0
    advice='to stop it instead, put irqbalance = "stop" under [host] and export again'
    bans_knob get "$daemon" || fail_with "irqbalance would move the IRQs, and its socket does not answer; $advice"
    # Up to 1.9.4 it cuts a command at 500 bytes, so a longer list could not be put back.
    bans=$(printf %s "$bans${value#none}" | tr , '\n' | sort -nu | paste -s -d ,)
    [ "$bans" = "$value" ] || [ ${#value} -lt 482 ] || fail_with "irqbalance's list of bans is too long; $advice"
    change_knob bans_knob "$daemon" "$bans" 'irqbalance bans'
    [ -z "$is_silent" ] || fail_with "irqbalance has stopped answering; $advice"
}

# Sets $daemon to its pid and start time.
find_irqbalance() {
    for process in /proc/[0-9]*; do
        line_is "$process/comm" irqbalance && read_task "$process" && read_allowed "$process" || continue
        [ "$owner" != 0 ] || { daemon="${process##*/} $started" && return; }
    done
    return 1
}

bans_knob() {
    read_task "/proc/${2% *}" && [ "$started" = "${2#* }" ] || return 1
    [ "$1" = get ] || ask_irqbalance "${2% *}" "settings ban irqs $(echo "$3" | tr ,noe ' NOE')"
    value=$(ask_irqbalance "${2% *}" setup) || { is_silent=yes && return 1; }
    [ "$1" = get ] || [ "$value" = "$3" ] || ! echo 'it did not take so many; use irqbalance = "stop" under [host]'
}

stop_irqbalance() {
    irqbalance_stops=yes
    change_knob irqbalance_knob service stopped irqbalance
}

irqbalance_knob() {
    case $1:${3:-} in
    get:) find_irqbalance && value=running || value=stopped ;;
    *:running) systemctl start irqbalance && wait_until 2 find_irqbalance ;;
    *) systemctl stop irqbalance && { ! find_irqbalance || ! echo 'it still runs'; } ;;
    esac
}
