# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# set_vfs NIC COUNT
set_vfs() {
    for_each_nic set_port_vfs "$@"
}

# The kernel goes from one count to another only through zero, which destroys every VF with its settings.
set_port_vfs() {
    need_program ethtool && need_program ip
    read_line "/sys/class/net/$1/device/sriov_totalvfs" || fail_with "$1 vfs: not supported by this driver"
    [ "$2" -le "$line" ] || fail_with "$1 vfs: this card has at most $line"
    would_change vf_count_knob "$1" "$2" || return 0
    refusal=$(is_free "/sys/class/net/$1"/device/virtfn*) || fail_with "$1 vfs: $refusal"
    reshaping=yes
    keep_port "$1"
    # Intel's drivers share the queues out again between the port and its VFs.
    keep_knob channels_knob "$1" "$1 channels"
    numbers_in "/sys/class/net/$1/device/virtfn"
    for number in $numbers; do
        keep_knob vf_driver_knob "$1 $number" "$1 VF $number driver"
        for setting in vlan mac spoofchk trust state min_tx_rate max_tx_rate; do
            keep_knob vf_link_knob "$1 $number $setting" "$1 VF $number $setting"
        done
    done
    change_knob vf_count_knob "$1" "$2" "$1 vfs"
    put_back_pins
}

vf_count_knob() {
    pf=/sys/class/net/$2
    [ "$1" != get ] || { file_knob get "$pf/device/sriov_numvfs"; return; }
    is_free "$pf"/device/virtfn* && resetting_link "$1" "$2" recreate_vfs "$3"
}

recreate_vfs() {
    write_file "$pf/device/sriov_numvfs" 0 || return
    [ "$1" != 0 ] || return 0
    wait_until 30 lag_is_ready || [ "$verb" = undo ] || ! echo 'its LAG was not active within 30 s' || return
    write_file "$pf/device/sriov_numvfs" "$1" || return
    line_is "$pf/device/sriov_numvfs" "$1" || ! echo "the driver made $line"
}

# On bonded switchdev ports, VFs that are made before the LAG is active can keep it from forming.
lag_is_ready() {
    address=$(readlink -f "$pf/device") && address=${address##*/}
    [ -e "$pf/bonding_slave" ] && read_line "/sys/kernel/debug/mlx5/$address/lag/state" || return 0
    [ "$line" = active ] || case $(devlink dev eswitch show "pci/$address") in *'mode switchdev'*) return 1 ;; esac
}

# Unbinding a device that a VM holds would block, and ask the guest to give it up.
is_free() {
    for function; do
        case $(readlink "$function/driver") in *vfio*) ;; *) continue ;; esac
        for process in /proc/[0-9]*; do
            ! holds_function "$process" "$function" || {
                echo "process ${process##*/} is using VF ${function##*virtfn}; stop it first"
                return 1
            }
        done
    done
}

# set_vf_vlan PF VF VLAN
set_vf_vlan() {
    find_vf "$1" "$2" || return 0
    vf_link_knob get "$nic $2 vlan" || fail_with "$1 VF $2 vlan: not supported by this driver"
    change_knob vf_link_knob "$nic $2 vlan" "$3" "$1 VF $2 vlan"
}

# set_vf_driver PF VF vfio-pci|default
set_vf_driver() {
    find_vf "$1" "$2" && would_change vf_driver_knob "$nic $2" "$3" || return 0
    refusal=$(is_free "/sys/class/net/$nic/device/virtfn$2") || fail_with "$1 VF $2 driver: $refusal"
    reshaping=yes
    # A driver gives a VF without an address a random one.
    keep_knob vf_link_knob "$nic $2 mac" "$1 VF $2 mac"
    change_knob vf_driver_knob "$nic $2" "$3" "$1 VF $2 driver"
    irqs_scanned=''
}

find_vf() {
    find_nic "$1" && { [ -e "/sys/class/net/$nic/device/virtfn$2" ] || ! is_absent "$1 has no VF $2"; }
}

# The id is PF VF WORD, in the words of `ip link set`.
vf_link_knob() {
    read -r pf vf ip_word <<END
$2
END
    case $1:${3:-} in
    get:) read_vf_link ;;
    *@*) ip link set dev "$pf" vf "$vf" vlan "${3%@*}" qos "${3#*@}" ;;
    *) ip link set dev "$pf" vf "$vf" "$ip_word" "$3" ;;
    esac
}

read_vf_link() {
    need_program ip
    report=$(ip link show dev "$pf" 2>/dev/null)
    case $report in *" vf $vf "*) report=${report#*" vf $vf "} && report=" ${report%%"$newline"*}," ;; *) return 1 ;; esac
    case $ip_word in
    mac) vf_field link/ether ;;
    spoofchk) vf_field 'spoof checking' ;;
    state) vf_field link-state ;;
    trust) vf_field trust ;;
    vlan) vf_field qos 0 && qos=$value && vf_field vlan 0 && value=$value@$qos ;;
    *) vf_field "$ip_word" 0 && value=${value%Mbps} ;;
    esac
}

# vf_field WORDS [DEFAULT]
vf_field() {
    case $report in *" $1 "*) value=${report#*" $1 "} && value=${value%%[ ,]*} ;; *) value=${2:-} ;; esac
    [ -n "$value" ]
}

# The value is vfio-pci, default or unbound, then @DRIVER:OVERRIDE.
vf_driver_knob() {
    function=/sys/class/net/${2% *}/device/virtfn${2#* }
    address=$(readlink "$function") && address=${address##*/} || return 1
    bound=$(readlink "$function/driver")
    read_line "$function/driver_override"
    case ${bound##*/} in '') value=unbound ;; vfio-pci) value=vfio-pci ;; *) value=default ;; esac
    value=$value@${bound##*/}:${line#(null)}
    case $1 in
    put)
        release_vf "${3#default}" && write_file /sys/bus/pci/drivers_probe "$address" && vf_driver_knob get "$2" &&
            case $3:$value in vfio-pci:vfio-pci@* | default:[du]*) ;; *) ! echo "it is ${value%@*}" ;; esac
        ;;
    undo)
        set -- "${3#*@}"
        release_vf "${1#*:}" && { [ -z "${1%:*}" ] || write_file "/sys/bus/pci/drivers/${1%:*}/bind" "$address"; }
        ;;
    esac
}

release_vf() {
    is_free "$function" || return
    [ "$1" != vfio-pci ] || [ -e /sys/bus/pci/drivers/vfio-pci ] || modprobe vfio-pci || return
    [ -z "$bound" ] || write_file "$function/driver/unbind" "$address" || return
    write_file "$function/driver_override" "$1"
}
