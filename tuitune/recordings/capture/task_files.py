"""Writes processes and VMs afresh from what was parsed, so that nothing else of them can be in a capture."""

import json
from collections.abc import Iterator, Sequence

from tuitune.discover.tasks.threads import Stat, parse_stat
from tuitune.discover.vm.managers import LIBVIRT_RUN, PROXMOX_RUN
from tuitune.discover.vm.qemu_command import parse_command
from tuitune.discover.vm.storage import find_backing
from tuitune.discover.vm.vms import read_arguments
from tuitune.model.cpus import format_cpus
from tuitune.model.tasks import Disk, Thread, Vm
from tuitune.recordings.capture.contents import Contents
from tuitune.recordings.capture.group_files import CgroupPaths
from tuitune.recordings.capture.privacy import Aliases
from tuitune.system.files import Files

_BINARY = "/usr/bin/qemu-kvm"


def bare_stat(text: str, aliases: Aliases) -> str:
    """A `stat` file with zeros for all that tuitune does not read, such as addresses in memory."""
    stat = parse_stat(text)
    return "" if stat is None else _format_stat(stat._replace(name=aliases.name(stat.name)))


def _format_stat(stat: Stat) -> str:
    known = {9: stat.flags, 14: stat.ticks, 20: stat.threads, 22: stat.started, 39: stat.cpu, 41: stat.policy}
    known |= {19: stat.nice, 40: stat.priority}
    numbers = " ".join(str(known.get(field, 0)) for field in range(4, 42))
    return f"0 ({stat.name}) {'Z' if stat.dead else 'R' if stat.runnable else 'S'} {numbers}\n"


def add_thread(contents: Contents, thread: Thread, paths: CgroupPaths, aliases: Aliases) -> None:
    directory = f"/proc/{thread.pid}/task/{thread.tid}"
    status = ["Name:"]
    if thread.uid is not None:
        status.append(f"Uid:\t{thread.uid}\t{thread.uid}")
    if thread.allowed is not None:
        status.append(f"Cpus_allowed_list:\t{format_cpus(thread.allowed)}")
    contents.files[f"{directory}/status"] = "\n".join(status)
    group = ""
    for limit in thread.cpusets:
        group = paths.public(limit.cgroup)
        contents.files[f"/sys/fs/cgroup{group}/cpuset.cpus"] = format_cpus(limit.cpus)
    if thread.cpuset is not None:
        cpus = format_cpus(thread.cpuset)
        group = group or f"/group{aliases.number(cpus)}"
        contents.files[f"/sys/fs/cgroup{group}/cpuset.cpus.effective"] = cpus
    if thread.role and not thread.movable:
        group += "/iothread0"
    if group:
        contents.files[f"{directory}/cgroup"] = f"0::{group}"


def add_irqbalance(contents: Contents, pid: int) -> None:
    contents.files[f"/proc/{pid}/status"] = "Name:\nUid:\t0\t0\t0\t0\n"


def add_vm(contents: Contents, vm: Vm, files: Files, aliases: Aliases) -> None:
    name = aliases.name(vm.name)
    contents.files[_BINARY] = ""
    contents.links[f"/proc/{vm.pid}/exe"] = _BINARY
    contents.files[f"/proc/{vm.pid}/cmdline"] = "\0".join([_BINARY, *_arguments(vm, name, files, aliases)])
    if vm.manager == "proxmox":
        contents.files[f"{PROXMOX_RUN}/{vm.vmid}.pid"] = str(vm.pid)
    elif vm.manager == "libvirt":
        vcpus = "".join(f"<vcpu id='{each.vcpu}' pid='{each.tid}'/>" for each in vm.threads if each.role == "vcpu")
        contents.files[f"{LIBVIRT_RUN}/{name}.xml"] = f"<domstatus pid='{vm.pid}'><vcpus>{vcpus}</vcpus></domstatus>"


def _arguments(vm: Vm, name: str, files: Files, aliases: Aliases) -> Iterator[str]:
    command = parse_command(read_arguments(files, vm.pid)[1:])
    yield from ("-name", f"guest={_escape(name)}", "-smp", f"{command.vcpus},threads={vm.threads_per_core}")
    yield from ("-id", vm.vmid) if vm.vmid else ()
    for path in command.monitors[:1]:
        yield from ("-qmp", f"unix:{_escape(aliases.name(path))},server=on,wait=off")
    for iothread in command.iothreads:
        yield from ("-object", f"iothread,id={_escape(iothread)}")
    for tap in vm.taps:
        yield from ("-netdev", f"tap,ifname={_escape(tap)}")
    for address in vm.vfio:
        yield from ("-device", f"vfio-pci,host={address}")
    for number, disk in enumerate(vm.disks):
        yield from _disk_arguments(disk, f"node{number}", files, aliases)


def _disk_arguments(disk: Disk, node: str, files: Files, aliases: Aliases) -> Sequence[str]:
    """An image's own path gives way to the block device or the peer that it is on."""
    backing = disk.source and find_backing(files, disk.source)
    if backing and not backing.startswith("/"):
        protocol, _, address = backing.partition("://")
        backing = f"{protocol}://{aliases.peer(address)}"
    driver = "virtio-blk-pci" if disk.virtio else "ide-hd"
    image = {"node-name": node, "filename": backing, "aio": disk.aio}
    device = {"driver": driver, "id": disk.name, "drive": node, "iothread": disk.iothread}
    return ("-blockdev", _json(image), "-device", _json(device))


def _json(properties: dict[str, str | None]) -> str:
    return json.dumps({key: value for key, value in properties.items() if value})


def _escape(value: str) -> str:
    return value.replace(",", ",,")
