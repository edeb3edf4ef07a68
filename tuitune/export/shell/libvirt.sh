# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# For a line of $vm_threads, after read_task.
found_libvirt_thread() {
    case "$guests " in *" $vm_pid "*) ;; *) guests="$guests $vm_pid" ;; esac
    plain_word "$vm_asked"
    eval "threads_of_$vm_pid=\$vm_threads name_of_$vm_pid=\$word"
    case $role in
    vcpu | iothread) found_hop ' ' "t${task##*/}" libvirt_knob "$task $started $role ${detail#iothread}" "$vm_label" '' ;;
    *)
        ! shares_a_cpuset "$task" || unmovable="in a vCPU's or an IOThread's cpuset"
        found_thread "$task" "$vm_label"
        ;;
    esac
}

# libvirt keeps each vCPU, each IOThread and all the rest in cpusets, which only it should move.
# The id is FOLDER STARTED ROLE [NUMBER].
libvirt_knob() {
    read -r task born pin_role pin_number <<END
$2
END
    case $1 in
    get)
        thread_knob get "$task $born" && find_domain || return 1
        read_libvirt_pin
        value=$allowed@$libvirt_pin owner=0
        ;;
    move)
        libvirt_knob get "$2" && ! is_in_place "${value%@*}" "$3" || return 0
        keep_offspring "$task" "${value%@*}" "$3"
        change_knob libvirt_knob "$2" "$3" "$4"
        ;;
    *)
        # shellcheck disable=SC2086 # an option and a number, or nothing
        virsh --connect qemu:///system "${pin_role}pin" --domain "$domain" ${pin_number:+--$pin_role $pin_number} \
            --cpulist "${3#*@}" --live </dev/null >/dev/null || return 1
        [ "$1" = put ] || ! would_change thread_knob "$task $born" "${3%@*}" || thread_knob put "$task" "${3%@*}"
        ;;
    esac
}

# What a vCPU or an IOThread starts stays in its cgroup.
shares_a_cpuset() {
    { while read -r line; do
        case ${line##*/} in vcpu[0-9]* | iothread[0-9]*) return 0 ;; esac
    done <"$1/cgroup"; } 2>/dev/null
    return 1
}

find_domain() {
    for domain in /run/libvirt/qemu/*.pid; do
        read_line "$domain" && [ "/proc/$line" = "${task%/task/*}" ] || continue
        domain=${domain##*/} && domain=${domain%.pid}
        return 0
    done
    return 1
}

# What libvirt itself has, which may be wider than the thread's mask.
read_libvirt_pin() {
    read_cpuset "$task"
    libvirt_pin=${cpuset:-$allowed}
    { while read -r line; do
        case $line in "<${pin_role}pin ${pin_number:+"$pin_role='$pin_number' "}cpuset='"*)
            line=${line#*cpuset=?} && libvirt_pin=${line%%\'*} && break
            ;;
        esac
    done <"/run/libvirt/qemu/$domain.xml"; } 2>/dev/null
}

# The emulator's cpuset also holds the vhost threads, so it must have room for all that is pinned inside it.
widen_libvirt_cpusets() {
    for guest in $guests; do
        inside='' room='' is_due='' guest_name=''
        eval "vm_threads=\$threads_of_$guest guest_name=\$name_of_$guest"
        while read -r role member _; do
            case $role in vcpu | iothread) continue ;; esac
            inside="$inside $member"
            recall_hop "t${member##*/}"
            [ -n "$given" ] && [ -z "$stuck" ] && thread_knob get "$id" || continue
            room=$room$given,
            is_in_place "$value" "$given" || is_due=yes
        done <<END
$vm_threads
END
        [ -z "$is_due" ] || widen_emulator "/proc/$guest/task/$guest"
    done
}

widen_emulator() {
    read_cpuset "$1"
    recall_hop "t${1##*/}"
    if [ -z "$given" ]; then
        filter_cpus "${room%,}" outside "$cpuset"
        [ -n "$cpuset" ] && [ -n "$cpu_list" ] || return 0
        room=$room$cpuset
    fi
    read -r online </sys/devices/system/cpu/online
    filter_cpus "$online" in "${room%,}"
    room=$cpu_list
    for member in $inside; do
        eval "fence_t${member##*/}=$room"
        [ "$member" = "$1" ] || ! read_task "$member" ||
            keep_knob thread_knob "$member $started" "$guest_name thread ${member##*/}"
    done
    to_any=''
    ! read_task "$1" || libvirt_knob move "$1 $started emulator" "$room" "$guest_name emulator cpuset"
}
