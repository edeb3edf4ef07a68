"""Who has a PCI function open through VFIO: a VM, or any other program, such as a DPDK application."""

from collections.abc import Iterable
from posixpath import basename

from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.discover.sysfs import PCI_DIR, link_name
from tuitune.system.base import System
from tuitune.system.files import Files


def find_holder(system: System, addresses: Iterable[str]) -> str | None:
    """As a clause: "the running VM router is using 0000:01:10.0"."""
    files = system.files
    nodes = {node: address for address in addresses for node in _device_nodes(files, address)}
    for pid in filter(str.isdecimal, files.names("/proc")) if nodes else ():
        for descriptor in files.names(f"/proc/{pid}/fd"):
            if address := nodes.get(files.link(f"/proc/{pid}/fd/{descriptor}") or ""):
                return f"{_name(system, int(pid))} is using {address}"
    return None


def _device_nodes(files: Files, address: str) -> list[str]:
    device = f"{PCI_DIR}/{address}"
    if "vfio" not in basename(files.link(f"{device}/driver") or ""):
        return []
    group = link_name(files, f"{device}/iommu_group")
    own = [f"/dev/vfio/devices/{name}" for name in files.names(f"{device}/vfio-dev")]
    return [f"/dev/vfio/{group}", f"/dev/vfio/noiommu-{group}", *own]


def _name(system: System, pid: int) -> str:
    for vm in discover(system, Scope(Part.VMS)).vms:
        if vm.pid == pid:
            return f"the running VM {vm.name}"
    return f"{system.files.text(f'/proc/{pid}/comm')} (pid {pid})"
