# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# pin SELECTOR CPUS KIND ID... Several CPU lists are dealt out in turn, and +ID shares a turn.
pin() {
    local selector="$1" turns="$2 " kind="$3" cpus id
    shift 3
    [ $# != 0 ] || [ "$kind" != 'irq' ] || [ -z "$is_reshaped" ] || return 0 #if is_reshaped
    [ $# != 0 ] || $if_absent "$selector matches nothing"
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
    [ "$1" != 'libvirt' ] || set -- thread "$2" #if libvirt
    is_claimed "$1" "$2" && return 1
    eval "claimed_$1_$2=yes"
}

is_claimed() { eval "[ -n \"\${claimed_$1_$2:-}\" ]"; }

# each FINDER KEY... lists what the finder gives for each key, with the key's + in front.
each() {
    local finder="$1" key
    shift
    for key; do
        $finder "${key#+}" | sed "s/^/${key%"${key#+}"}/"
    done
}

# sysfs PATH VALUE. Unlike the shell's own echo, the program says why a write failed.
sysfs() { env echo "$2" >"$1"; }

read_sysfs() {
    label=$1
    [ -e "$1" ] || [ -z "$may_be_gone" ] || return 0
    value=$(cat "$1")
}

# cpu_mask PATH MASK, without the leading zeros.
cpu_mask() { sysfs "$@"; }

read_cpu_mask() {
    read_sysfs "$1" || return
    value=$(echo "$value" | sed -E 's/^[0,]+(.)/\1/')
}

# wait_until SECONDS COMMAND...
wait_until() {
    local tries=$(($1 * 10))
    shift
    until "$@"; do
        [ $((tries -= 1)) -ge 0 ] || return 1
        sleep 0.1
    done
}

# would_change COMMAND... VALUE. What cannot be read counts, so that its step reports it.
would_change() {
    local words="$*"
    look ${words% *} 2>/dev/null || return 0
    [ -n "$value" ] && [ "$value" != "${words##* }" ]
}

# keep COMMAND... records a value that the next step may reset, so that a revert restores it after that step.
keep() {
    value=''
    [ -z "$dry_run" ] && look "$@" 2>/dev/null && [ -n "$value" ] || return 0
    record "$command" "$value $detail" '*' || fail "cannot write $journal"
}

# step COMMAND... VALUE makes one change, and first records how to undo it.
step() {
    local words="$*" original
    look ${words% *} || fail "$label cannot be read"
    case $value in '' | "${words##* }") return 0 ;; esac
    original="$value $detail"
    [ "$1 $2" != 'ethtool -C' ] || refuse_per_queue_delays "$3" #if read_ethtool
    record "$command" "$original" "${words##* }" || fail "cannot write $journal"
    change "$command" "${words##* }" || fail "$label cannot be set to ${words##* }" 3
    record "$command" "$original" "$value"
    [ -z "$heirs" ] || record "release $heirs" "$original" '*' #if heirs
}

# look COMMAND... sets $value, which is empty if the thing is gone, and any $detail that is needed to put it back.
# With $is_inexact, the kernel may rightly read back something else than was written.
look() {
    command=$* label=$* value='' detail='' is_inexact=''
    heirs='' #if heirs
    "read_$@"
}

# change COMMAND VALUE runs the command and reads the value back.
change() {
    local before="$value"
    if [ -n "$dry_run" ]; then
        value=$2
    else
        $1 $2 && look $1 || return
    fi
    [ "${value:-$before}" = "$before" ] || printf '%s\n' "${selector:+$selector, }$label: $before -> $value" || true
}

# restore COMMAND ORIGINAL LEFT. LEFT is the value that this script left, or * for any, which every retry restores.
restore() {
    is_undoing=yes #if with_link hugepages
    case $3$force in *[*]) may_be_gone=yes ;; esac #if read_sysfs read_vf
    look $1 || fail "$label cannot be read"
    [ "$detail ${2#* }" != '0-8191 0-8191' ] || set -- "$1" "$2" "$value" #if read_thread
    case $value in
    '') ;;
    $3 | $force | "${2%% *}") [ "$value $detail" = "$2" ] || change "$command" "$2" || fail "$label was not restored" ;;
    *) fail "someone else has changed $label; see --force" ;;
    esac
    [ "${value:-${2%% *}}" = "${2%% *}" ] || [ -n "$is_inexact" ] || fail "$label reads $value, and was ${2%% *}"
    [ "$3" = '*' ] || record "$1" "restored $2" "${value:-gone}" || true
}

# undo N restores the first original of all that follows line N of the journal, newest first. What fails stays in it.
undo() {
    originals=$(awk -F '\t' -v OFS='\n' -v earlier="$1" '
        NR <= earlier || $3 == "" { next }
        !($1 in first) { first[$1] = $2; order[place[$1] = ++count] = $1 }
        left[$1] != "*" { left[$1] = $3 }
        $2 == "restored " first[$1] { delete order[place[$1]]; delete first[$1]; delete left[$1] }
        END { for (; count; count--) if (key = order[count]) print key, first[key], left[key] }' "$journal") || return
    orphans=$(list_orphans) #if release
    printf '%s\n' "$originals" | {
        while read -r key && IFS='' read -r original && read -r left; do
            is_renamed "$key" && continue #if lacks_port
            (restore "$key" "$original" "$left") </dev/null || status=1
        done
        exit "$status"
    } && sed -i "$(($1 + 1)),\$d" "$journal"
}

record() { printf '\n%s\t%s\t%s\n' "$@" >>"$journal"; }
warn() { printf '%s: %s\n' "${0##*/}" "$1" >&2 || true; }
fail() { warn "$1" && exit "${2:-1}"; }
