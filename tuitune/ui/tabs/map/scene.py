"""One sample of the machine as the map shows it: where each IRQ and thread is, or would be once applied."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

from tuitune.model.assignment import Assignment
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop, HopKey, Inventory, Path
from tuitune.model.memory import Memory
from tuitune.model.naming import group_of, label_for
from tuitune.model.rates import ACTIVE_LOAD, BUSY_IRQ_RATE, STARVED_WAIT, Rates
from tuitune.model.tasks import Thread
from tuitune.model.text import natural_key, printable

if TYPE_CHECKING:
    from tuitune.advice.situation import Situation

_NOTABLE_RATE = 20
# To compare an IRQ with a thread: about this many interrupts a second fill a core.
FULL_RATE = 200_000


class Occupant(NamedTuple):
    """One label on a core: a thread, a busy IRQ, or the rest of a device's IRQs there."""

    owner: str
    part: str
    keys: tuple[HopKey, ...]
    busy: bool
    floating: bool
    staged: bool
    starved: bool

    @property
    def is_irq(self) -> bool:
        return self.keys[0][0] == "irq"


@dataclass(frozen=True, eq=False)
class InventoryIndex:
    """What stays the same for as long as the inventory does."""

    inventory: Inventory

    @cached_property
    def bond_of(self) -> Mapping[str, str]:
        return {port: nic.name for nic in self.inventory.nics if nic.kind == "bond" for port in nic.lower}

    @cached_property
    def always_drawn(self) -> frozenset[HopKey]:
        """NIC queues, since the next connection may hash to any, and the threads that are held to one core."""
        return frozenset(
            key
            for key, hop in self.inventory.hops.items()
            if (hop.queue is not None if isinstance(hop, Irq) else hop.movable and self.is_one_core(hop.allowed))
        )

    @cached_property
    def path_members(self) -> list[tuple[Path, frozenset[HopKey]]]:
        return [(path, frozenset().union(*path.stages)) for path in self.inventory.paths]

    @cached_property
    def on_any_path(self) -> frozenset[HopKey]:
        return frozenset().union(*(members for _, members in self.path_members))

    def is_one_core(self, cpus: CpuSet | None) -> bool:
        topology = self.inventory.topology
        if not cpus or topology.is_unpinned(cpus):
            return False
        return cpus.issubset(topology.core_of.get(next(iter(cpus)), ()))


class Scene:
    def __init__(
        self,
        index: InventoryIndex,
        rates: Rates,
        staged: Mapping[HopKey, Assignment],
        situation: "Situation | None" = None,
    ) -> None:
        self.situation = situation
        self.index = index
        self.inventory = index.inventory
        self.topology = index.inventory.topology
        self.rates = rates
        self.staged = {key: wanted.cpus for key, wanted in staged.items() if wanted.hop.movable is not False}
        self._weights: dict[HopKey, float] = {}
        self._cpus: dict[HopKey, int | None] = {}

    def activity(self, key: HopKey) -> float:
        """An IRQ's rate or a thread's load."""
        if key[0] == "irq":
            return self.rates.irqs.get(key[1], 0.0)
        seen = self.rates.threads.get(key[1])
        return seen.load if seen else 0.0

    def weight(self, key: HopKey) -> float:
        """About the share of a core that it takes, or would if it were let."""
        if key not in self._weights:
            self._weights[key] = self._weigh(key)
        return self._weights[key]

    def _weigh(self, key: HopKey) -> float:
        if key[0] == "thread":
            return seen.demand if (seen := self.rates.threads.get(key[1])) else 0.0
        return 1.0 if key[1] in self.rates.polled else self.activity(key) / FULL_RATE

    def is_busy(self, key: HopKey) -> bool:
        return self.weight(key) >= (ACTIVE_LOAD if key[0] == "thread" else BUSY_IRQ_RATE / FULL_RATE)

    @cached_property
    def waits(self) -> Mapping[HopKey, float]:
        """The share of its time that each thread waits for a CPU, where that is worth a word."""
        seen = ((("thread", tid), own.wait or 0.0) for tid, own in self.rates.threads.items())
        return {key: wait for key, wait in seen if wait >= ACTIVE_LOAD and key in self.inventory.hops}

    @cached_property
    def starved(self) -> frozenset[HopKey]:
        return frozenset(key for key, wait in self.waits.items() if wait >= STARVED_WAIT)

    @cached_property
    def process_demands(self) -> Mapping[int, float]:
        """Load and waiting together, by pid."""
        demands = dict(self.rates.processes)
        for key, wait in self.waits.items():
            if isinstance(thread := self.inventory.hops[key], Thread):
                demands[thread.pid] = demands.get(thread.pid, 0.0) + wait
        return demands

    def owner_pids(self, keys: Iterable[HopKey]) -> list[int]:
        """Of the VMs and processes that these threads belong to."""
        hops, vm_of = self.inventory.hops, self.inventory.vm_of_thread
        threads = (hop for key in keys if isinstance(hop := hops.get(key), Thread))
        return sorted({vm_of.get(thread.tid, thread).pid for thread in threads})

    def owner_name(self, pid: int) -> str:
        owner = self.inventory.vm_of_thread.get(pid) or self.inventory.process_by_pid.get(pid)
        return printable(owner.name) if owner else f"pid {pid}"

    def memory_now(self, pid: int) -> Memory | None:
        owner = self.inventory.vm_of_thread.get(pid) or self.inventory.process_by_pid.get(pid)
        return owner.memory if owner else None

    def busiest(self, keys: Iterable[HopKey]) -> HopKey | None:
        """Of those that are somewhere."""
        return next((key for key in sorted(keys, key=self.weight, reverse=True) if self.cpu_of(key) is not None), None)

    def allowed(self, hop: Hop) -> CpuSet | None:
        return self.staged.get(hop.key, hop.allowed)

    def cpu_of(self, key: HopKey) -> int | None:
        if key not in self._cpus:
            self._cpus[key] = self._locate(key)
        return self._cpus[key]

    def _locate(self, key: HopKey) -> int | None:
        hop = self.inventory.hops.get(key)
        if hop is None:
            return None
        cpu = self._delivered_to(hop) if isinstance(hop, Irq) else self._last_ran_on(hop)
        if (wanted := self.staged.get(key)) and cpu not in wanted:
            cpu = self._dealt_threads.get(key, min(wanted))
        return cpu if cpu in self.topology.by_id else None

    @cached_property
    def _dealt_threads(self) -> Mapping[HopKey, int]:
        """The scheduler will spread the threads that are staged to share some CPUs."""
        sharing: dict[CpuSet, list[HopKey]] = {}
        for key, cpus in self.staged.items():
            if key[0] == "thread" and cpus:
                sharing.setdefault(cpus, []).append(key)
        return {key: cpu for cpus, keys in sharing.items() for key, cpu in zip(sorted(keys), cycle(sorted(cpus)))}

    @cached_property
    def drawn_on(self) -> Mapping[int, list[HopKey]]:
        """What is worth a label, by CPU."""
        keys = {*self.index.always_drawn, *self.staged}
        keys.update(("irq", number) for number, rate in self.rates.irqs.items() if rate >= _NOTABLE_RATE)
        keys.update(("thread", tid) for tid, seen in self.rates.threads.items() if seen.demand >= ACTIVE_LOAD)
        on: dict[int, list[HopKey]] = {}
        for key in keys:
            if (cpu := self.cpu_of(key)) is not None:
                on.setdefault(cpu, []).append(key)
        return on

    def occupants(self, cpus: Iterable[int], also: Iterable[HopKey] = ()) -> list[Occupant]:
        """Starved and busy ones first. The order ignores exact rates, so that labels hold still."""
        apart = set(also)
        groups: dict[tuple[str, str, bool], list[HopKey]] = {}
        for key in sorted(apart.union(*(self.drawn_on.get(cpu, ()) for cpu in cpus))):
            owner, part = self.name(key, alone=apart == {key} or self.is_busy(key))
            groups.setdefault((owner, part, key in self.staged), []).append(key)
        found = [self._occupant(owner, part, keys) for (owner, part, _), keys in groups.items()]
        return sorted(
            found,
            key=lambda one: (
                not one.starved,
                not one.busy,
                not one.staged,
                one.is_irq,
                natural_key(one.owner + one.part),
            ),
        )

    def name(self, key: HopKey, *, alone: bool = True) -> tuple[str, str]:
        """Its owner and, unless it is to be counted among the owner's others, its own part of the name."""
        hop = self.inventory.hops[key]
        if isinstance(hop, Irq):
            if hop.nic is None or hop.queue is None:
                return printable((None if alone else hop.device) or hop.name) or f"IRQ {hop.number}", ""
            if alone:
                return printable(hop.nic), f"q{hop.queue}"
            return printable(self.index.bond_of.get(hop.nic, hop.nic)), ""
        if vm := self.inventory.vm_of_thread.get(hop.tid):
            owner = printable(vm.name)
            if hop.role in ("vcpu", "iothread"):
                return owner, label_for(hop, self.inventory).removeprefix(owner).strip()
            return owner, "thread" if hop.role == "unknown" else hop.role or ""
        process = self.inventory.process_by_pid.get(hop.pid)
        if hop.is_pmd or process is None:
            return printable(hop.name), ""
        group = group_of(process) if process.name in self.inventory.names_in_several_groups else None
        # An instance's name, or a pod's, is what tells it from the others.
        place = re.split("[@/]", group.name.removesuffix(".service").removesuffix(".scope"))[-1] if group else ""
        return printable(process.name), printable(place)

    def _occupant(self, owner: str, part: str, keys: list[HopKey]) -> Occupant:
        first = self.inventory.hops[keys[0]]
        # A queue's receive and transmit IRQs count as one.
        if len(keys) > 1 and not (isinstance(first, Irq) and part):
            part = f"{part} ×{len(keys)}".lstrip()
        elif isinstance(first, Irq) and not part:
            owner, part = (owner, f"q{first.queue}") if first.queue is not None else self.name(first.key)
        floating = isinstance(first, Thread) and not self.index.is_one_core(self.allowed(first))
        busy, staged = any(map(self.is_busy, keys)), first.key in self.staged
        return Occupant(owner, part, tuple(keys), busy, floating, staged, not (staged or self.starved.isdisjoint(keys)))

    def _delivered_to(self, irq: Irq) -> int | None:
        counted = self.rates.irq_cpu.get(irq.number)
        if irq.number in self.rates.irqs and counted is not None and (not irq.allowed or counted in irq.allowed):
            return counted
        return _only(irq.effective or irq.allowed, counted)

    def _last_ran_on(self, thread: Thread) -> int | None:
        seen = self.rates.threads.get(thread.tid)
        if thread.allowed and not (seen and seen.cpu in thread.allowed):
            return min(thread.allowed) if seen or self.index.is_one_core(thread.allowed) else None
        return seen.cpu if seen else None


def _only(cpus: CpuSet | None, otherwise: int | None) -> int | None:
    return next(iter(cpus)) if cpus and len(cpus) == 1 else otherwise
