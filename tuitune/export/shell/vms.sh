# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# select_vm NAME [ROLE [WHICH]]: vCPUs first, then IOThreads, vhost threads and the rest.
select_vm() {
    look_up_vm "$1" || return 0
    while read -r role task detail; do
        [ "$role" != unknown ] || why_absent=': some of its threads have no name, and its QMP socket could not be asked'
        [ "${2:-$role}" = "$role" ] || continue
        # libvirt's IOThread 1 is "iothread1" to QEMU.
        case ${3:-$detail} in "$detail") ;; "${detail#iothread}") [ "$manager" = libvirt ] || continue ;; *) continue ;; esac
        read_task "$task" || continue
        vm_label="$1 $role ${detail:-${task##*/}}"
        if [ "$manager" = libvirt ]; then found_libvirt_thread; else found_thread "$task" "$vm_label"; fi
    done <<END
$vm_threads
END
}

# Sets $vm_pid, $manager and $vm_threads, or fails if no such VM runs.
look_up_vm() {
    if [ "$1" != "$vm_asked" ]; then
        plain_word "$1"
        vm_threads=$(describe_vm "$1") || fail_with "vm:$word cannot be looked up${vm_threads:+: $vm_threads}"
        vm_asked=$1 vm_pid=${vm_threads%% *} manager=${vm_threads%%"$newline"*}
        manager=${manager#* } vm_threads=${vm_threads#*"$newline"}
    fi
    [ -n "$vm_pid" ]
}

# The IRQs of the PCI functions that a VM holds.
select_vfio() {
    look_up_vm "$1" || return 0
    for function in /sys/bus/pci/devices/*; do
        [ -e "$function/vfio-dev" ] || [ -e "/sys/bus/pci/drivers/vfio-pci/${function##*/}" ] || continue
        ! holds_function "/proc/$vm_pid" "$function" || select_pci "${function##*/}" '' ''
    done
}

# holds_function PROCESS_FOLDER DEVICE_FOLDER: whether the process has the device open through VFIO.
holds_function() {
    group=$(readlink "$2/iommu_group")
    descriptors=$newline$(readlink "$1"/fd/*)$newline
    for node in "${group##*/}" "noiommu-${group##*/}" "$2"/vfio-dev/*; do
        case $node in /*) node=devices/${node##*/} ;; esac
        case $descriptors in *"$newline/dev/vfio/$node$newline"*) return 0 ;; esac
    done
    return 1
}
