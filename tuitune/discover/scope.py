"""How much of a machine to discover. `pin` on one process must not pay for netlink or hwloc."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple

from tuitune.model.layout import Link
from tuitune.model.selector_kinds import KINDS
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Process, Vm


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
    MEMORY = auto()  # the nodes with their hugepages, and the memory of what is named or shown
    ALL_THREADS = auto()


class Scope(NamedTuple):
    parts: Part = Part.NONE
    # Without their parts. Such a process gets its threads, and a narrow discovery asks only such a VM's monitor.
    selectors: frozenset[Selector] = frozenset()
    pids: frozenset[int] = frozenset()  # these get their threads too
    links: frozenset[Link] = frozenset()

    def union(self, other: "Scope") -> "Scope":
        selectors = self.selectors | other.selectors
        return Scope(self.parts | other.parts, selectors, self.pids | other.pids, self.links | other.links)

    def names_process(self, process: Process) -> bool:
        if process.pid in self.pids:
            return True
        names = ((word, kind.name_of(process)) for word, kind in KINDS.items() if kind.names_a == "process")
        return bool(self.selectors) and any(Selector(word, name) in self.selectors for word, name in names if name)

    def names_vm(self, vm: Vm) -> bool:
        return any(Selector("vm", name) in self.selectors for name in (vm.name, vm.vmid) if name)

    @property
    def names_any_vm(self) -> bool:
        return any(selector.traits.names_a == "vm" for selector in self.selectors)


OVERVIEW = Scope(~Part.ALL_THREADS)


def scope_of(selectors: Iterable[Selector]) -> Scope:
    """The least that resolves these selectors."""
    parts, named = Part.NONE, set()
    for selector in selectors:
        if selector.moves_irqs:
            parts |= Part.IRQS
        if selector.traits.names_a == "vm":
            parts |= Part.VMS
        if selector.traits.names_a != "device":
            named.add(selector.whole)
    return Scope(parts, frozenset(named))
