"""The taps and PCI functions that a QEMU process holds open. Its command line misses those plugged in later."""

import re
from posixpath import basename
from typing import NamedTuple

from tuitune.discover.sysfs import PCI_DIR
from tuitune.discover.vm.qemu_command import QemuCommand
from tuitune.model.text import natural_key
from tuitune.system.files import Files

_TAP_NAME = re.compile(r"^iff:\s*(\S+)", re.MULTILINE)
_MACVTAP = re.compile(r"/dev/(tap[0-9]+)")
_VFIO_GROUP = re.compile(r"/dev/vfio/(?:noiommu-)?([0-9]+)")
_VFIO_DEVICE = re.compile(r"/dev/vfio/devices/(vfio[0-9]+)")


class Devices(NamedTuple):
    taps: tuple[str, ...]
    vfio: tuple[str, ...]


def read_devices(files: Files, pid: int, command: QemuCommand) -> Devices:
    """The command line decides only where the descriptors cannot be seen."""
    links = {fd: link for fd in files.names(f"/proc/{pid}/fd") if (link := files.link(f"/proc/{pid}/fd/{fd}"))}
    if not links:
        return Devices(tuple(sorted(command.taps, key=natural_key)), tuple(sorted(command.vfio)))
    taps, functions = set(), set()
    for fd, link in links.items():
        if link == "/dev/net/tun":
            taps.update(_TAP_NAME.findall(files.text(f"/proc/{pid}/fdinfo/{fd}") or ""))
        elif macvtap := _MACVTAP.fullmatch(link):
            taps.add(_owner(files, f"/sys/class/macvtap/{macvtap[1]}"))
        elif group := _VFIO_GROUP.fullmatch(link):
            functions.update(_group_members(files, group[1]))
        elif device := _VFIO_DEVICE.fullmatch(link):
            functions.add(_owner(files, f"/sys/class/vfio-dev/{device[1]}"))
    return Devices(tuple(sorted(taps - {""}, key=natural_key)), tuple(sorted(functions - {""})))


def _owner(files: Files, class_device: str) -> str:
    return basename(files.link(f"{class_device}/device") or "")


def _group_members(files: Files, group: str) -> list[str]:
    """A group may also hold bridges, which stay with the host."""
    return [
        address
        for address in files.names(f"/sys/kernel/iommu_groups/{group}/devices")
        if "vfio" in basename(files.link(f"{PCI_DIR}/{address}/driver") or "")
    ]
