# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# lacks_vf PORT N
lacks_vf() {
    lacks_port "$1" && return
    [ ! -e "/sys/class/net/$1/device/virtfn$2" ] || return 1
    [ -z "$is_reshaped" ] || return 0 #if is_reshaped
    $if_absent "$1 has no VF $2"
}

# read_vf PORT N FIELD, in the words of `ip link set`. A VLAN's detail is what goes with it.
read_vf() {
    value=$(ip link show dev "$1" | awk -v vf="$2" -v field="$3" '$1 == "vf" && $2 == vf {
        gsub(/,|Mbps/, "")
        sub(/vlan protocol/, "proto")
        sub(/link\/ether/, "mac")
        sub(/spoof checking/, "spoofchk")
        sub(/link-state/, "state")
        shown["vlan"] = shown["qos"] = shown["min_tx_rate"] = shown["max_tx_rate"] = 0
        for (word = 3; word < NF; word++) shown[$word] = $(word + 1)
        printf "%s", shown[field]
        if (field == "vlan") print " qos", shown["qos"] (shown["proto"] ? " proto " shown["proto"] : "")
    }')
    case $value in *' '*) detail=${value#* } value=${value%% *} ;; esac
    [ -n "$value$may_be_gone" ]
}

# set_vfs PORT COUNT. The kernel goes from one count to another only through zero, which destroys every VF.
set_vfs() {
    would_change vf_count "$1" "$2" || return 0
    indexes=$(ls "/sys/class/net/$1/device" | sed -n 's/^virtfn//p')
    for index in $indexes; do
        refuse_used_vf "/sys/class/net/$1/device/virtfn$index"
    done
    keep_queues "$1"
    keep_rss_table "$1"
    # Intel's drivers share the queues out again between the port and its VFs.
    keep with_link "$1" ethtool -L "$1" combined
    for index in $indexes; do
        keep_vf_interface "$1" "$index"
        keep vf_driver "$1" "$index"
        for field in vlan mac spoofchk trust state min_tx_rate max_tx_rate; do
            keep ip link set dev "$1" vf "$index" "$field"
        done
    done
    carried=''
    requeue "$1" vf_count "$1" "$2"
}

vf_count() {
    for function in "/sys/class/net/$1"/device/virtfn*; do
        refuse_held_vf "$function"
    done
    env echo 0 >"/sys/class/net/$1/device/sriov_numvfs" || return
    [ "$2" != 0 ] || return 0
    wait_until 30 lag_is_ready "$1" || [ -n "$is_undoing" ] || fail "the LAG of $1 was not active in 30 s"
    env echo "$2" >"/sys/class/net/$1/device/sriov_numvfs" && grep -qx "$2" "/sys/class/net/$1/device/sriov_numvfs"
}

read_vf_count() { value=$(cat "/sys/class/net/$1/device/sriov_numvfs"); }

# On bonded switchdev ports, VFs that are made before the LAG is active can keep it from forming.
lag_is_ready() {
    address=$(basename "$(readlink "/sys/class/net/$1/device")")
    [ -e "/sys/class/net/$1/bonding_slave" ] || return 0
    grep -qsvx active "/sys/kernel/debug/mlx5/$address/lag/state" || return 0
    ! devlink dev eswitch show "pci/$address" | grep -q 'mode switchdev'
}

# Unbinding a device that a VM holds would block, and ask the guest to give it up.
refuse_held_vf() {
    if readlink "$1/driver" | grep -q vfio && is_open "$1" /proc/[0-9]*/fd; then
        fail "a running VM is using VF ${1##*virtfn}; stop it first"
    fi
}

# A VF's interface ends with it, and takes its addresses and routes along. That does not matter for this script's VFs.
refuse_used_vf() {
    refuse_held_vf "$1"
    [ -e "$1/net" ] || return 0
    grep -qs "vf_count $(echo "$1" | cut -d / -f 5)[[:blank:]]" "$folder/$name".* && return
    interface=$(ls "$1/net")
    [ -n "$interface" ] || fail "the interface of VF ${1##*virtfn} is in another namespace, out of a revert's reach"
    uses=$(
        ip -oneline link show up dev "$interface"
        ip -oneline address show dev "$interface"
        ip -oneline link show dev "$interface" | grep -E ' (xdp|master)'
        tc qdisc show dev "$interface" | grep -v '^qdisc [^ ]* 0: '
        ethtool --show-ntuple "$interface" 2>/dev/null | grep '^Filter'
        find "$1/net/$interface" -name 'upper_*'
    )
    [ -z "$uses" ] || fail "$interface is up or has been set up, and a revert could not restore that; clear it first"
}

# keep_vf_interface PORT N keeps what can be set on an idle interface. A revert gives it its name back first.
keep_vf_interface() {
    interface=$(ls "/sys/class/net/$1/device/virtfn$2/net" 2>/dev/null)
    [ -n "$interface" ] && [ -z "$dry_run" ] || return 0
    for file in $(own_sysctls "$interface") "/sys/class/net/$interface/tx_queue_len"; do
        keep sysfs "$file"
    done
    for feature in $(ethtool -k "$interface" | awk '/: (on|off)$/ { print substr($1, 1, length($1) - 1) }' | tac); do
        keep ethtool -K "$interface" "$feature"
    done
    for field in rx-usecs tx-usecs rx-frames tx-frames adaptive-rx adaptive-tx; do
        keep ethtool -C "$interface" "$field"
    done
    keep ethtool -G "$interface" rx
    keep ethtool -G "$interface" tx
    keep ethtool -L "$interface" combined
    keep ip link set dev "$interface" mtu
    keep vf_interface "$1" "$2"
}

# own_sysctls NAME lists those of an interface that a new one would not have.
own_sysctls() {
    for folder_of_all in /proc/sys/net/ipv[46]/conf /proc/sys/net/ipv[46]/neigh; do
        grep -rs '' "$folder_of_all/default" "$folder_of_all/$1" | awk -F : -v OFS=: '
            { path = $1; sub(/.*\//, "", $1) }
            path ~ /\/default\/[^\/]*$/ { usual[$0]; next }
            !($0 in usual) { print path }'
    done
}

# vf_interface PORT N MAC NAME. udev may still be naming a new one.
vf_interface() {
    udevadm settle --timeout 5 2>/dev/null
    interface=$(ls "/sys/class/net/$1/device/virtfn$2/net")
    ip link set dev "$interface" address "$3" || return
    [ "$interface" = "$4" ] || ip link set dev "$interface" name "$4"
}

read_vf_interface() {
    detail=$(ls "/sys/class/net/$1/device/virtfn$2/net" 2>/dev/null)
    [ -z "$detail" ] || value=$(cat "/sys/class/net/$detail/address")
}

# set_vf_driver PORT N vfio-pci|default
set_vf_driver() {
    would_change vf_driver "$@" || return 0
    refuse_used_vf "/sys/class/net/$1/device/virtfn$2"
    is_reshaped=$dry_run
    # A driver gives a VF without an address a random one.
    keep ip link set dev "$1" vf "$2" mac
    keep_vf_interface "$1" "$2"
    [ "$3" != vfio-pci ] || step vfio_module loaded
    step vf_driver "$@"
}

# vf_driver PORT N vfio-pci|default|unbound [DRIVER OVERRIDE]
vf_driver() {
    local function="/sys/class/net/$1/device/virtfn$2" address
    address=$(basename "$(readlink "$function")")
    refuse_held_vf "$function"
    [ ! -e "$function/driver" ] || env echo "$address" >"$function/driver/unbind" || return
    if [ $# = 3 ]; then
        env echo "${3#default}" >"$function/driver_override" || return
        env echo "$address" >/sys/bus/pci/drivers_probe || return
        [ "$3" != vfio-pci ] || [ -e "$function/driver" ]
    else
        env echo "${5#"(null)"}" >"$function/driver_override" || return
        [ "$3" = unbound ] || env echo "$address" >"/sys/bus/pci/drivers/$4/bind"
    fi
}

read_vf_driver() {
    local function="/sys/class/net/$1/device/virtfn$2" bound
    label="$1 VF $2 driver"
    [ -e "$function" ] || return 0
    bound=$(basename "$(readlink "$function/driver")")
    case $bound in
    '') value=unbound ;;
    vfio-pci) value=vfio-pci ;;
    *) value=default ;;
    esac
    detail="${bound:-none} $(cat "$function/driver_override")"
}

# vfio_module loaded|absent. It stays where another device has been given to it since.
vfio_module() {
    if [ "$1" = loaded ]; then
        modprobe vfio-pci
    else
        ls -d /sys/bus/pci/drivers/vfio-pci/*:* >/dev/null 2>&1 || modprobe -r vfio-pci
    fi
}

read_vfio_module() {
    label=vfio-pci value=absent is_inexact=yes
    [ ! -e /sys/bus/pci/drivers/vfio-pci ] || value=loaded
}
