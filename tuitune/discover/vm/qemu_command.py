"""What a QEMU command line says about its VM."""

import re
from collections.abc import Iterable, Sequence
from math import prod
from posixpath import basename
from typing import NamedTuple

from tuitune.discover.vm.qemu_disks import read_disks
from tuitune.discover.vm.qemu_options import Option, Properties, is_on, split_options
from tuitune.model.devices import full_pci_address
from tuitune.model.tasks import Disk

_QEMU_BINARY = re.compile(r"(qemu-system-[\w.-]+|qemu-kvm|kvm)( \(deleted\))?")
_SMP_LEVELS = ("drawers", "books", "sockets", "dies", "clusters", "modules", "cores", "threads")
_LIBVIRT_MONITOR = "charmonitor"
_MAX_ARGUMENTS = 8192


class QemuCommand(NamedTuple):
    name: str | None = None
    first_disk: str | None = None
    vmid: str | None = None  # only Proxmox's build takes -id
    vcpus: int = 1
    threads_per_core: int = 1
    iothreads: tuple[str, ...] = ()
    monitors: tuple[str, ...] = ()  # QMP sockets on which it listens, without libvirt's
    waits: bool = False  # whether it starts only once a client has connected to one
    disks: tuple[Disk, ...] = ()
    taps: tuple[str, ...] = ()
    vfio: tuple[str, ...] = ()


def is_qemu(program: str) -> bool:
    return _QEMU_BINARY.fullmatch(basename(program)) is not None


def parse_command(arguments: Sequence[str]) -> QemuCommand:
    """Takes the arguments after the program's name."""
    options = split_options(arguments[:_MAX_ARGUMENTS])
    smp = _merged(options, "smp")
    monitors = _monitors(options)
    disks, first_disk = read_disks(options)
    objects, networks = _each(options, "object"), _each(options, "netdev", "nic", "net")
    return QemuCommand(
        name=_merged(options, "name").get("guest") or None,
        first_disk=first_disk,
        vmid=next((option.text for option in options if option.name == "id" and option.text.isdecimal()), None),
        vcpus=_count(smp, "cpus") or _count(smp, "maxcpus") or prod(_count(smp, level) or 1 for level in _SMP_LEVELS),
        threads_per_core=_count(smp, "threads") or 1,
        iothreads=_distinct(each.get("id") for each in objects if each.get("qom-type") == "iothread"),
        monitors=tuple(monitors),
        waits=any("nowait" not in each and is_on(each.get("wait", "on")) for each in monitors.values()),
        disks=disks,
        taps=_distinct(each.get("ifname") for each in networks if each.get("type") == "tap"),
        vfio=_distinct(map(_vfio_address, _each(options, "device"))),
    )


def _each(options: Sequence[Option], *names: str) -> list[Properties]:
    return [option.properties() for option in options if option.name in names]


def _merged(options: Sequence[Option], name: str) -> Properties:
    return {key: value for properties in _each(options, name) for key, value in properties.items()}


def _distinct(values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, values)))


def _count(properties: Properties, key: str) -> int:
    value = properties.get(key, "")
    return int(value) if value.isdecimal() and len(value) < 6 else 0


def _vfio_address(device: Properties) -> str | None:
    address = full_pci_address(device.get("host", basename(device.get("sysfsdev", ""))))
    return address if device.get("driver", "").startswith("vfio-pci") else None


def _monitors(options: Sequence[Option]) -> dict[str, Properties]:
    """By path. Proxmox's second monitor is a client of qmeventd, so it is no server and never comes out."""
    sockets = {
        chardev.get("id"): chardev
        for chardev in _each(options, "chardev")
        if chardev.get("backend") == "socket" and chardev.get("id") != _LIBVIRT_MONITOR
    }
    monitors = [sockets.get(mon.get("chardev"), {}) for mon in _each(options, "mon") if mon.get("mode") == "control"]
    for qmp in _each(options, "qmp", "qmp-pretty"):
        kind, _, place = qmp.get("address", "").partition(":")
        if kind == "chardev":
            monitors.append(sockets.get(place, {}))
        else:
            monitors.append({**qmp, "path": place if kind == "unix" else qmp.get("unix:path", "")})
    return {each["path"]: each for each in monitors if each.get("path") and is_on(each.get("server"))}
