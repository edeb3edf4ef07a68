# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2154,SC2254 # As in the exported script.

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
        protocol = shown["proto"] ? ",proto," shown["proto"] : ""
        if (field == "vlan") printf "%s,qos,%s%s@", shown["vlan"], shown["qos"], protocol
        print shown[field]
    }')
    [ -n "$value" ] || [ "$expected" = '*' ]
}

# set_vfs PORT COUNT. The kernel goes from one count to another only through zero, which destroys every VF.
set_vfs() {
    would_change vf_count "$1" "$2" || return 0
    for function in "/sys/class/net/$1"/device/virtfn*; do [ ! -e "$function" ] || refuse_used_vf "$function"; done
    keep_queues "$1"
    keep_rss_table "$1"
    # Intel's drivers share the queues out again between the port and its VFs.
    keep with_link "$1" run ethtool -L "$1" combined
    for function in "/sys/class/net/$1"/device/virtfn*; do
        keep vf_address "$1" "${function##*virtfn}"
        keep vf_driver "$1" "${function##*virtfn}"
        for field in vlan mac spoofchk trust state min_tx_rate max_tx_rate; do
            keep ip link set dev "$1" vf "${function##*virtfn}" "$field"
        done
    done
    kept=''
    requeue "$1" vf_count "$1" "$2"
}

vf_count() {
    for function in "/sys/class/net/$1"/device/virtfn*; do is_free "$function" || return; done
    env echo 0 >"/sys/class/net/$1/device/sriov_numvfs" || return
    [ "$2" != 0 ] || return 0
    wait_until 30 lag_is_ready "$1" || [ -n "$expected" ] || ! warn "the LAG of $1 was not active in 30 s" || return
    env echo "$2" >"/sys/class/net/$1/device/sriov_numvfs" && read_vf_count "$1" && [ "$value" = "$2" ]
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
is_free() {
    readlink "$1/driver" | grep -q vfio || return 0
    ! is_open "$1" /proc/[0-9]*/fd || ! warn "a running VM is using VF ${1##*virtfn}; stop it first"
}

# A VF's interface ends with it, and a revert gives it back only as new. That does not matter for this script's own VFs.
refuse_used_vf() {
    is_free "$1" || exit
    [ -e "$1/net" ] && ! grep -qs "vf_count $(echo "$1" | cut -d / -f 5)	" "$folder/$name".* || return 0
    set -- "$1" "$(ls "$1/net")"
    [ -n "$2" ] || fail "the interface of VF ${1##*virtfn} is in another namespace, and a revert could not restore it"
    [ $(($(cat "$1/net/$2/flags") & 1)) = 0 ] && grep -qx 1500 "$1/net/$2/mtu" &&
        [ -z "$(ip -oneline address show dev "$2")$(find "$1/net/$2" -name 'upper_*')" ] ||
        fail "$2 is up or has been set up, and a revert could not restore that; clear it first"
}

# set_vf_driver PORT N vfio-pci|default
set_vf_driver() {
    would_change vf_driver "$@" || return 0
    refuse_used_vf "/sys/class/net/$1/device/virtfn$2"
    is_reshaped=$dry_run
    # A driver gives a VF without an address a random one.
    keep ip link set dev "$1" vf "$2" mac
    keep vf_address "$1" "$2"
    kept=''
    [ "$3" != vfio-pci ] || step vfio_module loaded
    step vf_driver "$@"
}

# vf_driver PORT N vfio-pci|default. Its detail is DRIVER:OVERRIDE.
vf_driver() {
    function=/sys/class/net/$1/device/virtfn$2 label="$1 VF $2 driver" value=''
    address=$(basename "$(readlink "$function")") && [ -e "$function" ] || return 0
    if [ -n "$3" ]; then
        is_free "$function" || return
        [ ! -e "$function/driver" ] || env echo "$address" >"$function/driver/unbind" || return
        case $3 in
        :*@*) echo "$3" | sed 's/^://; s/@.*//' >"$function/driver_override" ;;
        *@*) echo "$3" | sed 's/^[^:]*://; s/@.*//' >"$function/driver_override" &&
            env echo "$address" >"/sys/bus/pci/drivers/${3%%:*}/bind" ;;
        *) env echo "${3#default}" >"$function/driver_override" && env echo "$address" >/sys/bus/pci/drivers_probe ;;
        esac || return
    fi
    bound=$(basename "$(readlink "$function/driver")")
    case $bound in '') value=unbound ;; vfio-pci) value=vfio-pci ;; *) value=default ;; esac
    value=$bound:$(sed 's/(null)//' "$function/driver_override")@$value
    [ "$3" != vfio-pci ] || [ "$bound" = vfio-pci ]
}

# vf_address PORT N MAC, that of the VF's own interface.
vf_address() {
    interface=$(ls "/sys/class/net/$1/device/virtfn$2/net" 2>/dev/null) value=''
    [ -n "$interface" ] || return 0
    [ -z "$3" ] || ip link set dev "$interface" address "$3" || return
    value=$(cat "/sys/class/net/$1/device/virtfn$2/net/"*/address)
}

# vfio_module loaded|absent. It stays where another device has been given to it since.
vfio_module() {
    case $1 in
    loaded) modprobe vfio-pci || return ;;
    absent) ls -d /sys/bus/pci/drivers/vfio-pci/*:* >/dev/null 2>&1 || modprobe -r vfio-pci || return ;;
    esac
    label=vfio-pci
    [ -e /sys/bus/pci/drivers/vfio-pci ] && value=loaded || value=absent
}
