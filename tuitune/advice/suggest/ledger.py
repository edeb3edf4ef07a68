"""What a plan has given out so far: cores, CPU time and room for memory."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tuitune.advice.load.cpus import balance
from tuitune.advice.situation import SOFTIRQ_PER_CORE, Core, Feed, Owner, Situation
from tuitune.advice.suggest.jobs import Job, ThreadGroup
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq
from tuitune.model.memory_moves import NodeRoom
from tuitune.model.tasks import Thread
from tuitune.model.topology import Domain


@dataclass(frozen=True, eq=False)
class Allocation:
    """Where a job goes. Without masks, its threads stay as they are."""

    masks: Mapping[ThreadGroup, CpuSet] = field(default_factory=dict)
    dedicated: frozenset[ThreadGroup] = frozenset()  # those that have cores to themselves
    queue_cores: Mapping[Feed, list[Core]] = field(default_factory=dict)
    memory_moves: Mapping[int, int] = field(default_factory=dict)  # the node, by the owner's pid

    def threads_of(self, owner: Owner) -> list[Thread]:
        """As it would leave them."""
        masks = {thread.tid: mask for group, mask in self.masks.items() for thread in group.threads}
        return [each._replace(allowed=masks[each.tid]) if each.tid in masks else each for each in owner.threads]


class Ledger:
    """It starts with every job as it is now. Cores are kept for `feeds` and all busy NICs, or with None for none."""

    def __init__(self, situation: Situation, jobs: list[Job], feeds: list[Feed] | None) -> None:
        self.situation = situation
        self.memory_room = NodeRoom(situation.inventory)
        self.allocations: dict[Job, Allocation] = {}
        self.pinned: dict[Core, set[int]] = defaultdict(set)  # the threads that hold each core
        self._feeds = [] if feeds is None else [feed for feed in {*feeds, *situation.busy_feeds} if feed.can_move]
        self._demands: dict[Job | None, dict[CpuSet, float]] = {None: self._other_demand(jobs)}
        self._near = {feed for job in jobs for feed in job.queue_cores}
        self._confined: dict[Job | None, dict[int, float]] = {}
        self._hold(situation.claims)
        self.pinned_before = set(self.pinned)
        for job in jobs:
            self._demands[job] = self._demand_of(job, Allocation())

    def lift(self, job: Job) -> None:
        """Until it is placed, it holds no core and is counted as floating."""
        self._confined.clear()
        for tids in self.pinned.values():
            tids -= job.tids
        self._demands[job] = self._demand_of(job, Allocation({each: each.usable for each in job.groups}))

    def put(self, job: Job, allocation: Allocation) -> None:
        self.lift(job)
        self.allocations[job], self._demands[job] = allocation, self._demand_of(job, allocation)
        for owner in job.owners:
            self._hold(self.situation.claims_among(allocation.threads_of(owner)))

    def take_memory(self, job: Job, allocation: Allocation) -> None:
        for owner in job.owners:
            if owner.memory and owner.pid in allocation.memory_moves:
                self.memory_room.take([owner.memory], frozenset({allocation.memory_moves[owner.pid]}))

    @property
    def queue_cores(self) -> dict[Core, Feed]:
        each = (item for allocation in self.allocations.values() for item in allocation.queue_cores.items())
        return {core: feed for feed, cores in each for core in cores}

    @property
    def homes(self) -> list[Domain]:
        """The domains in which the jobs' threads hold cores."""
        tids = {tid for job in self.allocations for tid in job.tids}
        held = {core[0] for core, holders in self.pinned.items() if holders & tids}
        return [domain for domain in self.situation.topology.domains if not domain.cpus.isdisjoint(held)]

    def home_of(self, feed: Feed) -> CpuSet:
        """The domains in which cores are kept for it beside its consumers, or else all."""
        topology = self.situation.topology
        for job, allocation in (each for each in self.allocations.items() if feed in each[0].queue_cores):
            held = [core[0] for core, holders in self.pinned.items() if holders & job.tids]
            domains = [topology.domain_of[core[0]].cpus for core in allocation.queue_cores.get(feed, ())]
            if domains and all(cpus.intersection([*held, *job.anchors]) for cpus in domains):
                return frozenset().union(*domains)
        return topology.online

    def moves_consumer_of(self, feed: Feed) -> bool:
        moved = (owner for job, allocation in self.allocations.items() if allocation.masks for owner in job.owners)
        return any(feed.consumers.keys() & owner.pids for owner in moved)

    def threads(self) -> list[Thread]:
        """Every owner's, as the plan leaves them."""
        every = {thread.tid: thread for owner in self.situation.owners.values() for thread in owner.threads}
        for job, allocation in self.allocations.items():
            every |= {thread.tid: thread for owner in job.owners for thread in allocation.threads_of(owner)}
        return list(every.values())

    def unpinned(self, cpus: CpuSet) -> CpuSet:
        """Those whose cores no thread holds."""
        return cpus.difference(*(core for core, tids in self.pinned.items() if tids))

    def cores_for_queues(self, job: Job) -> dict[int | None, int]:
        """By node, and under None in all: how many cores no thread may take, so that the NICs have theirs."""
        situation, needs = self.situation, {}
        for node in {None, *(feed.node for feed in self._feeds)}:
            feeds = [feed for feed in self._feeds if node in (None, feed.node)]
            load = sum(situation.softirq_load(feed.irqs) for feed in feeds)
            # However little a busy NIC has to do, it is not left one core for all its queues.
            least = [
                min(2, len(feed.queues)) for feed in feeds if feed in situation.busy_feeds and feed not in self._near
            ]
            own = sum(job.queue_cores.get(feed, 0) for feed in feeds)
            needs[node] = max(own, math.ceil(load / SOFTIRQ_PER_CORE), *map(situation.irq_cores_needed, feeds), *least)
        return needs

    def demand_by_cpu(self, job: Job, allocation: Allocation) -> dict[int, float]:
        """If the job went there."""
        return balance(self.fixed, self._by_mask({job: self._demand_of(job, allocation)}))

    def pool_load(self, job: Job, allocation: Allocation) -> float:
        """How full the CPUs that nobody is pinned to would be, with all that may run on them."""
        taken = self.situation.cores_in(cpu for group in allocation.dedicated for cpu in allocation.masks[group])
        before = self.unpinned(self.situation.topology.open_cpus)
        pool = before.difference(*taken)
        floating = sum(demand for mask, demand in self._by_mask({job: {}}).items() if not mask.isdisjoint(before))
        return (floating + sum(self.fixed[cpu] for cpu in pool)) / max(len(pool), 1)

    def confined_demand(self, but: Job | None = None) -> dict[int, float]:
        """By CPU, the demand that cannot go to just any CPU of its node, but for this job's."""
        if but not in self._confined:
            by_mask, opened = self._by_mask({but: {}} if but else {}), self.situation.topology.open_cpus
            nodes = [cpus & opened or cpus for cpus in self.situation.nodes.values()]
            narrow = {mask: demand for mask, demand in by_mask.items() if not any(cpus <= mask for cpus in nodes)}
            self._confined[but] = balance(self.fixed, narrow)
        return self._confined[but]

    @cached_property
    def fixed(self) -> dict[int, float]:
        """The softirq time that no pin can move."""
        load, online = self.situation.predicted, self.situation.topology.online
        fixed = {cpu: load.workload.unowned_softirq.get(cpu, 0.0) for cpu in online}
        for irq in self.situation.busy_irqs:
            if irq.movable is False and (cpu := load.cpu_of(irq)) is not None:
                fixed[cpu] += load.demand(irq)
        return fixed

    def _hold(self, claims: Mapping[int, set[Core]]) -> None:
        for tid, cores in claims.items():
            for core in cores:
                self.pinned[core].add(tid)

    def _by_mask(self, changed: Mapping[Job | None, dict[CpuSet, float]]) -> dict[CpuSet, float]:
        total: dict[CpuSet, float] = defaultdict(float)
        for demands in {**self._demands, **changed}.values():
            for mask, demand in demands.items():
                total[mask] += demand
        return total

    def _demand_of(self, job: Job, allocation: Allocation) -> dict[CpuSet, float]:
        load, demands = self.situation.predicted, defaultdict[CpuSet, float](float)
        for owner in job.owners:
            for thread in allocation.threads_of(owner):
                if demand := load.demand(thread):
                    demands[load.shared_over(thread)] += demand
        return demands

    def _other_demand(self, jobs: list[Job]) -> dict[CpuSet, float]:
        """IRQs are placed after threads and give way to them, so until then they float."""
        situation, load = self.situation, self.situation.predicted
        planned = {thread.key for job in jobs for owner in job.owners for thread in owner.threads}
        demands = defaultdict(float, load.workload.background)
        for key, hop in load.working.items():
            if isinstance(hop, Thread) and key not in planned:
                demands[load.shared_over(hop)] += load.demand(hop)
            elif isinstance(hop, Irq) and hop.movable is not False:
                demands[situation.topology.open_cpus] += load.demand(hop)
        return demands
