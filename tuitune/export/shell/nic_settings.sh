# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# set_channels NIC WORD COUNT...
set_channels() {
    for_each_nic set_port_channels "$@"
}

# set_ring NIC rx|tx SIZE
set_ring() {
    for_each_nic set_port_ring "$@"
}

# set_coalesce NIC WORD VALUE
set_coalesce() {
    for_each_nic set_port_coalesce "$@"
}

# set_rps NIC CPUS: every receive queue gets all of them.
set_rps() {
    for_each_nic set_port_steering "$1" rps "$2"
}

# set_xps NIC CPUS: they are dealt out among the transmit queues.
set_xps() {
    for_each_nic set_port_steering "$1" xps "$2"
}

# for_each_nic FUNCTION NAME ARGUMENT...: one port at a time. An interface without ports stands for itself.
for_each_nic() {
    nic_function=$1
    find_nic "$2" || return 0
    shift 2
    for_each_port "$nic" "$nic_function" "$@"
    [ -n "$ports" ] || "$nic_function" "$nic" "$@"
}

find_nic() {
    decode_word "$1"
    nic=$word
    [ -e "/sys/class/net/$nic" ] || ! is_absent "there is no interface $1"
}

set_port_channels() {
    channels_of=$1
    channels_knob get "$1" || fail_with "$1 channels: not supported by this driver"
    counts=" $value "
    while shift && [ $# -gt 1 ]; do
        case $counts in *" $1 "*) ;; *) fail_with "$channels_of $1 channels: not supported by this driver" ;; esac
        check_limit "$channels_of $1 channels" "$1" "$2"
        rest=${counts#* "$1" }
        counts="${counts%% "$1" *} $1 $2 ${rest#* }"
        shift
    done
    counts=${counts# }
    change_port "$channels_of" channels_knob "$channels_of" "${counts% }" "$channels_of channels"
}

set_port_ring() {
    ring_knob get "$1 $2" || fail_with "$1 $2-ring: not supported by this driver"
    check_limit "$1 $2-ring" "$2" "$3"
    change_port "$1" ring_knob "$1 $2" "$3" "$1 $2-ring"
}

# After read_ethtool. An earlier change may move the limit, so then only the real pass can tell.
check_limit() {
    limit=${limits#* "$2" } && limit=${limit%% *}
    [ "$writing:$reshaping" = :yes ] || [ "$3" -le "${limit:-$3}" ] || fail_with "$1: this driver takes at most $limit"
}

set_port_coalesce() {
    coalesce_knob get "$1 $2" || fail_with "$1 $2: not supported by this driver"
    # mlx5 resets its timers when the mode is switched.
    if [ "$value" != "$3" ] && [ "$2" != "${2#adaptive-}" ]; then
        for timer in "${2#*-}-usecs" "${2#*-}-frames"; do keep_knob coalesce_knob "$1 $timer" "$1 $timer"; done
    fi
    change_knob coalesce_knob "$1 $2" "$3" "$1 $2"
}

# The id is NIC WORD.
coalesce_knob() {
    case $1 in
    get) read_ethtool_word "${2% *}" -c "${2#* }" ;;
    *) ethtool -C "${2% *}" "${2#* }" "$3" ;;
    esac
}

ring_knob() {
    case $1 in
    get) read_ethtool_word "${2% *}" -g "${2#* }" ;;
    *) resetting_link "$1" "${2% *}" ethtool -G "${2% *}" "${2#* }" "$3" ;;
    esac
}

# All counts are one value: a driver may refuse every state between two valid ones.
# shellcheck disable=SC2086 # ethtool's own words
channels_knob() {
    case $1 in
    get) read_ethtool "$2" -l && value=${current# } && value=${value% } && [ -n "$value" ] ;;
    *) resetting_link "$1" "$2" ethtool -L "$2" $3 ;;
    esac
}

read_ethtool_word() {
    read_ethtool "$1" "$2" && value=${current#* "$3" } && value=${value%% *} && [ -n "$value" ]
}

# Sets $current and $limits to " WORD VALUE WORD VALUE ", without what the driver lacks.
read_ethtool() {
    need_program ethtool
    report=$(ethtool "$2" "$1" 2>/dev/null) || return 1
    current=' ' limits=' '
    while read -r field second third _ fifth _; do
        case $field$second in
        Currenthardware) limits=$current current=' ' ;;
        AdaptiveRX:)
            [ "$third" = n/a ] || current="${current}adaptive-rx $third "
            [ "$fifth" = n/a ] || current="${current}adaptive-tx $fifth "
            ;;
        RX:[0-9]*) current="${current}rx $second " ;;
        TX:[0-9]*) current="${current}tx $second " ;;
        Combined:[0-9]*) current="${current}combined $second " ;;
        ?x-usecs:[0-9]* | ?x-frames:[0-9]*) current="$current${field%:} $second " ;;
        esac
    done <<END
$report
END
}

# set_mtu NAME BYTES. A bond's ports go first, one at a time.
set_mtu() {
    find_nic "$1" || return 0
    keep_upper_mtus "$nic" "$2"
    if [ -e "/sys/class/net/$nic/bonding" ]; then
        for_each_port "$nic" set_one_mtu "$2"
    fi
    set_one_mtu "$nic" "$2"
}

set_one_mtu() {
    # Restoring a bond's MTU gives it to every port, also to one that had another.
    if would_change mtu_knob "$1" "$2"; then
        for lower in "/sys/class/net/$1"/lower_*/bonding_slave; do
            lower=${lower%/*} && keep_knob mtu_knob "${lower##*/lower_}" "${lower##*/lower_} mtu"
        done
    fi
    change_port "$1" mtu_knob "$1" "$2" "$1 mtu"
}

# The kernel shrinks the VLANs above an interface with it. A bridge follows its ports both ways by itself.
keep_upper_mtus() {
    for upper in "/sys/class/net/$1"/upper_*; do
        set -- "$1" "$2" "${upper##*/upper_}"
        mtu_knob get "$3" && [ "$value" -gt "$2" ] && [ ! -e "$upper/bonding" ] || continue
        keep_upper_mtus "$3" "$2"
        [ -e "/sys/class/net/$3/bridge" ] || keep_knob mtu_knob "$3" "$3 mtu"
    done
}

mtu_knob() {
    [ "$1" != get ] || { file_knob get "/sys/class/net/$2/mtu"; return; }
    read_line "/sys/class/net/$2/bonding/slaves"
    set -f
    for member in $line "$2"; do
        line_is "/sys/class/net/$member/mtu" "$3" || resetting_link "$1" "$member" ip link set dev "$member" mtu "$3" || return
    done
}

# set_port_steering PORT rps|xps CPUS
set_port_steering() {
    [ -z "$3" ] || check_cpus "$3"
    [ "$2" = rps ] && steering=/sys/class/net/$1/queues/rx- || steering=/sys/class/net/$1/queues/tx-
    numbers_in "$steering"
    hands=$(echo "$numbers" | wc -l)
    expand_cpus "$3"
    deck=$each_cpu
    [ "$(echo "$deck" | wc -w)" -ge "$hands" ] || hands=$(echo "$deck" | wc -w)
    for number in $numbers; do
        mask_knob get "$steering$number/$2_cpus" || [ "$writing:$reshaping" = :yes ] ||
            fail_with "$1 $2: not offered by this interface"
        hand='' turn=0
        for cpu in $deck; do
            [ "$2" = xps ] && [ $((turn % hands)) != $((number % hands)) ] || hand=${hand:+$hand,}$cpu
            turn=$((turn + 1))
        done
        mask_of "$hand"
        change_knob mask_knob "$steering$number/$2_cpus" "$mask" "$1 queue $number $2"
    done
}

# change_port PORT KNOB ID VALUE LABEL, for a change that restarts the driver. That may wipe its pins and steering.
change_port() {
    would_change "$2" "$3" "$4" || return 0
    reshaping=yes
    keep_port "$1"
    change_knob "$2" "$3" "$4" "$5"
    put_back_pins
}

keep_port() {
    wiped=''
    [ -n "$writing" ] && is_port "$1" || return 0
    find_port_irqs "$1"
    for number in $port_irqs; do
        read_irq "$number" && irq_knob get "$irq_id" || continue
        wiped=$wiped$value$tab$irq_id$newline
        plain_word "$irq_name"
        keep_knob irq_knob "$irq_id" "$word"
    done
    for steering in "/sys/class/net/$1"/queues/*/?ps_cpus; do
        keep_knob mask_knob "$steering" "$1 ${steering##*/queues/}"
    done
}

# IRQs that come back under their old names get their old masks.
put_back_pins() {
    irqs_scanned=''
    while IFS=$tab read -r old id; do
        [ -z "$id" ] || ! would_change irq_knob "$id" "${old%@*}" || irq_knob undo "$id" "$old" 2>/dev/null
    done <<END
$wiped
END
}

# resetting_link put|undo NIC COMMAND... waits for a link that was up, so that no bond loses two ports at once.
# A link that stays down fails an apply. It never stops a revert.
resetting_link() {
    verb=$1 link=/sys/class/net/$2
    shift 2
    link_is_up || { "$@"; return; }
    has_partner && had_partner=yes || had_partner=''
    "$@" || return
    # Drivers report a lost link a moment after the call that reset it.
    sleep 0.5
    wait_until 30 link_is_up || [ "$verb" = undo ] || ! echo 'its link did not return within 30 s' || return
    [ -z "$had_partner" ] || wait_until 10 has_partner || true
}

# An LACP port carries traffic only once it is collecting and distributing again.
has_partner() {
    read_line "$link/bonding_slave/ad_actor_oper_port_state" && [ "$line" != N/A ] && [ $((line & 0x30)) = 48 ]
}

link_is_up() {
    line_is "$link/carrier" 1 && { ! read_line "$link/bonding_slave/mii_status" || [ "$line" = up ]; }
}
