# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

# lacks_port NAME. It notes the device of one that is there, so that a revert takes no other for it.
lacks_port() {
    if [ -e "/sys/class/net/$1" ]; then
        device=$(readlink -f "/sys/class/net/$1")
        [ -n "$dry_run" ] || grep -qsxF "$device" "$journal.ports" || printf '%s\n' "$device" >>"$journal.ports"
        return 1
    fi
    [ -z "$is_reshaped" ] || return 0 #if is_reshaped
    $if_absent "there is no interface $1"
}

# is_renamed COMMAND: whether it names an interface that has lost that name.
is_renamed() {
    [ -e "$journal.ports" ] && while read -r device; do
        case "$1 " in *[\ /]"${device##*/}"[\ /]*) [ ! -e "$device" ] || continue ;; *) continue ;; esac
        warn "${device##*/} is gone or renamed, so $1 stays; give it its name back, or give it up with --force"
        [ -n "$force" ] || status=1
        return 0
    done <"$journal.ports"
    return 1
}

# read_ethtool -C|-G|-L PORT FIELD. The present value follows the limit. Without a field, all the channel counts.
read_ethtool() {
    value=$(ethtool "$(echo "$1" | tr CGL cgl)" "$2" | awk -v field="${3:-}" '
        /^Adaptive/ { shown["adaptive-rx:"] = $3; shown["adaptive-tx:"] = $5 }
        $2 != "n/a" { shown[tolower($1)] = $2 }
        END { if (field != "" && shown[field ":"] != "n/a") print shown[field ":"] }
        END { if (field == "") printf "rx,%d,tx,%d,combined,%d", shown["rx:"], shown["tx:"], shown["combined:"] }')
    [ -n "$value" ]
}

# ethtool -C would replace what was set with --per-queue, and a revert could not put that back.
has_one_delay() {
    ethtool --per-queue "$1" --show-coalesce 2>/dev/null | awk '
        /^Adaptive/ { adapts["rx"] = $3; adapts["tx"] = $5; $1 = "adaptive:" }
        /^(adaptive|.x-usecs|.x-frames):/ && adapts[substr($1, 1, 2)] != "on" && !seen[$0]++ && count[$1]++ { exit 1 }
    ' || ! warn "the queues of $1 differ in their coalescing, which a revert could not restore"
}

# keep_delays PORT rx|tx on|off: a driver may reset them when adaptive coalescing is switched.
keep_delays() {
    would_change ethtool -C "$1" "adaptive-$2" "$3" || return 0
    keep ethtool -C "$1" "$2-usecs"
    keep ethtool -C "$1" "$2-frames"
}

# read_ip link set dev PORT mtu, or link set dev PORT vf N FIELD
read_ip() {
    [ "$5" = vf ] || { value=$(cat "/sys/class/net/$4/mtu"); return; }
    read_vf "$4" "$6" "$7" #if lacks_vf set_vfs
}

# restart PORT COMMAND... VALUE is a step that restarts the driver. What that wipes is kept, and put back where it fits.
restart() {
    port=$1
    shift
    would_change with_link "$port" run "$@" || return 0
    is_reshaped=$dry_run
    keep_queues "$port"
    step with_link "$port" run "$@"
    printf '%s\n' "$kept" | while read -r line; do
        [ -z "$line" ] || (journal=/dev/null expected='*' && step $line) >/dev/null 2>&1 || continue
    done
    kept=''
}

keep_queues() {
    for file in $(grep -ls "^[0-9]* (napi/$1-" /proc/[0-9]*/stat); do
        mask=$(grep Cpus_allowed_list /proc/2/status) priority=$(cut -d ' ' -f 18 "$file")
        grep -qx "$mask" "${file%stat}status" && [ "$priority" = 20 ] ||
            fail "the NAPI threads of $1 have pins or priorities, which a revert could not restore"
    done
    device=$(readlink -f "/sys/class/net/$1/device")
    for irq in $(ls "${device%/virtio*}/msi_irqs" 2>/dev/null); do keep irq "$irq"; done
    for file in $(find "/sys/class/net/$1/queues" -type f -perm -200 ! -name limit ! -name stall_max); do
        keep sysfs "$file"
    done
}

# with_link PORT COMMAND... VALUE waits for a link that was up, so that no bond loses two ports at once.
with_link() {
    link=/sys/class/net/$1
    shift
    case $* in *' ') false ;; *) link_is_up ;; esac || { "$@"; return; }
    has_partner && had_partner=yes || had_partner=''
    "$@" || return
    # Drivers report a lost link a moment after the call that reset it. One that stays down never stops a revert.
    sleep 0.5
    wait_until 30 link_is_up || [ -n "$expected" ] || ! warn "the link of ${link##*/} did not return in 30 s" || return
    [ -z "$had_partner" ] || wait_until 10 has_partner || true
}

link_is_up() {
    grep -qsx 1 "$link/carrier" && ! grep -qsvx up "$link/bonding_slave/mii_status"
}

# An LACP port carries traffic only once it is collecting and distributing again.
has_partner() {
    lacp=$(grep -sx '[0-9]*' "$link/bonding_slave/ad_actor_oper_port_state") && [ $((lacp & 0x30)) = 48 ]
}

# requeue PORT COMMAND... VALUE is a restart that changes the number of queues.
requeue() {
    would_change with_link "$1" run $(shift && echo "$@") || return 0
    ! grep -qs '[1-9]' "/sys/class/net/$1"/queues/tx-*/traffic_class ||
        fail "the kernel would drop the traffic classes of $1; remove its mqprio or taprio qdisc first"
    keep_rss_table "$1"
    has_one_delay "$1" || exit
    for way in tx rx; do
        # Only the receive delay is put back at once. Where one IRQ served both ways, the other reads as 0.
        kept=''
        read_ethtool -C "$1" "adaptive-$way" 2>/dev/null && [ "$value" = on ] || keep ethtool -C "$1" "$way-usecs"
    done
    restart "$@"
}

keep_rss_table() {
    rss_table "$1" ''
    case $value in
    default | equal,*) keep rss_table "$1" ;;
    custom) fail "the RSS table of $1 was set by hand, and a revert could not restore it; ethtool -X $1 default" ;;
    esac
}

# rss_table PORT default|equal,N. Some drivers hash to fewer queues than they have, and igb fills it in blocks.
rss_table() {
    [ -z "$2" ] || ethtool -X "$1" $(echo "$2" | tr , ' ') || return
    value=$(ethtool -x "$1" 2>/dev/null | awk '
        / RX ring/ { queues = $(NF - 2) }
        /^ *[0-9]+: / { for (column = 2; column <= NF; column++) table[size++] = $column }
        END {
            for (slot = 0; slot < size; slot++) if (table[slot] >= used) used = table[slot] + 1
            for (slot = 0; slot < size; slot++) {
                not_in_turn += table[slot] != slot % used
                not_in_blocks += table[slot] != int(slot * queues / size)
            }
            if (!size || queues == 1) exit
            if (not_in_turn) print not_in_blocks ? "custom" : "in-blocks"
            else print used == queues ? "default" : "equal," used
        }')
}

# set_mtu NAME BYTES
set_mtu() {
    would_change ip link set dev "$1" mtu "$2" || return 0
    keep_mtus "$1" "$2"
    restart "$1" ip link set dev "$1" mtu "$2"
}

# What the kernel changes along with an MTU: IPv6's own, and that of the interfaces above.
keep_mtus() {
    for upper in "/sys/class/net/$1"/upper_*; do
        set -- "$1" "$2" "${upper##*/upper_}"
        [ -e "$upper/bonding" ] || { [ -e "$upper" ] && [ "$(cat "$upper/mtu")" -gt "$2" ]; } || continue
        lacks_port "$3" || keep_mtus "$3" "$2"
        # A bond gives its MTU to every port, and is restored after them. A bridge follows its ports by itself.
        others=$kept
        for lower in $(grep -s . "/sys/class/net/$3/bonding/slaves"); do keep sysfs "/sys/class/net/$lower/mtu"; done
        [ -e "/sys/class/net/$3/bridge" ] || keep with_link "$3" run ip link set dev "$3" mtu
        kept=$others
    done
    refuse_lost_mtus "$1" "$2" "$(cat "/sys/class/net/$1/mtu")" "$(cat "/proc/sys/net/ipv6/conf/$1/mtu" 2>/dev/null)"
}

# refuse_lost_mtus NAME NEW OLD IPV6_MTU
refuse_lost_mtus() {
    [ "$2" -ge 1280 ] || [ -z "$4" ] || fail "below 1280 the kernel ends IPv6 on $1, which a revert could not restore"
    [ "${4:-$3}" = "$3" ] || keep sysfs "/proc/sys/net/ipv6/conf/$1/mtu"
    for mtu in $(ip -6 route show table all dev "$1" 2>/dev/null | sed -nE 's/.* mtu ([0-9]+).*/\1/p'); do
        [ "$mtu" = "$3" ] || { [ "$mtu" -lt "$2" ] && [ "$mtu" != "$4" ]; } ||
            fail "the kernel would replace the MTU $mtu of an IPv6 route on $1; use \`mtu lock\` there"
    done
    [ "$2" -ge "$3" ] || for namespace in $(stat -Lc '%i %n' /run/netns/* /proc/[0-9]*/ns/net 2>/dev/null |
        awk -v own="$(stat -Lc %i /proc/self/ns/net)" '$1 != own && !seen[$1]++ { print $2 }'); do
        ! nsenter --net="$namespace" ip -oneline -details link 2>/dev/null |
            grep "^[^ ]* [^ ]*@if$(cat "/sys/class/net/$1/ifindex"): " | grep -qvw veth ||
            fail "an interface in another namespace is built on $1, and a revert could not restore its MTU"
    done
}

# set_rps PORT MASK
set_rps() {
    for file in "/sys/class/net/$1"/queues/rx-*/rps_cpus; do step cpu_mask "$file" "$2"; done
}

# set_xps PORT CPU... deals the CPUs out among the transmit queues.
set_xps() {
    queues=/sys/class/net/$1/queues/tx-
    shift
    for file in "$queues"*/xps_cpus; do
        queue=${file#"$queues"}
        step cpu_mask "$file" "$(echo "$@" | awk -v queue="${queue%/*}" -v queues="$(ls -d "$queues"* | wc -l)" '{
            hands = NF < queues ? NF : queues
            for (turn = NF ? queue % hands + 1 : 1; turn <= NF; turn += hands)
                digits[top = int($turn / 4)] += substr("1248", $turn % 4 + 1, 1)
            for (place = top + 0; place >= 0; place--) printf "%x%s", digits[place], place && place % 8 == 0 ? "," : ""
        }')"
    done
}
