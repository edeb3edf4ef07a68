# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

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
    for device in $(cat "$journal.ports" 2>/dev/null); do
        case "$1 " in *[\ /]"${device##*/}"[\ /]*) [ ! -e "$device" ] || continue ;; *) continue ;; esac
        warn "${device##*/} is gone or renamed, so $1 stays; give it its name back, or give it up with --force"
        [ -n "$force" ] || status=1
        return 0
    done
    return 1
}

# read_ethtool -C|-G|-K|-L PORT FIELD. The present value follows the limit.
read_ethtool() {
    value=$(ethtool "$(echo "$1" | tr CGKL cgkl)" "$2" | awk -v field="$3:" '
        /^Adaptive/ { shown["adaptive-rx:"] = $3; shown["adaptive-tx:"] = $5 }
        $2 != "n/a" { shown[tolower($1)] = $2 }
        END { print shown[field] }' | grep -vx -e '' -e n/a)
}

# channels PORT RX,TX,COMBINED sets them at once, since a driver may refuse every state between two valid ones.
channels() { ethtool -L "$1" $(echo "$2" | awk -F , '{ print "rx", $1, "tx", $2, "combined", $3 }'); }

read_channels() {
    label="ethtool -L $1 rx,tx,combined"
    value=$(ethtool -l "$1") || return
    value=$(echo "$value" | awk '
        { shown[$1] = $2 }
        END { printf "%d,%d,%d", shown["RX:"], shown["TX:"], shown["Combined:"] }')
}

# ethtool -C would replace what was set with --per-queue.
refuse_per_queue_delays() {
    ethtool --per-queue "$1" --show-coalesce 2>/dev/null | awk '
        /^Adaptive/ { adapts["rx"] = $3; adapts["tx"] = $5; $1 = "adaptive:" }
        /^(adaptive|.x-usecs|.x-frames):/ && adapts[substr($1, 1, 2)] != "on" && !seen[$0]++ && count[$1]++ { exit 1 }
    ' || fail "the queues of $1 differ in their coalescing, which a revert could not restore"
}

# keep_delays PORT rx|tx on|off: a driver may reset them when adaptive coalescing is switched.
keep_delays() {
    would_change ethtool -C "$1" "adaptive-$2" "$3" || return 0
    keep ethtool -C "$1" "$2-usecs"
    keep ethtool -C "$1" "$2-frames"
}

# read_ip link set dev PORT mtu, or link set dev PORT vf N FIELD
read_ip() {
    case $5 in
    vf) read_vf "$4" "$6" "$7" ;; #if lacks_vf set_vfs
    mtu) value=$(cat "/sys/class/net/$4/mtu") ;;
    esac
}

# restart PORT COMMAND... VALUE is a step that restarts the driver. What that wipes is put back where it still fits.
restart() {
    would_change with_link "$@" || return 0
    [ "$2 $3" != 'ethtool -C' ] || refuse_per_queue_delays "$1" #if read_ethtool
    is_reshaped=$dry_run
    keep_queues "$1"
    step with_link "$@"
    printf '%s' "$carried" | while read -r key && IFS='' read -r original; do
        (journal=/dev/null && restore "$key" "$original" '*') </dev/null >/dev/null 2>&1 || continue
    done
    carried=''
}

# carry_over COMMAND... keeps a value, and has it put back right after the restart too.
carry_over() {
    keep "$@"
    [ -z "$value" ] || carried="$carried$command
$value $detail
"
}

keep_queues() {
    for file in $(grep -ls "^[0-9]* (napi/$1-" /proc/[0-9]*/stat); do
        mask=$(grep Cpus_allowed_list /proc/2/status)
        grep -qx "$mask" "${file%stat}status" && [ "$(cut -d ' ' -f 18 "$file")" = 20 ] ||
            fail "the NAPI threads of $1 have pins or priorities, which a revert could not restore"
    done
    device=$(readlink -f "/sys/class/net/$1/device")
    for number in $(ls "${device%/virtio*}/msi_irqs" 2>/dev/null); do
        carry_over irq "$number"
    done
    for file in $(find "/sys/class/net/$1/queues" -type f -perm -200 ! -name limit ! -name stall_max); do
        carry_over sysfs "$file"
    done
}

# with_link PORT COMMAND... VALUE waits for a link that was up, so that no bond loses two ports at once.
with_link() {
    local link="/sys/class/net/$1" was_up='' had_partner=''
    shift
    link_is_up && was_up=yes
    has_partner && had_partner=yes
    "$@" || return
    [ -n "$was_up" ] || return 0
    # Drivers report a lost link a moment after the call that reset it. One that stays down never stops a revert.
    sleep 0.5
    if ! wait_until 30 link_is_up && [ -z "$is_undoing" ]; then
        warn "the link of ${link##*/} did not return in 30 s"
        return 1
    fi
    [ -z "$had_partner" ] || wait_until 10 has_partner || true
}

read_with_link() {
    shift
    label=$*
    "read_$@"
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
    would_change with_link "$@" || return 0
    if grep -qs '[1-9]' "/sys/class/net/$1"/queues/tx-*/traffic_class; then
        fail "the kernel would drop the traffic classes of $1; remove its mqprio or taprio qdisc first"
    fi
    keep_rss_table "$1"
    refuse_per_queue_delays "$1"
    # Only the receive delay is put back at once. Where one IRQ served both ways, the other reads as 0.
    is_adaptive "$1" tx || keep ethtool -C "$1" tx-usecs
    is_adaptive "$1" rx || carry_over ethtool -C "$1" rx-usecs
    restart "$@"
}

is_adaptive() { look ethtool -C "$1" "adaptive-$2" 2>/dev/null && [ "$value" = on ]; }

keep_rss_table() {
    look rss_table "$1"
    case $value in
    default | equal,*) keep rss_table "$1" ;;
    custom) fail "the RSS table of $1 was set by hand, and a revert could not restore it; ethtool -X $1 default" ;;
    esac
}

# rss_table PORT default|equal,N
rss_table() { ethtool -X "$1" $(echo "$2" | tr , ' '); }

# Some drivers hash to fewer queues than they have, and igb fills its table in blocks.
read_rss_table() {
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
    local path upper
    for path in "/sys/class/net/$1"/upper_*; do
        upper=${path##*/upper_}
        [ -e "$path" ] || continue
        [ -e "$path/bonding" ] || [ "$(cat "$path/mtu")" -gt "$2" ] || continue
        lacks_port "$upper" || keep_mtus "$upper" "$2"
        # A bond gives its MTU to every port, and is restored after them. A bridge follows its ports by itself.
        for lower in $(grep -s . "$path/bonding/slaves"); do
            keep sysfs "/sys/class/net/$lower/mtu"
        done
        [ -e "$path/bridge" ] || keep with_link "$upper" ip link set dev "$upper" mtu
    done
    keep_ipv6_mtu "$1" "$2"
    [ "$2" -ge "$(cat "/sys/class/net/$1/mtu")" ] || refuse_foreign_uppers "$1"
}

# keep_ipv6_mtu NAME BYTES
keep_ipv6_mtu() {
    local old own
    old=$(cat "/sys/class/net/$1/mtu")
    own=$(cat "/proc/sys/net/ipv6/conf/$1/mtu" 2>/dev/null) || return 0
    [ "$2" -ge 1280 ] || fail "below 1280 the kernel ends IPv6 on $1, which a revert could not restore"
    [ "$own" = "$old" ] || carry_over sysfs "/proc/sys/net/ipv6/conf/$1/mtu"
    for mtu in $(ip -6 route show table all dev "$1" | sed -nE 's/.* mtu ([0-9]+).*/\1/p' | grep -vx "$old"); do
        if [ "$mtu" -ge "$2" ] || [ "$mtu" = "$own" ]; then
            fail "the kernel would replace the MTU $mtu of an IPv6 route on $1; use \`mtu lock\` there"
        fi
    done
}

refuse_foreign_uppers() {
    namespaces=$(stat -Lc '%i %n' /run/netns/* /proc/[0-9]*/ns/net 2>/dev/null |
        awk -v own="$(stat -Lc %i /proc/self/ns/net)" '$1 != own && !seen[$1]++ { print $2 }')
    for namespace in $namespaces; do
        links=$(nsenter --net="$namespace" ip -oneline -details link 2>/dev/null)
        if echo "$links" | grep "^[^ ]* [^ ]*@if$(cat "/sys/class/net/$1/ifindex"): " | grep -qvw veth; then
            fail "an interface in another namespace is built on $1, and a revert could not restore its MTU"
        fi
    done
}

# set_rps PORT MASK
set_rps() {
    for file in "/sys/class/net/$1"/queues/rx-*/rps_cpus; do
        step cpu_mask "$file" "$2"
    done
}

# set_xps PORT CPU... deals the CPUs out among the transmit queues.
set_xps() {
    local queues="/sys/class/net/$1/queues/tx-" count
    count=$(ls -d "$queues"* | wc -l)
    shift
    for queue in $(seq 0 $((count - 1))); do
        step cpu_mask "$queues$queue/xps_cpus" "$(echo "$@" | share_as_mask "$queue" "$count")"
    done
}

# share_as_mask QUEUE QUEUES
share_as_mask() {
    awk -v queue="$1" -v queues="$2" '{
        hands = NF < queues ? NF : queues
        for (turn = NF ? queue % hands + 1 : 1; turn <= NF; turn += hands)
            digits[top = int($turn / 4)] += substr("1248", $turn % 4 + 1, 1)
        for (place = top + 0; place >= 0; place--)
            printf "%x%s", digits[place], place && place % 8 == 0 ? "," : ""
    }'
}
