# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# units_named NAME SUFFIX lists the cgroups of the system's units that match both patterns.
units_named() { find_cgroups "_?$1" 'systemd|[^/]*\.slice' | grep -E "\.($2)\$"; }

# containers_named NAME [ID] lists the cgroups of root's containers, in the order of their names.
containers_named() {
    ends='lxc\.payload\.[^/]+|lxc/[0-9]+|(docker[-/]|libpod-(payload-)?)[0-9a-f]{64}(\.scope)?'
    ways='systemd|[^/]*\.(slice|service)|lxc|docker|libpod_parent|kubepods|burstable|besteffort'
    for path in $(find_cgroups "$ends|[^/]*pod[0-9a-f_-]{32,36}(\.slice)?" "$ways"); do
        name_container "$path" 2>/dev/null
        short=$(printf %.12s "$long") title=${title:-$short}
        printf '%s\n' "$title" $ctid | grep -qxE "$1" || [ "$short" = "${2:-/}" ] || continue
        printf '%s %s\n' "$title" "$path"
    done | sort -V | sed 's/.* //'
}

# name_container CGROUP sets its title, its long id and, on Proxmox, its ctid.
name_container() {
    long=${1##*[-/]} long=${long%.scope} ctid=''
    case $1 in
    */lxc.payload.*)
        title=${1##*/lxc.payload.} long=''
        [ -e "/var/lib/lxc/$title" ] || [ ! -e "/var/lib/lxc/${title%-[0-9]*}/config" ] || title=${title%-[0-9]*}
        ;;
    */lxc/*) ctid=$long title=$(sed -n 's/^lxc\.uts\.\?name *= *//p' "/var/lib/lxc/$long/config") ;;
    */docker[-/]"$long"*)
        store=$(sed -n 's/.*"data-root": *"\([^"]*\)".*/\1/p' /etc/docker/daemon.json)
        title=$(cat "${store:-/var/lib/docker}/containers/$long/config.v2.json" \
            "/var/snap/docker/common/var-lib-docker/containers/$long/config.v2.json" |
            sed -n 's|.*"Name": *"/\([^"]*\)".*|\1|p')
        ;;
    */libpod-*)
        title=$(sed -n 's/.*"id": *"'"$long"'", *"names": *\["\([^"]*\)".*/\1/p' \
            "$(podman_folder graphroot /var/lib/containers/storage)"/*-containers/*containers.json \
            "$(podman_folder runroot /run/containers/storage)"/*-containers/*containers.json)
        ;;
    *)
        long=$(echo "${1##*pod}" | sed 's/\.slice$//; y/_/-/')
        title=$(ls /var/log/pods | sed -n "s|_\(.*\)_$long\$|/\1|p")
        ;;
    esac
}

# podman_folder KEY DEFAULT
podman_folder() {
    sed -nE "s/^\s*$1\s*=\s*[\"']([^\"']*).*/\1/p" /etc/containers/storage.conf | grep . || echo "$2"
}

# find_cgroups NAME WAY goes down only through root's cgroups that match WAY: any user can name those of their own.
find_cgroups() {
    find /sys/fs/cgroup -regextype posix-extended -mindepth 1 -type d \( -regex ".*/($1)" -print , \
        \( ! -uid 0 -o ! -regex ".*/($2)" \) -prune \) 2>/dev/null | grep -vE '[^!-~]|[*?[]' | sort -V
}

# threads_in NAME CGROUP... lists the threads at or below them whose names match.
threads_in() {
    local wanted_name="$1"
    shift
    for path; do
        find "$path" -type f \( -name cgroup.threads -o -name tasks \) -exec cat {} + 2>/dev/null | sort -n
    done | awk '$1 && !seen[$1]++' | while read -r tid; do
        [ "$wanted_name" = '.*' ] || grep -qsxE -e "$wanted_name" "/proc/$tid/comm" || continue
        echo "$tid"
    done
}

# confine CPUS CGROUP... sets their cpusets, which also hold what starts there later. The narrower selectors come first.
confine() {
    local limit="$1" box inner
    shift
    [ "$dry_run" != check ] || return 0
    for box; do
        case " ${confined:-} " in *" $box "*) continue ;; esac
        confined="${confined:-} $box"
        would_change cgroup_cpus "$box" "$limit" || continue
        if grep -qsxE 'root|isolated' "${box%/*}"/*/cpuset.cpus.partition; then
            fail "a change of $label, or its revert, would dissolve the cpuset partition beside it"
        fi
        for parent in $(parents_of "$box" | grep -v '\.slice$'); do
            keep gives_cpusets "$parent"
        done
        # Their own masks are recorded before the cpuset hides them.
        for tid in $(own_masks "$box" | cut -d ' ' -f 1); do
            step thread "$tid" 0-8191
        done
        step cgroup_cpus "$box" "$limit"
        # Proxmox and crun give a cpuset to a cgroup inside a container's too.
        case $box in
        */lxc/*) inner=$box/ns ;;
        */libpod-*) inner=$box/container ;;
        *) continue ;;
        esac
        ! grep -qs . "$inner/cpuset.cpus" || step cgroup_cpus "$inner" "$limit"
    done
}

# cgroup_cpus CGROUP CPUS|any [drop-in|no-drop-in], through systemd where it is a unit's.
cgroup_cpus() {
    # Turning the controller on or off moves every thread into another cpuset.
    if [ "$2" != any ] && [ -e "$1/cpuset.cpus" ]; then
        keeping_masks "$1" set_cgroup_cpus "$@"
    else
        keeping_masks /sys/fs/cgroup set_cgroup_cpus "$@"
    fi
}

read_cgroup_cpus() {
    label="cpuset ${1#/sys/fs/cgroup}" possible=$(cat /sys/devices/system/cpu/possible)
    owner=$(printf '%s\n' "$1" | sed -nE 's,^/sys/fs/cgroup(/[^/]+\.slice)*/_?([^/]+\.(slice|service|scope))$,\2,p')
    [ -d /run/systemd/system ] || owner=''
    grep -qsw cpuset /sys/fs/cgroup/cgroup.controllers || return 0
    drop_in=$(drop_in_of "$owner")
    if [ -d "$1" ]; then
        value=$(cat "$1/cpuset.cpus" 2>/dev/null)
    elif [ -z "$owner" ] || ! systemctl cat -- "$owner" >/dev/null 2>&1; then
        return 0
    elif [ -n "$drop_in" ]; then
        value=$(sed -n 's/^AllowedCPUs=//; T; y/ /,/; p' "$drop_in" | tail -n 1)
    fi
    case $value in '' | "$possible" | "$online") value=any ;; esac
    detail=drop-in
    [ -n "$drop_in" ] || detail=no-drop-in
}

drop_in_of() {
    find /run/systemd/system.control /run/systemd/transient -name 50-AllowedCPUs.conf 2>/dev/null | grep -F "/$1.d/"
}

# The kernel will not empty a cpuset that is in use. It is widened, and made anew where that costs nothing.
set_cgroup_cpus() {
    write_cgroup_cpus "$1" "$(echo "$2" | sed "s/any/$possible/")" || return
    [ $# = 3 ] || return 0
    [ "$2" != any ] || write_cgroup_cpus "$1" '' 2>/dev/null
    if [ "$3" = no-drop-in ] && drop_in=$(drop_in_of "$owner"); then
        rm -- "$drop_in" || return
        rmdir --ignore-fail-on-non-empty -- "${drop_in%/*}"
        [ "$owner" != "${owner%.scope}" ] || ask_systemd daemon-reload || return
    fi
    [ "$2" = any ] || return 0
    for path in $(awk '$1 == "cgroup_cpus" && !seen[$2]++ { print $2 }' "$journal"); do
        if grep -qsx "$possible" "$path/cpuset.cpus" && limits_nothing "${path%/*}"; then
            renew_cpusets "${path%/*}" || continue
        fi
    done
}

write_cgroup_cpus() {
    if [ -n "$owner" ]; then
        ask_systemd set-property --runtime -- "$owner" "AllowedCPUs=$2"
        return
    fi
    for parent in $(parents_of "$1"); do
        env echo +cpuset >"$parent/cgroup.subtree_control" || return
    done
    env echo "$2" >"$1/cpuset.cpus"
}

# systemd turns off each controller that no unit asks for, whoever else has limits that need it.
ask_systemd() {
    controllers=$(sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.subtree_control)
    limits=$(cd /sys/fs/cgroup && grep -Hs -- . */cpuset.cpus */cpuset.mems */cpu.max */cpu.weight \
        */io.max */io.weight | grep -vE '^[^/]*\.(slice|scope|service|mount|socket|swap)/')
    # It answers first and sees to the other cgroups after, but before it answers again.
    systemctl "$@" && systemctl show --property=Version >/dev/null || return
    [ -n "$limits" ] || return 0
    env echo "$controllers" >/sys/fs/cgroup/cgroup.subtree_control || return
    printf '%s\n' "$limits" | while IFS=: read -r file line; do
        grep -qsxF -e "$line" "/sys/fs/cgroup/$file" || env echo "$line" >"/sys/fs/cgroup/$file"
    done
}

# gives_cpusets CGROUP on|off: whether its children have cpusets. It stays on while one of them needs that.
gives_cpusets() {
    if [ "$2" = on ]; then
        keeping_masks "$1" sysfs "$1/cgroup.subtree_control" +cpuset
    elif limits_nothing "$1"; then
        keeping_masks "$1" sysfs "$1/cgroup.subtree_control" -cpuset 2>/dev/null || true
    fi
}

read_gives_cpusets() {
    label="cpusets below $1" possible=$(cat /sys/devices/system/cpu/possible)
    [ -d "$1" ] || return 0
    value=on is_inexact=yes
    grep -qw cpuset "$1/cgroup.subtree_control" || value=off
}

# limits_nothing CGROUP: no cpuset below it is narrowed, a partition, or delegated to a user.
limits_nothing() {
    ! find "$1" -mindepth 2 \( -name cpuset.cpus -o -name cpuset.cpus.partition \) \
        \( ! -uid 0 -print -o -exec grep -Hvx -e '' -e member -e "$possible" {} + \) | grep -q . &&
        ! find "$1" -mindepth 2 -name cpuset.mems -exec cat {} + | grep -q .
}

renew_cpusets() {
    giving=$(find "$1" -name cgroup.subtree_control -exec grep -lw cpuset {} + | awk '{ print length, $0 }' | sort -n)
    printf '%s\n' "$giving" | tac | while read -r _ file; do env echo -cpuset >"$file"; done
    printf '%s\n' "$giving" | while read -r _ file; do env echo +cpuset >"$file"; done
}

parents_of() {
    [ "$1" != /sys/fs/cgroup ] || return 0
    parents_of "${1%/*}"
    printf '%s\n' "${1%/*}"
}

# keeping_masks CGROUP COMMAND... Before Linux 6.2, a change of cpuset gives each thread all of it.
keeping_masks() {
    local masks outcome
    masks=$(own_masks "$1")
    shift
    "$@"
    outcome=$?
    echo "$masks" | grep . | while read -r tid mask; do
        look thread "$tid"
        [ "$value" != "$usable" ] || taskset -cp "$mask" "$tid" >/dev/null 2>&1
    done
    return "$outcome"
}

# own_masks CGROUP lists the threads there that have fewer CPUs than their cpuset, each with its mask.
own_masks() {
    [ "$1" != /sys/fs/cgroup ] || set -- "$1"/*/
    for tid in $(threads_in '.*' "$@"); do
        look thread "$tid"
        [ -z "$value" ] || [ "$value" = "$usable" ] || echo "$tid $value"
    done
}
