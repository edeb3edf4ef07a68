"""How much of a machine to discover. `pin` on one process must not pay for netlink or hwloc."""

from collections.abc import Iterable
from enum import Flag, auto
from functools import lru_cache
from typing import NamedTuple

from tuitune.model.layout import Link
from tuitune.model.named import pattern_covers
from tuitune.model.selector_kinds import KINDS
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Process, Vm
from tuitune.model.wildcards import name_matches


class Part(Flag):
    """The online CPUs are always read."""

    NONE = 0
    TOPOLOGY = auto()  # cores, caches and nodes
    IRQS = auto()  # with their NICs and queues, the interfaces' stacking, and irqbalance
    NIC_DETAILS = auto()  # ethtool, RPS and XPS, PCIe links, sensors, SR-IOV
    HOST = auto()  # the rest of Host, and each CPU's power settings
    VMS = auto()
    OWNERS = auto()  # the units and containers that processes run in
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
        if not self.selectors:
            return False
        if any(
            Selector(word, name) in self.selectors for word, kind in KINDS.items() for name in kind.names_of(process)
        ):
            return True
        patterns = _patterns_among(self.selectors)
        return any(
            each.kind == group.kind and pattern_covers(each.name, group)
            for group in process.groups
            for each in patterns
        )

    def names_vm(self, vm: Vm) -> bool:
        names = list(filter(None, (vm.name, vm.vmid)))
        patterns = (each.name for each in _patterns_among(self.selectors) if each.kind == "vm")
        is_named = any(Selector("vm", name) in self.selectors for name in names)
        return is_named or any(name_matches(pattern, name) for pattern in patterns for name in names)

    @property
    def chooses_vms(self) -> bool:
        """Whether only the VMs that it names need their roles."""
        return any(selector.traits.names_a == "vm" or selector.traits.is_a_cgroup for selector in self.selectors)


@lru_cache(maxsize=8)
def _patterns_among(selectors: frozenset[Selector]) -> list[Selector]:
    return [selector for selector in selectors if selector.is_pattern]


OVERVIEW = Scope(~Part.ALL_THREADS)


def scope_of(selectors: Iterable[Selector]) -> Scope:
    """The least that resolves these selectors."""
    parts, named = Part.NONE, set()
    for selector in selectors:
        if selector.moves_irqs:
            parts |= Part.IRQS
        if selector.traits.names_a == "vm":
            parts |= Part.VMS
        if selector.traits.is_a_cgroup:
            # A unit may hold a guest of libvirt's, which only libvirt should move.
            parts |= Part.OWNERS | Part.VMS
        if selector.traits.names_a != "device":
            named.add(selector.whole)
    return Scope(parts, frozenset(named))
