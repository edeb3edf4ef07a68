# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# With DESTDIR set, the files go under that folder, and nothing is started or reverted.
run_installer() {
    root=${DESTDIR:-} units='' in_the_way=''
    case $* in
    '' | --force) install_units "$@" ;;
    remove) remove_units ;;
    *) fail "usage: ${0##*/} [--force] | remove" 2 ;;
    esac
}

install_units() {
    each_file check_file
    if [ -n "$in_the_way" ] && [ -z "${1:-}" ]; then
        warn "nothing was installed, because --force is needed to replace$in_the_way"
        exit 1
    fi
    each_file put_file
    systemctl --root="$root/" enable $units || exit
    [ -z "$root" ] || return 0
    systemctl daemon-reload && systemctl restart $units
}

check_file() {
    text=$(cat)
    if [ "$1" = "$script" ]; then
        printf '%s\n' "$text" | sh -s -- --dry-run --skip-absent || exit
    else
        units="$units ${1##*/}"
    fi
    [ ! -e "$root$1" ] || [ "$(cat "$root$1")" = "$text" ] || in_the_way="$in_the_way $root$1"
}

put_file() {
    mode=644
    [ "$1" != "$script" ] || mode=755
    # A new file, because a shell may be reading the old one.
    draft=$root$1.new$$
    mkdir -p "$root${1%/*}" && cat >"$draft" && chmod "$mode" "$draft" && mv -fT "$draft" "$root$1" && return
    rm -f "$draft"
    exit 1
}

remove_units() {
    for unit in "$root"/etc/systemd/system/tuitune-layout*.service; do
        [ -e "$unit" ] || continue
        [ -n "$root" ] || systemctl stop "${unit##*/}" || exit
        { systemctl --root="$root/" disable "${unit##*/}" && rm "$unit"; } || exit
    done
    [ -n "$root" ] || [ ! -e "$script" ] || { systemctl daemon-reload && "$script" revert; } || exit
    # A layout that was installed before this one may still be applied. It has left a copy of its script.
    [ -n "$root" ] || for copy in $(ls -t /run/tuitune-export/*.sh 2>/dev/null); do
        [ ! -s "${copy%.sh}" ] || ! grep -q 'layout for tuitune-layout.service' "$copy" || sh "$copy" revert || exit
    done
    rm -f "$root$script"
}
