"""A machine with its rates: what is busy, where it runs, who owns it and what feeds it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tuitune.advice.feeds import Feed as Feed
from tuitune.advice.feeds import find_feeds
from tuitune.advice.load.memory import remote_share
from tuitune.advice.load.prediction import Load
from tuitune.advice.load.workload import Workload
from tuitune.advice.projection import project
from tuitune.advice.request import Goal, Request
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq, Nic
from tuitune.model.inventory import Hop, HopKey, Inventory
from tuitune.model.layout import Layout
from tuitune.model.memory import Memory
from tuitune.model.naming import label_for, selector_for_process, selector_for_vm
from tuitune.model.rates import Rates
from tuitune.model.selectors import Selector
from tuitune.model.tasks import NAPI_PREFIX, Thread, Vm
from tuitune.model.topology import Topology
from tuitune.wording.numbers import compact

Core = tuple[int, ...]

_IRQ_THREAD_PREFIX = "irq/"
# An IRQ core is planned to be half full, which leaves room for bursts.
SOFTIRQ_PER_CORE = 0.5
# What one core takes in of a few bulk streams, and of many owners' mixed traffic.
_MBPS_PER_CORE, _SHARED_MBPS_PER_CORE = 25_000, 12_500
_IDLE_WEIGHT = 0.001
# Less than this lives mostly in the caches.
_MUCH_MEMORY = 64 << 20
_LASTING = ("owners", "feeds", "widest_core", "widest_domain")


class Owner(NamedTuple):
    """A VM, or a process that is not one."""

    pid: int
    name: str
    selector: Selector
    threads: tuple[Thread, ...]
    vm: Vm | None
    memory: Memory | None

    @property
    def pids(self) -> set[int]:
        return {self.pid, *(thread.pid for thread in self.threads)}

    @property
    def vcpus(self) -> int:
        return sum(thread.vcpu is not None for thread in self.threads)

    @property
    def has_much_memory(self) -> bool:
        return self.memory is not None and self.memory.total >= _MUCH_MEMORY


@dataclass(frozen=True, eq=False)
class Situation:
    inventory: Inventory  # as a layout would leave it
    rates: Rates
    goal: Goal | None = None
    observed: Inventory | None = None  # the one that the rates were measured on, if it is another
    pinned_irqs: frozenset[int] = frozenset()  # by a layout, staged or applied
    uid: int = 0  # of whoever looked
    cleared: CpuSet = frozenset()  # by a layout, staged or applied

    @property
    def topology(self) -> Topology:
        return self.inventory.topology

    def later(self, rates: Rates) -> "Situation":
        """With new rates, keeping what was worked out from the inventory alone."""
        situation = replace(self, rates=rates)
        vars(situation).update({name: vars(self)[name] for name in _LASTING if name in vars(self)})
        return situation

    def changed(self, layout: Layout) -> "Situation":
        """As this layout would leave it, under the same load."""
        inventory, observed = project(self.inventory, layout), self.observed or self.inventory
        return replace(self, inventory=inventory, observed=observed) if layout else self

    @cached_property
    def predicted(self) -> Load:
        """The load model's answer for this inventory."""
        return Load(Workload(self.observed or self.inventory, self.rates), self.inventory)

    def rate(self, irq: Irq) -> float:
        return self.rates.irqs.get(irq.number, 0.0)

    def load(self, thread: Thread) -> float:
        rates = self.rates.threads.get(thread.tid)
        return rates.load if rates else 0.0

    def is_busy(self, hop: Hop) -> bool:
        return hop.key in self.predicted.workload.busy

    def busy_among(self, keys: Iterable[HopKey]) -> list[Hop]:
        """Busiest first."""
        busy, hops = self.predicted.workload.busy, self.inventory.hops
        return [hops[key] for key in sorted(busy.keys() & keys, key=busy.__getitem__) if key in hops]

    @cached_property
    def busy_irqs(self) -> list[Irq]:
        return [hop for hop in self.busy_among(self.predicted.workload.busy) if isinstance(hop, Irq)]

    @cached_property
    def busy_threads(self) -> list[Thread]:
        return [hop for hop in self.busy_among(self.predicted.workload.busy) if isinstance(hop, Thread)]

    def cpu_of(self, hop: Hop) -> int | None:
        return self.predicted.cpu_of(hop)

    def is_as_measured(self, hop: Hop) -> bool:
        """Whether no layout has moved it since."""
        seen = (self.observed or self.inventory).hops.get(hop.key)
        if isinstance(seen, Irq) and isinstance(hop, Irq):
            return seen.effective == hop.effective
        return seen == hop

    def cores_in(self, cpus: Iterable[int]) -> set[Core]:
        core_of = self.topology.core_of
        return {core_of[cpu] for cpu in cpus if cpu in core_of}

    def cpus_of(self, hop: Hop) -> CpuSet:
        """Its CPU where that is known, and otherwise all that it may use."""
        cpu = self.cpu_of(hop)
        return (hop.allowed or frozenset()) & self.topology.online if cpu is None else frozenset({cpu})

    def label(self, hop: Hop) -> str:
        return label_for(hop, self.inventory)

    def describe(self, hop: Hop) -> str:
        """With how busy it is: "eth0 queue 3 (96.2k/s)"."""
        if not self.rates.seconds:
            return self.label(hop)
        if isinstance(hop, Thread):
            # A PMD always wants a whole CPU, so its load is what it is left.
            load = f"polls, and gets {self.load(hop):.0%} of a CPU" if hop.is_pmd else f"{self.load(hop):.0%} busy"
            return f"{self.label(hop)} ({load})"
        pace = "polled" if hop.number in self.rates.polled else f"{compact(self.rate(hop))}/s"
        return f"{self.label(hop)} ({pace if self.is_busy(hop) else 'quiet now'})"

    @cached_property
    def owners(self) -> Mapping[int, Owner]:
        inventory = self.inventory
        owners = [
            Owner(each.pid, each.name, selector_for_process(each, inventory), each.threads, None, each.memory)
            for each in inventory.processes
            if each.threads and each.pid not in inventory.vm_of_thread
        ]
        owners += [
            Owner(vm.pid, vm.name, selector_for_vm(vm, inventory), vm.threads, vm, vm.memory) for vm in inventory.vms
        ]
        return {owner.pid: owner for owner in owners}

    def owner_of(self, thread: Thread) -> Owner:
        vm = self.inventory.vm_of_thread.get(thread.tid)
        return self.owners[vm.pid if vm else thread.pid]

    def request_for(self, owner: Owner) -> Request:
        goal = self.goal or "throughput"
        if owner.vm is None:
            return Request(goal, process=owner.name)
        return Request(goal, vm=owner.selector.name) if owner.selector.kind == "vm" else Request(goal)

    @cached_property
    def claims(self) -> Mapping[int, set[Core]]:
        """The cores that each pinned thread holds, by thread id."""
        return {tid: cores for owner in self.owners.values() for tid, cores in self.claims_among(owner.threads).items()}

    def claims_among(self, threads: Iterable[Thread]) -> dict[int, set[Core]]:
        """Of one owner's threads. Those that share a mask hold it together."""
        claims, threads = {}, list(filter(self._may_claim, threads))
        sharing = Counter(thread.allowed for thread in threads)
        for thread in threads:
            cpus, count = thread.allowed, sharing[thread.allowed]
            if cpus and len(cpus) <= count * self.widest_core and not self.topology.is_unpinned(cpus):
                cores = self.cores_in(cpus)
                if 0 < len(cores) <= (count if thread.vcpu is not None or self.is_busy(thread) else 1):
                    claims[thread.tid] = cores
        return claims

    @cached_property
    def feeds(self) -> list[Feed]:
        return find_feeds(self.inventory)

    @cached_property
    def busy_feeds(self) -> list[Feed]:
        ports = {irq.nic for irq in self.busy_irqs if irq.queue is not None}
        return [feed for feed in self.feeds if ports.intersection(feed.ports)]

    def nics_of(self, feed: Feed) -> list[Nic]:
        return [self.inventory.nic_by_name[port] for port in feed.ports if port in self.inventory.nic_by_name]

    def bonded(self, nic: Nic) -> list[Nic]:
        """It and the other ports of its bond, which a fix must keep alike."""
        nics = self.inventory.nic_by_name
        bond = next((each for each in nics.values() if each.kind == "bond" and nic.name in each.lower), None)
        return [nics[name] for name in bond.lower if name in nics] if bond else [nic]

    def busy_consumers(self, feed: Feed) -> list[Owner]:
        return [self.owners[pid] for pid in feed.consumers if pid in self._busy_cores]

    def preferred_node(self, irq: Irq) -> int | None:
        return self.topology.choice_of(irq.node)

    @property
    def nodes(self) -> Mapping[int | None, CpuSet]:
        return self.topology.nodes

    def crosses_nodes(self, threads: Iterable[Hop]) -> bool:
        """Whether any of them may run on more than one."""
        masks = set(map(self.predicted.shared_over, threads))
        return any(not any(mask <= cpus for cpus in self.nodes.values()) for mask in masks)

    def remote_memory(self, owner: Owner) -> float | None:
        """From 0 to 1, with its threads where they run now or would be pinned."""
        work = ((self._likely_cpus(thread), self.weight(thread)) for thread in owner.threads)
        return remote_share(owner.memory, (each for each in work if all(each)), self.topology)

    def weight(self, thread: Thread) -> float:
        """Its demand or, while it is idle, a little if it is what does its owner's work."""
        return self.predicted.demand(thread) + (_IDLE_WEIGHT if thread.role in (None, "vcpu", "unknown") else 0.0)

    def softirq_load(self, irqs: Iterable[Irq]) -> float:
        """In CPUs. A CPU's softirq time is shared out among the queues that fire on it."""
        return sum(map(self.predicted.demand, irqs))

    def irq_cores_needed(self, feed: Feed, fullness: float = SOFTIRQ_PER_CORE) -> int:
        """For its load, and however quiet it is now, for its link's speed."""
        load, for_link = self._feed_needs[feed]
        return min(max(for_link, math.ceil(load / fullness)), len(feed.queues))

    def cores_needed(self, owner: Owner) -> int:
        """For its busy threads alone."""
        return self._busy_cores.get(owner.pid, 0)

    def fits_one_domain(self, feed: Feed) -> bool:
        """Whether its IRQs and all that they keep busy can have a core each under one L3 cache."""
        needed = self.irq_cores_needed(feed) + sum(map(self.cores_needed, self.busy_consumers(feed)))
        return needed <= self.widest_domain

    def is_crowded(self, feed: Feed) -> bool:
        """Whether it feeds several owners, and needs more with the busy ones than one domain holds."""
        return len(feed.consumers) > 1 and not self.fits_one_domain(feed)

    @cached_property
    def widest_domain(self) -> int:
        return max((len(domain.cores) for domain in self.topology.domains), default=0)

    @cached_property
    def widest_core(self) -> int:
        return max(map(len, self.topology.core_of.values()), default=1)

    def _likely_cpus(self, thread: Thread) -> CpuSet:
        """A thread that loses its CPU stays on that CPU's node if it can."""
        cpus, rates = self.cpus_of(thread), self.rates.threads.get(thread.tid)
        last = self.topology.by_id.get(rates.cpu) if rates else None
        return (cpus & self.nodes[last.node] if last else None) or cpus

    def _may_claim(self, thread: Thread) -> bool:
        """Emulator threads are often parked together on a housekeeping core, and some threads follow an IRQ."""
        is_helper = thread.role in ("emulator", "vhost", "unknown")
        follows_an_irq = thread.name.startswith((NAPI_PREFIX, _IRQ_THREAD_PREFIX))
        return thread.movable and not follows_an_irq and (not is_helper or self.is_busy(thread))

    @cached_property
    def _feed_needs(self) -> Mapping[Feed, tuple[float, int]]:
        """Its load, and the cores for its link: never more than half of those near it."""
        needs = {}
        for feed in self.feeds:
            speeds = [nic.speed or 0 for nic in self.nics_of(feed)] or [0]
            # Without rates, it may be shared.
            is_shared = len(feed.consumers) > 1 or not self.rates.seconds
            beside_one = min(max(speeds) // _MBPS_PER_CORE, max(2, self.widest_domain - 1))
            cores = max(2, sum(speeds) // _SHARED_MBPS_PER_CORE) if is_shared else beside_one
            load = self.softirq_load(feed.irqs) + sum(map(self.predicted.demand, feed.napi_threads))
            needs[feed] = load, max(1, min(cores, len(self.cores_in(feed.cpus)) // 2))
        return needs

    @cached_property
    def _busy_cores(self) -> Mapping[int, int]:
        cores: dict[int, set[object]] = {}
        for thread in self.busy_threads:
            owner = self.owner_of(thread)
            width = min(owner.vm.threads_per_core, self.widest_core) if owner.vm else 1
            cores.setdefault(owner.pid, set()).add(thread.key if thread.vcpu is None else thread.vcpu // width)
        return {pid: len(each) for pid, each in cores.items()}
