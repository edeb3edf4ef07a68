# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# A knob is a function for one kind of value. `KNOB get ID` sets $value, or fails if the thing is gone; after an @
# it may add what else it takes to restore it. `KNOB put ID VALUE` and `KNOB undo ID ORIGINAL` write.
# change_knob KNOB ID VALUE LABEL records the original, writes, and reads back.
change_knob() {
    owner=0
    would_change "$@" || return 0
    before=$value
    if [ -z "$writing" ]; then
        [ -z "$dry_run" ] || printf '%s: %s -> %s\n' "$4" "${before%%@*}" "$3"
        [ -n "$dry_run" ] || [ "$user" = 0 ] || [ "$user" = "$owner" ] || fail_with "$4: changing it needs root"
        return 0
    fi
    record_original "$1" "$2" "$before" "$3" "$4"
    if ! refusal=$("$1" put "$2" "$3" 2>&1); then
        "$1" get "$2" || return 0
        explain_refusal "$1" "$refusal"
        [ -n "$unmovable" ] || fail_with "$4 cannot be set to $3: $refusal"
        stuck=$unmovable
        return 0
    fi
    "$1" get "$2" || return 0
    if [ "${value%%@*}" != "$3" ]; then
        warn_that "$4 was set to $3, but the kernel made it ${value%%@*}"
        record_original "$1" "$2" "$before" "${value%%@*}" "$4"
    fi
    printf '%s: %s -> %s\n' "$4" "${before%%@*}" "${value%%@*}"
}

would_change() {
    "$1" get "$2" && [ "${value%%@*}" != "$3" ]
}

# keep_knob KNOB ID LABEL records a value that the next change may reset. It is restored after that change.
keep_knob() {
    [ -z "$writing" ] || ! "$1" get "$2" || record_original "$1" "$2" "$value" '*' "$3"
}

# Some IRQs and threads show that they are $unmovable only when they are written to.
explain_refusal() {
    unmovable=''
    case $1:$2 in
    *'Operation not supported'*) refusal='not supported by this driver' ;;
    *'Read-only file system'*) refusal='/proc or /sys is read-only here, as in a container' ;;
    irq_*'No space left'*) refusal='the vector table of those CPUs is full' ;;
    irq_*'Input/output error'* | irq_*'not permitted'*) unmovable=kernel-managed && refusal=$unmovable ;;
    thread_*'resource busy'*) unmovable='a deadline task' && refusal=$unmovable ;;
    thread_*'Invalid argument'*) refusal='its cpuset holds none of those CPUs' ;;
    *) refusal=$(printf %s "$2" | tr -c '[:print:]' ' ') ;;
    esac
}

# The journal has a line for each write: knob, id, old value, new value, label. It is private, and of this boot only.
open_journal() {
    find_run_folder
    read -r boot </proc/sys/kernel/random/boot_id
    journal=$run_folder/$layout_name.$boot
    true >>"$run_folder/lock" || fail_with "cannot write in $run_folder"
    exec 9>>"$run_folder/lock"
    need_program flock
    flock -n 9 || warn_that 'waiting for another exported script'
    wait_until 300 flock -n 9 || fail_with 'another exported script is still running'
    true >>"$journal" || fail_with "cannot write $journal"
    journal_size=$(stat -c %s "$journal")
    trap '' PIPE
}

find_run_folder() {
    run_folder=/run/tuitune-export
    [ "$user" = 0 ] || run_folder=${XDG_RUNTIME_DIR:-/run/user/$user}/tuitune-export
    run_folder=${TUITUNE_RUN_DIR:-$run_folder}
    umask 077
    mkdir -p -- "$run_folder" || fail_with 'set TUITUNE_RUN_DIR to a folder for the original values'
    case $(stat -c %u:%A -- "$run_folder") in
    "$user":d????-??-?) ;;
    *) fail_with "$run_folder must be a folder that only you can write to" ;;
    esac
}

record_original() {
    record=$1$tab$2$tab$3$tab$4$tab$5
    # The newline in front ends a line that a full disk cut short.
    printf '\n%s\n' "$record" >>"$journal" || fail_with "cannot write $journal"
    undo=$record$newline$undo
}

# Restores each knob's first original, last knob first. What could not be restored stays for another try.
revert_layout() {
    trap '' HUP INT TERM
    true >"$journal.reverted"
    records=$(list_records) || fail_with "cannot read $journal"
    [ "$user" = 0 ] && whose='' || whose=' of yours; what root applied needs root'
    [ -n "$records" ] || echo "Nothing to revert$whose." >&2
    firsts=$(list_records | cat -n | sort -s -u -t "$tab" -k 2,3 | sort -rn | cut -f 2-)
    [ -z "$records" ] || [ -n "$firsts" ] || fail_with "cannot sort $journal"
    if restore_records "$firsts"; then
        rm -f "$journal" "$journal.sh"
    elif [ -n "$left" ]; then
        list_records "$left" >"$journal.new" && mv -f "$journal.new" "$journal"
    fi
    for other in "$run_folder"/layout-*."$boot"; do
        [ "$other" != "$journal" ] && [ -s "$other" ] || continue
        [ -e "$other.sh" ] && advice="sh $other.sh revert" || advice='pipe it to "sh -s revert"'
        warn_that "another exported layout is still applied; to undo it: $advice"
    done
    return "$status"
}

# The journal's whole lines, or only those of the knobs in a list like $left.
list_records() {
    while IFS=$tab read -r knob id old new label; do
        case ${1:-$newline$knob$tab$id$newline} in *"$newline$knob$tab$id$newline"*) ;; *) continue ;; esac
        [ -z "$label" ] || printf '%s\t%s\t%s\t%s\t%s\n' "$knob" "$id" "$old" "$new" "$label" || return
    done <"$journal"
}

# Sets $left to the knobs that need another try. That may reset whatever follows, unless it is a mere pin.
# irqbalance is let loose last, or it would move IRQs that are still to be restored.
restore_records() {
    status=0 left='' may_reset=''
    for round in early late; do
        while IFS=$tab read -r knob id old new label; do
            case $knob in bans_* | irqbalance_*) [ $round = late ] ;; '') false ;; *) [ $round = early ] ;; esac || continue
            if restore_record </dev/null; then
                [ -n "$may_reset" ] || continue
            else
                status=1
                case $knob in thread_* | irq_*) ;; *) may_reset=yes ;; esac
            fi
            left=${left:-$newline}$knob$tab$id$newline
        done <<END || { left='' status=1 && break; }
$1
END
    done
    return "$status"
}

restore_record() {
    [ "$knob" = "${last_knob:-}" ] || irqs_scanned='' last_knob=$knob
    is_silent=''
    # Exports of one layout share their journal.
    command -v "$knob" >/dev/null || { warn_that "$label cannot be restored by this export, only by the one that set it"; return 1; }
    if ! "$knob" get "$id"; then
        [ -z "$is_silent" ] || { warn_that "$label cannot be restored: no answer; try again"; return 1; }
        [ "$new" = '*' ] || warn_that "$label is gone"
        return 0
    fi
    now=${value%%@*}
    [ "$value" != "$old" ] || return 0
    if [ -z "$force" ] && [ "$now" != "${old%%@*}" ] && ! was_written "$knob$tab$id" "$now"; then
        warn_that "$label was changed to $now by someone else, and stays so; \"revert --force\" restores ${old%%@*}"
        return 1
    fi
    if ! refusal=$("$knob" undo "$id" "$old" 2>&1) && { "$knob" get "$id" || [ -n "$is_silent" ]; }; then
        explain_refusal "$knob" "$refusal"
        warn_that "$label cannot be restored to ${old%%@*}: $refusal"
        return 1
    fi
    [ "$now" = "${old%%@*}" ] || printf '%s: %s -> %s\n' "$label" "$now" "${old%%@*}" || true
}

# was_written KNOB_AND_ID VALUE. A new value of * stands for whatever a driver made of it.
was_written() {
    [ "$new" != "$2" ] && [ "$new" != '*' ] || return 0
    while IFS=$tab read -r its_knob its_id _ its_value _; do
        case $its_knob$tab$its_id$tab$its_value in "$1$tab$2" | "$1$tab*") return 0 ;; esac
    done <<END
$records
END
    return 1
}
