"""How much of a machine to discover. `pin` on one process must not pay for netlink or hwloc."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple

from tuitune.model.layout import Link
from tuitune.model.selectors import Selector


class Part(Flag):
    """The online CPUs are always read."""

    NONE = 0
    TOPOLOGY = auto()  # cores, caches and nodes
    IRQS = auto()  # with their NICs and queues, the interfaces' stacking, and irqbalance
    NIC_DETAILS = auto()  # ethtool, RPS and XPS, PCIe links, sensors, SR-IOV
    HOST = auto()  # the rest of Host, and each CPU's power settings
    VMS = auto()
    PLACED = auto()  # the threads of processes that are pinned, poll for OVS, or serve NAPI
    PATHS = auto()
    ALL_THREADS = auto()


class Scope(NamedTuple):
    """Processes get their threads when they are named here."""

    parts: Part = Part.NONE
    names: frozenset[str] = frozenset()
    pids: frozenset[int] = frozenset()
    links: frozenset[Link] = frozenset()
    vms: frozenset[str] = frozenset()  # where some are named, a narrow discovery leaves other VMs' monitors alone

    def union(self, other: "Scope") -> "Scope":
        return Scope(
            self.parts | other.parts,
            self.names | other.names,
            self.pids | other.pids,
            self.links | other.links,
            self.vms | other.vms,
        )


OVERVIEW = Scope(~Part.ALL_THREADS)


def scope_of(selectors: Iterable[Selector]) -> Scope:
    """The least that resolves these selectors."""
    parts, names, pids, vms = Part.NONE, set(), set(), set()
    for selector in selectors:
        if selector.kind == "process":
            names.add(selector.name)
        elif selector.kind == "pid":
            pids.add(int(selector.name))
        if selector.kind == "vm":
            parts |= Part.VMS
            vms.add(selector.name)
        if selector.kind in ("nic", "pci", "irq") or selector.part == "vfio":
            parts |= Part.IRQS
    return Scope(parts, frozenset(names), frozenset(pids), vms=frozenset(vms))
