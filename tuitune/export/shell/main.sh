# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

case ${1:-x} in *[!0-9]*) ;; *) serve_proxmox "$@" ;; esac #if hook
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
#variables
now=$(awk '{ printf "%.0f", $1 * 100 }' /proc/uptime) #if thread
action=apply if_absent=fail dry_run='' force='' status=0 selector='' is_interrupted='' journal=/dev/null
is_undoing='' #if with_link hugepages
may_be_gone='' #if read_sysfs read_vf
is_reshaped='' carried='' #if is_reshaped
for option; do
    case $option in
    apply | revert) action=$option ;;
    --skip-absent) if_absent=warn ;;
    --dry-run) dry_run=yes ;;
    --force) force='*' ;;
    again) action=again if_absent=warn ;; #if unit
    follow) follow_links ;; #if unit
    -h | --help) exec echo "$usage" ;;
    *) fail "$usage" 2 ;;
    esac
done
#topology
if [ -n "$dry_run" ]; then
    [ "$action" != revert ] || fail "$usage" 2
    layout
    exit
fi

# The originals are private, and last until the next boot. A copy of this script lies beside them.
[ "$(id -u)" != 0 ] || XDG_RUNTIME_DIR=/run
folder=${TUITUNE_RUN_DIR:-${XDG_RUNTIME_DIR:-/run/user/$(id -u)}/tuitune-export}
boot=$(cat /proc/sys/kernel/random/boot_id) journal=$folder/$name.$boot
umask 077
mkdir -p -- "$folder" || fail 'set TUITUNE_RUN_DIR to a folder for the original values'
stat -c %u%A -- "$folder" | grep -q "^$(id -u)d....-..-" || fail "$folder must be a folder that only you can write to"
exec 9>>"$folder/lock"
timeout 300 flock 9 && touch "$journal" || fail "cannot lock $folder"
trap 'is_interrupted=yes' HUP INT TERM

if [ "$action" = revert ]; then
    touch "$journal.reverted" #if unit
    [ -s "$journal" ] || warn 'Nothing to revert for this user.'
    find "$folder"/*."$boot" ! -path "$journal" -size +0 -exec echo 'Still applied; to undo it: sh {}.sh revert' \; >&2
    undo 0 && rm -f "$journal.ports" #if lacks_port
    undo 0 #unless lacks_port
    exit
fi
[ "$action" = apply ] || [ ! -e "$journal.reverted" ] || exit 0 #if unit
said=$(journal=/dev/null dry_run=check && layout 2>&1 >/dev/null) || fail "${said#*: }; nothing was changed" #if several
rm -f "$journal.reverted" #if unit
grep -qs "$name" "$0" && cp -- "$0" "$journal.new" && mv -f "$journal.new" "$journal.sh"
earlier=$(wc -l <"$journal")
(layout) && [ -z "$is_interrupted" ] && exit
force='*'
undo "$earlier" || fail 'not all was rolled back; revert'
fail 'rolled back: nothing was changed'
