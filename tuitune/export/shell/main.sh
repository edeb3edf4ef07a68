# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

main() {
    set_up
    for option; do
        case $option in
        apply | revert) action=$option ;;
        --skip-absent) skip_absent=yes ;;
        --dry-run) dry_run=yes ;;
        --force) force=yes ;;
        -h | --help) show_usage && exit ;;
        *) show_usage >&2 && exit 2 ;;
        esac
    done
    case $action${dry_run:+ dry} in
    apply) open_journal && apply_layout ;;
    'apply dry') check_layout ;;
    revert) open_journal && revert_layout ;;
    *) show_usage >&2 && exit 2 ;;
    esac
}

set_up() {
    export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
    tab=$(printf '\t') user=$(id -u) newline='
'
    action=apply skip_absent='' dry_run='' force='' writing='' reshaping='' undo='' is_silent=''
    claimed='' selectors=0 cleared='' guests='' vm_asked='' irqs_scanned='' irqbalance_stops='' filtered_last=''
}

show_usage() {
    echo "usage: ${0##*/} [--skip-absent] [--dry-run] | revert [--force]"
}

# Goes through the layout without writing. The subshell forgets what it found, because a write may change it.
check_layout() {
    made_for
    { said=$(stages 2>&1 >&3); } 3>&1
    checked=$?
    [ -z "$said" ] || printf '%s\n' "$said" >&2
    [ "$checked" = 0 ] || exit 1
    # The shell only complains of an unknown command, and goes on.
    case $said$newline in *"not found$newline"*)
        fail_with 'a program is missing, or the layout has a kind of line that needs a new export'
        ;;
    esac
}

apply_layout() {
    check_layout
    rm -f "$journal.reverted"
    # A copy, so that these originals can be restored even after another export has replaced this file.
    [ -f "$0" ] && line_is "$0" '#!/bin/sh' && cp -- "$0" "$journal.new" 2>/dev/null && mv -f "$journal.new" "$journal.sh"
    writing=yes
    trap 'fail_with "interrupted"' HUP INT TERM
    stages
    [ -n "$undo" ] || echo 'Nothing to change.' >&2
}

fail_with() {
    trap '' HUP INT TERM
    warn_that "$1"
    if [ -z "$undo" ]; then
        warn_that 'nothing was changed'
    elif force=yes records=$undo undo='' && restore_records "$records"; then
        truncate -s "$journal_size" "$journal"
        warn_that 'everything that this run changed was rolled back'
    else
        warn_that 'the roll-back is incomplete; run this script with "revert"'
    fi
    exit 1
}

# For what is skipped: said once, by the pass whose results count.
note_that() {
    [ -z "$writing$dry_run" ] || warn_that "$1"
}

warn_that() {
    printf '%s: %s\n' "${0##*/}" "$1" >&2
}

# is_absent WHAT. While checking, a device or IRQ may be one that an earlier line is about to create.
is_absent() {
    case $writing:$reshaping:$1 in
    :yes:vm:* | :yes:process:*) ;;
    :yes:*) return 0 ;;
    esac
    [ -n "$skip_absent" ] || fail_with "$1 (--skip-absent goes on without it)"
    note_that "$1; skipped"
}
