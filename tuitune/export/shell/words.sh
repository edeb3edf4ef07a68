# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# Sets $line, and fails where the file cannot be read.
read_line() {
    line=''
    { IFS= read -r line <"$1" || [ -n "$line" ]; } 2>/dev/null
}

# The shell's own echo does not say why a write was refused.
write_file() {
    env printf '%s\n' "$2" >"$1"
}

# Sets $word to a name from the layout, where a backslash spells what is not printable.
decode_word() {
    word=$1
    case $1 in *\\*) word=$(printf '%b.' "$1") && word=${word%.} ;; esac
}

# Sets $word to a name from the machine, without anything that a terminal would obey.
plain_word() {
    word=$1
    case $1 in *[![:print:]]*) word=$(printf %s "$1" | tr -c '[:print:]' '?') ;; esac
}

# Sets $numbers to the numbers that follow a prefix in a folder's names, in ascending order.
numbers_in() {
    numbers=$(for entry in "$1"[0-9]*; do [ ! -e "$entry" ] || echo "${entry#"$1"}"; done | sort -n)
}

need_program() {
    command -v "$1" >/dev/null || fail_with "$1 is not installed"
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

# A setting that is one line in one file.
file_knob() {
    case $1 in
    get) read_line "$2" && value=$line ;;
    *) write_file "$2" "$3" ;;
    esac
}

mask_knob() {
    case $1 in
    get) read_line "$2" && trim_mask "$line" && value=$mask ;;
    *) write_file "$2" "$3" ;;
    esac
}

line_is() {
    read_line "$1" && [ "$line" = "$2" ]
}
