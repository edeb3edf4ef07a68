# shellcheck shell=sh disable=SC2004,SC2010-SC2035,SC2044-SC2047,SC2086,SC2145,SC2154,SC2254,SC3043 # As in a script.

# proxmox_vm NAME|VMID prints its process id.
proxmox_vm() {
    for pid in $(grep -hs . /var/run/qemu-server/*.pid); do
        [ -O "/proc/$pid" ] && tr '\0' ' ' <"/proc/$pid/cmdline" | grep -qE " -name $1[, ]|/$1\.pid " && echo "$pid"
    done
}

libvirt_vm() { grep -s . "/run/libvirt/qemu/$1.pid"; }

# plain_vm NAME [PROCESS] prints the id of the process that runs a root-owned QEMU under this name.
plain_vm() {
    for pid in $(grep -lsE "^(${2:-qemu|kvm})" /proc/[0-9]*/comm | cut -d / -f 3); do
        [ "$(stat -Lc %u /proc/$pid/exe)" = 0 ] && readlink /proc/$pid/exe | grep -qE '/(qemu|kvm)[^/]*$' || continue
        tr '\0' '\n' </proc/$pid/cmdline | grep -A 1 -x -e '-*name' | grep -qE "(^|guest=)$1(,[^,]|\$)" && echo "$pid"
        goes_by_its_disk "$pid" "$1" && echo "$pid" #if nameless
    done 2>/dev/null
}

# goes_by_its_disk PID NAME: a VM without -name is named after its first disk, or else qemu.
goes_by_its_disk() {
    tr '\0' '\n' <"/proc/$1/cmdline" | grep -qxE -e '--?name' && return 1
    [ "$2" = qemu ] || tr '\0,"' '\n' <"/proc/$1/cmdline" | sed 1d | grep -qE "(^|[/=])$2(\.[^./]*)?\$"
}

# any_vm NAME PATTERN is for a VM that did not run when this was exported. A managed one wins.
any_vm() {
    proxmox_vm "$2" | grep . || libvirt_vm "$1" || plain_vm "$2"
}

# vms_like PATTERN lists the VMs whose name or VMID matches, by name. A managed one hides others of its name.
vms_like() {
    {
        titled managed "$1" $(proxmox_vm '[^ ]*') $(grep -hs . /run/libvirt/qemu/*.pid)
        titled plain "$1" $(plain_vm '.*')
    } 2>/dev/null | awk -F '\t' '
        $1 == "managed" { taken[$3] }
        ($1 == "managed" || !($3 in taken)) && !seen[$2]++ { print $3 "\t" $2 }' | sort -V | sed 's/.*\t//'
}

# titled TAG PATTERN PID... prints the tag, the id and the name of each VM that matches.
titled() {
    local tag="$1" pattern="$2"
    shift 2
    for pid; do
        title=$(tr '\0' '\n' <"/proc/$pid/cmdline" |
            sed -nE '/^--?name$/{n;s/^guest=//;s/(([^,]|,,)*).*/\1/;s/,,/,/g;p}')
        vmid=$(grep -lsx "$pid" /var/run/qemu-server/*.pid | sed 's|.*/||; s/\.pid$//')
        printf '%s\n' "$title" $vmid | grep -qxE -e "$pattern" && printf '%s\t%s\t%s\n' "$tag" "$pid" "$title"
    done
}

# named_threads PID PATTERN, by name. A new thread inherits its creator's name, so only the oldest of a name counts.
named_threads() {
    find "/proc/$1/task" -maxdepth 2 -name comm -exec grep -HxE "$2" {} + 2>/dev/null |
        awk -F '[/:]' '!seen[$7]++ && $7 != "IO mon_iothread" { print $7 "/" $5 }' | sort -V | cut -d / -f 2
}

# qmp_threads PID QUERY [ID] [SOCKET] asks the VM's monitor, unless that waits for its first client.
qmp_threads() {
    answer=$(perl -MIO::Socket::UNIX -e 'alarm 10;
        ($pid, $query, $only, $named) = @ARGV;
        chdir "/proc/$pid/cwd" and open $arguments, "<", "/proc/$pid/cmdline" or exit;
        $path = $named ? quotemeta $named : qr/(?:(?<=-qmp\0unix:)|(?<=id=qmp,path=))[^,\0]+/;
        join("", <$arguments>) =~ /($path),[^\0]*(?:wait=off|nowait)/ or die "process $pid has no QMP socket\n";
        $qmp = IO::Socket::UNIX->new($1) or die "the QMP socket of process $pid: $!\n";
        <$qmp> =~ /"QMP"/ and print $qmp qq({"execute": "qmp_capabilities"} {"execute": "$query"}) or exit 1;
        $_ = <$qmp> // exit 1 until /"return": \[/;
        for (s/"props": \{.*?\}//gr =~ /\{[^{}]*\}/g) {
            ($id, $tid) = (/"(?:cpu-index|id)": "?([\w.-]+)/, /"thread-id": (\d+)/);
            print "$id $tid\n" if -e "/proc/$pid/task/$tid" && ($only eq "" || $only eq $id);
        }' "$@") && echo "$answer" | sort -V | cut -d ' ' -f 2
}

# debugfs_vcpus PID [N]. KVM lists vCPUs by APIC id, which rises with QEMU's index.
debugfs_vcpus() {
    grep -Hs . "/sys/kernel/debug/kvm/$1"-*/vcpu*/pid | sort -V | cut -d : -f 2 | sed -n "${2:+$((${2:-0} + 1))}p"
}

# vcpus_of PID [N], by whatever tells them.
vcpus_of() {
    named_threads "$1" "CPU ${2:-[0-9]+}/[A-Z]+" | grep . || debugfs_vcpus "$@" | grep . ||
        qmp_threads "$1" query-cpus-fast "${2:-}"
}

# iothreads_of PID [ID]. QEMU cannot give a thread a long name, so then only its monitor knows.
iothreads_of() {
    long_names=$(tr '\0' '\n' 2>/dev/null <"/proc/$1/cmdline" | grep -E '^iothread,.*id=[^,]{13}')
    if [ -z "$long_names" ] && [ -n "$(named_threads "$1" 'CPU .*')" ]; then
        named_threads "$1" "IO (iothread)?${2:-.*}"
    else
        qmp_threads "$1" query-iothreads "${2:-}"
    fi
}

# helpers_of PID PREFIX lists the threads, QEMU's or the kernel's, that are named after a thread of the VM.
helpers_of() {
    creators=$(ls "/proc/$1/task" 2>/dev/null | paste -sd '|')
    {
        grep -hsE "^[0-9]+ \(($2)($creators)\) " "/proc/$1/task/"*/stat
        grep -hsE "^[0-9]+ \(($2)($creators)\) . 2 " /proc/[0-9]*/stat
    } | cut -d ' ' -f 1 | sort -n
}

# other_threads PID TID... lists the rest of a VM's threads.
other_threads() {
    for tid in $(ls "/proc/$1/task" 2>/dev/null | sort -n) $(helpers_of "$1" 'vhost-|kvm-pit/'); do
        grep -qsE '/(vcpu|iothread)[0-9]+$' "/proc/$tid/cgroup" || echo "$tid"
    done | awk -v known="$(shift && echo " $* ")" '!seen[$1]++ && !index(known, " " $1 " ")'
}

# vfio_irqs PID
vfio_irqs() {
    for device in /sys/bus/pci/drivers/*vfio*/*:*; do
        ! is_open "$device" "/proc/$1/fd" || vectors_of "${device##*/}"
    done
}

# is_open DEVICE FOLDER...: whether one of these folders of descriptors holds the device through VFIO.
is_open() {
    nodes="(noiommu-)?$(basename "$(readlink "$1/iommu_group")")|devices/$(ls "$1/vfio-dev" 2>/dev/null)"
    shift
    ls -l "$@" 2>/dev/null | grep -qE " /dev/vfio/($nodes)\$"
}

# libvirt TID STARTED CPUS [REQUEST]. Each vCPU, each IOThread and the rest are in a cpuset that is libvirt's.
libvirt() {
    case ${cpuset##*/} in
    vcpu*) which="vcpupin --vcpu ${cpuset##*vcpu}" ;;
    iothread*) which="iothreadpin --iothread ${cpuset##*iothread}" ;;
    *) which=emulatorpin ;;
    esac
    domain=$(basename "$(grep -lsx "$pid" /run/libvirt/qemu/*.pid)" .pid)
    virsh --connect qemu:///system $which --domain "$domain" --live --cpulist "$3" >/dev/null || return
    [ "${4:-0-8191}" = 0-8191 ] || thread "$@"
}

# Without STARTED, a thread in the emulator's cpuset stands for itself and not for that cpuset.
read_libvirt() {
    read_thread "$@"
    case ${value:+$cpuset:${2:-}} in */vcpu[0-9]*:* | */iothread[0-9]*:* | */emulator:?*) ;; *) return 0 ;; esac
    value=$(grep -hs . "/sys/fs/cgroup$cpuset/cpuset.cpus" "/sys/fs/cgroup/cpuset$cpuset/cpuset.cpus")
    command="libvirt $1 $started" value=${value:-$online}
}

# widen_emulator PID CPUS. Its cpuset also holds the vhost threads, so it must have room for all that is pinned there.
widen_emulator() {
    [ -n "$1" ] && grep -qs '/emulator$' "/proc/$1/cgroup" || return 0
    look thread "$1"
    set -- "$1" "$started" "$2"
    would_change libvirt "$@" || return 0
    for tid in $(other_threads "$1"); do
        keep thread "$tid"
    done
    step libvirt "$@"
}
