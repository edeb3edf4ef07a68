# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# The units add two words. "again" applies the layout unless it was reverted; "follow" does so at every link-up.
serve_unit() {
    case ${1:-} in
    again)
        set_up
        skip_absent=yes
        open_journal
        [ -e "$journal.reverted" ] || apply_layout
        ;;
    follow) follow_links ;;
    *) main "$@" ;;
    esac
}

# It ends at the first failure: a roll-back can bounce the link, which would start it again at once.
follow_links() {
    set_up
    find_run_folder
    events=$run_folder/links.$$
    mkfifo "$events" || exit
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
