# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

warn() { printf '%s: %s\n' "${0##*/}" "$1" >&2 || true; }
fail() { warn "$1" && exit "${2:-1}"; }
record() { printf '\n%s\t%s\t%s\n' "$@" >>"$journal"; }

# Every change is a step: KIND ID... VALUE. A kind writes VALUE unless it is empty, and reads [DETAIL@]VALUE back.
step() {
    ! command -v "read_$1" >/dev/null || set -- run "$@" #if run
    command=$* new=${command##* } command=${command% *} label=$command
    [ -z "$is_reshaped" ] || $command '' 2>/dev/null || return 0 #if is_reshaped
    $command '' && old=$value || fail "$label cannot be read"
    case $old in '' | "$new" | *@"$new") return 0 ;; esac
    case ${old#*@} in ${expected:-*} | "${new#*@}") ;; *) fail "someone else has changed $label; see --force" ;; esac
    [ -n "$expected" ] || record "$command" "$old" "$new" || fail "cannot write $journal"
    if [ -n "$dry_run" ]; then value=$new; else $command "$new" || fail "$label cannot be set to ${new#*@}" 3; fi
    record "$command" "$value" "$value"
    [ "${value#*@}" = "${old#*@}" ] || printf '%s\n' "${selector:+$selector, }$label: ${old#*@} -> ${value#*@}"
}

# Restores the first original of everything after line $1 of the journal, newest first. What fails stays in it.
undo() {
    originals=$(awk -F '\t' -v skipped="$1" 'NR <= skipped || $3 == "" { next }
        !($1 in first) { first[$1] = $2; order[++count] = $1 }
        last[$1] != "*" { last[$1] = $3; if ($2 $3 == first[$1] first[$1]) delete first[$1] }
        END { while (key = order[count--]) if (key in first) print first[key], last[key], key }' "$journal") || return
    printf '%s\n' "$originals" | while read -r original last key || exit "$status"; do
        is_renamed "$key" && continue #if lacks_port
        [ -z "$key" ] || (expected=${force:-${last#*@}} && step $key "$original") || status=1
    done && sed -i "$(($1 + 1)),\$d" "$journal"
}

# run COMMAND... VALUE is the kind for a command that has a read_COMMAND. Commas in a value stand for spaces.
run() {
    words=$* label=${words% *}
    if [ -n "${words##* }" ]; then
        [ -n "$expected" ] || [ "$2" != -C ] || has_one_delay "$3" || return #if read_ethtool
        $label $(printf %s "${words##* }" | sed 's/@.*//; s/,/ /g') || return
    fi
    read_$label
}

# would_change KIND ID... VALUE
would_change() {
    [ -n "$(journal=/dev/null dry_run=yes && step "$@" 2>&1)" ]
}

# keep KIND ID... records a value that the next step may reset, so that it is restored after that step.
keep() {
    ! command -v "read_$1" >/dev/null || set -- run "$@" #if run
    command=$* value=''
    [ -z "$dry_run" ] && "$@" '' 2>/dev/null && [ -n "$value" ] || return 0
    record "$command" "$value" '*' || fail "cannot write $journal"
    kept="$kept$command $value #if restart
" #if restart
}

# sysfs PATH VALUE, for a setting that is one word in one file. One that was only kept may be gone.
sysfs() {
    label=$1 value=''
    [ -e "$1" ] || [ "$expected" != '*' ] || return 0
    [ -z "$2" ] || env echo "$2" >"$1" || return
    # A sysctl gives the shell's read only its first byte.
    case $1 in /proc/sys/*) value=$(cat "$1") ;; *) read -r value <"$1" ;; esac
}

# cpu_mask PATH MASK, without the leading zeros.
cpu_mask() {
    sysfs "$@" || return
    value=$(echo "$value" | sed -E 's/^[0,]+(.)/\1/')
}

# wait_until SECONDS COMMAND...
wait_until() {
    tries=$(($1 * 10))
    shift
    until "$@"; do
        [ $((tries -= 1)) -ge 0 ] || return 1
        sleep 0.1
    done
}

# pin SELECTOR CPUS KIND ID... Several CPU lists are dealt out in turn, and +ID shares a turn.
pin() {
    selector=$1 turns="$2 " kind=$3 && shift 3
    [ $# != 0 ] || [ "$kind" != 'irq' ] || [ -z "$is_reshaped" ] || return 0 #if is_reshaped
    [ $# != 0 ] || { $if_absent "$selector matches nothing" && return; }
    [ "$kind" != 'irq' ] || [ "$turns" = 'any ' ] || ban "$@" #if bans
    [ "$turns" != 'any ' ] || turns="$unpinned " #if unpinned
    [ "$dry_run" != check ] || return 0 #if several
    for id; do
        [ "$id" != "${id#+}" ] || cpus=${turns%% *} turns="${turns#* }$cpus "
        claim "$kind" "${id#+}" || continue #if overlaps
        step "$kind" "${id#+}" "$cpus"
    done
}

# claim KIND ID fails for what an earlier line has placed. The narrower selectors come first.
claim() {
    [ "$1" = 'irq' ] && claims=claims_on_irq_$2 || claims=claims_on_thread_$2
    [ $(($claims += 1)) = 1 ]
}

is_claimed() { claims=claims_on_thread_$1 && [ $(($claims + 0)) != 0 ]; }

# each FINDER KEY... lists what the finder gives for each key, with the key's + in front.
each() {
    finder=$1
    shift
    for key; do $finder "${key#+}" | sed "s/^/${key%"${key#+}"}/"; done
}
