"""What each thread of a QEMU process does. A role needs evidence, and without any it is unknown."""

import re
from collections.abc import Collection, Mapping, Sequence

from tuitune.discover.sysfs import KVM_DIR
from tuitune.discover.vm.qemu_command import QemuCommand
from tuitune.model.tasks import Thread
from tuitune.system.files import Files
from tuitune.system.services import QemuThreads

_VCPU_NAME = re.compile(r"CPU ([0-9]+)/[A-Z]+|ALL CPUs/TCG")
_VHOST_NAME = re.compile(r"vhost-[0-9]+")
_OWN_CGROUP = re.compile(r"/(?:vcpu|iothread)[0-9]+$", re.MULTILINE)
_MONITOR_IOTHREAD = "mon_iothread"


def threads_by_name(threads: Sequence[Thread]) -> QemuThreads:
    """A new thread inherits its creator's name, so of several namesakes only the oldest is what the name says."""
    vcpus: dict[int, int] = {}
    iothreads: dict[str, int] = {}
    process_name = _process_name(threads)
    for thread in sorted(threads, key=_birth):
        if thread.name == process_name:
            continue
        if vcpu := _VCPU_NAME.fullmatch(thread.name):
            vcpus.setdefault(int(vcpu[1] or 0), thread.tid)
        elif thread.name.startswith("IO ") and thread.name[3:] != _MONITOR_IOTHREAD:
            iothreads.setdefault(thread.name[3:], thread.tid)
    return QemuThreads(vcpus, iothreads)


def vcpus_in_debugfs(files: Files, pid: int) -> Mapping[int, int]:
    """KVM lists vCPUs by APIC id, which has gaps but rises with QEMU's index."""
    for vm in files.names(KVM_DIR):
        if vm.startswith(f"{pid}-"):
            names = [name for name in files.names(f"{KVM_DIR}/{vm}") if name.startswith("vcpu")]
            names.sort(key=lambda name: (len(name), name))
            tids = [files.integer(f"{KVM_DIR}/{vm}/{name}/pid") for name in names]
            if any(tids):
                return {index: tid for index, tid in enumerate(tids) if tid}
    return {}


def assign_roles(
    threads: Sequence[Thread], found: QemuThreads, command: QemuCommand, cleared: Collection[int]
) -> tuple[Thread, ...]:
    """`cleared` are the threads that existed when the monitor listed every vCPU and IOThread."""
    tids = {thread.tid for thread in threads}
    # Where one thread runs every vCPU, it counts as the first.
    vcpus = {tid: index for index, tid in sorted(found.vcpus.items(), reverse=True) if tid in tids}
    iothreads = {tid: name for name, tid in found.iothreads.items() if tid in tids}
    process_name = _process_name(threads)
    has_every_vcpu = len(vcpus) >= command.vcpus or any(thread.name == "ALL CPUs/TCG" for thread in threads)
    has_all_declared = has_every_vcpu and set(command.iothreads) <= set(iothreads.values())
    first_vcpu = min((_birth(thread) for thread in threads if thread.tid in vcpus), default=(0, 0))

    def with_role(thread: Thread) -> Thread:
        if thread.tid in vcpus:
            return thread._replace(role="vcpu", vcpu=vcpus[thread.tid])
        if thread.tid in iothreads:
            return thread._replace(role="iothread", iothread=iothreads[thread.tid])
        if thread.name != process_name:
            return thread._replace(role="vhost" if _VHOST_NAME.fullmatch(thread.name) else "emulator")
        # A monitor can add an IOThread that the command line does not show, but only after the vCPUs have started.
        is_spare = has_all_declared and (not command.monitors or _birth(thread) < first_vcpu)
        is_emulator = thread.tid == thread.pid or thread.tid in cleared or is_spare
        return thread._replace(role="emulator" if is_emulator else "unknown")

    return tuple(map(with_role, threads))


def with_libvirt_cpuset(files: Files, thread: Thread) -> Thread:
    """A worker stays in the cgroup of the vCPU or IOThread that made it, beyond the reach of `virsh emulatorpin`."""
    if thread.role in ("vcpu", "iothread"):
        return thread
    is_held = _OWN_CGROUP.search(files.text(f"/proc/{thread.pid}/task/{thread.tid}/cgroup") or "")
    return thread._replace(movable=False) if is_held else thread


def _birth(thread: Thread) -> tuple[int, int]:
    return thread.started, thread.tid


def _process_name(threads: Sequence[Thread]) -> str | None:
    return next((thread.name for thread in threads if thread.tid == thread.pid), None)
