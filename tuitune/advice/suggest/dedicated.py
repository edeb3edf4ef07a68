"""The ways to give a job cores of its own, one for each L3 domain that could be its home."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain

from tuitune.advice.situation import Core, Feed
from tuitune.advice.suggest.core_order import CoreOrder
from tuitune.advice.suggest.core_requests import CoreRequest, core_requests
from tuitune.advice.suggest.jobs import Job, ThreadGroup
from tuitune.advice.suggest.ledger import Allocation, Ledger
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop
from tuitune.model.rates import ACTIVE_LOAD
from tuitune.model.topology import Domain

# Beside the domains that a job is in now, how many of each node's likeliest are tried.
_HOMES_A_NODE = 2


class FreeCores:
    """The cores that one job could have now."""

    def __init__(self, ledger: Ledger, job: Job, order: CoreOrder) -> None:
        self._ledger, self._job, self._order, self._others = ledger, job, order, ledger.confined_demand(but=job)
        self._situation, self._topology = ledger.situation, ledger.situation.topology
        self._ranked: dict[CpuSet, list[Core]] = {}
        self._classes: dict[Core, tuple[CpuSet, bool, float]] = {}
        self._reserved = ledger.queue_cores
        claims = self._situation.claims
        self._held = {
            group: {core for thread in group.threads for core in claims.get(thread.tid, ())} for group in job.groups
        }
        self._queues_on = {
            feed: self._situation.cores_in(cpu for cpu in map(self._situation.cpu_of, feed.irqs) if cpu is not None)
            for feed in job.queue_cores
        }

    def allocations(self, within: CpuSet, shunned: Collection[CpuSet] = ()) -> list[Allocation]:
        """On one node where that has room, and across nodes. The likelier of two equal ones comes first."""
        areas = dict.fromkeys(within & cpus for cpus in (*self._situation.nodes.values(), within))
        tries = (
            (self._fill(requests, home, area), home)
            for area in filter(None, areas)
            for requests in core_requests(self._situation, self._job.groups, self._room_for_threads(area))
            for home in self._homes(area, len(requests), shunned)
        )
        found = {allocation: self._preference(allocation, home) for allocation, home in tries if allocation}
        return sorted(found, key=found.__getitem__)

    def around(self, home: Domain, pinned: set[Core]) -> Allocation:
        """For threads that stay on these cores: only the cores for their queues."""
        cores = [core for core in self._from(home, self._topology.online, 0) if core not in pinned]
        return Allocation(queue_cores={feed: self._take_for_queues(feed, cores) for feed in self._job.queue_cores})

    def _fill(self, requests: list[CoreRequest], home: Domain, area: CpuSet) -> Allocation | None:
        """Busy threads choose first, then the queues, and then quiet threads, so it is these that spill over."""
        wanted = len(requests) + sum(self._job.queue_cores.values())
        cores, spare = self._from(home, area, wanted), dict(self._spare_for_threads)
        masks: dict[ThreadGroup, CpuSet] = {}
        queue_cores: dict[Feed, list[Core]] | None = None
        for request in sorted(requests, key=lambda each: (not each.is_urgent, not (each.is_urgent or each.is_vcpu))):
            if queue_cores is None and not request.is_urgent:
                queue_cores = {feed: self._take_for_queues(feed, cores) for feed in self._job.queue_cores}
            usable = (core for core in cores if request.cpus_on(core) and self._is_usable(core))
            usable = (core for core in usable if all(spare.get(node, 1) for node in self._drawn_from(core)))
            if (core := self._take(cores, usable, self._held[request.groups[0]])) is None:
                return None
            spare |= {node: spare[node] - 1 for node in self._drawn_from(core) if node in spare}
            for group, mask in request.masks_on(core).items():
                masks[group] = masks.get(group, frozenset()) | mask
        if queue_cores is None:
            queue_cores = {feed: self._take_for_queues(feed, cores) for feed in self._job.queue_cores}
        masks |= self._without_false_siblings(masks)
        followers = {
            group: group.shared_in(area, self._topology) or group.usable
            for group in self._job.groups
            if group not in masks
        }
        return Allocation(masks | followers, frozenset(masks), queue_cores)

    def _without_false_siblings(self, masks: dict[ThreadGroup, CpuSet]) -> dict[ThreadGroup, CpuSet]:
        """Where the host's cores have fewer threads than the guest's, a guest core's vCPUs share theirs as a mask."""
        guest_cores: dict[tuple[int, int], list[ThreadGroup]] = {}
        for group in masks:
            if (vm := group.owner.vm) and group.vcpu is not None and vm.threads_per_core > self._situation.widest_core:
                guest_cores.setdefault((vm.pid, group.vcpu // vm.threads_per_core), []).append(group)
        return {group: frozenset().union(*map(masks.__getitem__, own)) for own in guest_cores.values() for group in own}

    def _take(self, cores: list[Core], usable: Iterator[Core], held: set[Core]) -> Core | None:
        """The first that is usable, unless one that it holds now is as good."""
        if (first := next(usable, None)) is None:
            return None
        alike = (
            core for core in chain([first], usable) if core in held and self._class_of(core) == self._class_of(first)
        )
        cores.remove(core := next(alike, first) if not held.isdisjoint(cores) else first)
        return core

    def _take_for_queues(self, feed: Feed, cores: list[Core]) -> list[Core]:
        near = feed.cpus - self._topology.low_power
        held = {core for core in self._queues_on[feed] if 0 not in core}
        taken = [
            self._take(cores, (core for core in cores if not near.isdisjoint(core)), held)
            for _ in range(self._job.queue_cores[feed])
        ]
        return [core for core in taken if core]

    def _from(self, home: Domain, area: CpuSet, wanted: int) -> list[Core]:
        """The home's cores, and then those of the fewest and nearest other domains."""
        rest = wanted - len(self._free_in(home))

        def rank(domain: Domain) -> tuple[int, ...]:
            free = self._free_in(domain)
            is_held = not self._own.isdisjoint(free)
            return domain.nodes != home.nodes, -min(len(free), rest), self._order.between(home, domain), not is_held

        others = [
            domain for domain in self._topology.domains if domain is not home and not domain.cpus.isdisjoint(area)
        ]
        domains = [home, *sorted(others, key=rank)]
        cores = [core for domain in domains for core in self._free_in(domain) if not area.isdisjoint(core)]
        return sorted(cores, key=lambda core: self._class_of(core)[1:])

    def _homes(self, area: CpuSet, size: int, shunned: Collection[CpuSet]) -> list[Domain]:
        size += sum(self._job.queue_cores.values())

        def rank(domain: Domain) -> tuple[int, ...]:
            free = [core for core in self._free_in(domain) if self._is_usable(core) and not self._class_of(core)[2]]
            untaken = sum(core not in self._ledger.pinned_before and 0 not in core for core in free)
            return -min(len(free), size), -(domain.l3_bytes or 0), -untaken

        domains = [each for each in self._topology.domains if each.cpus not in shunned and each.cpus & area]
        present = {*self._job.anchors, *self._threads_on, *(core[0] for core in self._own)}
        likeliest = sorted(domains, key=rank)[:_HOMES_A_NODE]
        return [domain for domain in domains if domain in likeliest or not domain.cpus.isdisjoint(present)]

    def _preference(self, allocation: Allocation, home: Domain) -> tuple[float, ...]:
        """Among allocations that cost the same: the nearer, then the one that disturbs the least."""
        cores_of = {group: self._situation.cores_in(allocation.masks[group]) for group in allocation.dedicated}
        cores = set().union(*cores_of.values(), *allocation.queue_cores.values())
        domains = {self._topology.domain_of[core[0]].cpus: self._topology.domain_of[core[0]] for core in cores}
        at_home = (irq for irq in self._busy_queues if self._situation.cpu_of(irq) in home.cpus)
        return (
            sum(self._order.between(home, domain) for domain in domains.values() if domain is not home),
            sum(bool(self._held[group]) and not own <= self._held[group] for group, own in cores_of.items()),
            len(cores & self._ledger.pinned_before - self._own),
            any(0 in core for core in cores),
            -round(self._situation.softirq_load(at_home), 1),
            -sum(cpu in home.cpus for cpu in self._threads_on),
            -self._topology.top_mhz.get(home.cores[0][0], 0),
            -len(self._free_in(home)),
        )

    def _free_in(self, domain: Domain) -> list[Core]:
        """The best first. Held ones come last, so that their holders can keep them, and CPU 0 does housekeeping."""
        if domain.cpus not in self._ranked:
            pinned, tids = self._ledger.pinned, self._job.tids
            free = [core for core in domain.cores if pinned[core] <= tids and core not in self._reserved]
            before = self._ledger.pinned_before
            free.sort(key=lambda core: (core in before, 0 in core, core in self._own, self._order.rank(core)))
            self._ranked[domain.cpus] = [core for core in free if not self._open.isdisjoint(core)]
        return self._ranked[domain.cpus]

    def _class_of(self, core: Core) -> tuple[CpuSet, bool, float]:
        """Its domain, whether it is slow, and others' load on it."""
        if core not in self._classes:
            load = round(sum(self._others[cpu] for cpu in core), 1)
            self._classes[core] = self._topology.domain_of[core[0]].cpus, core[0] in self._topology.slow, load
        return self._classes[core]

    def _is_usable(self, core: Core) -> bool:
        """A thread that floats can get a fast core, so it is pinned to a slow one only if it can have no other."""
        is_fast_enough = core[0] not in self._topology.slow or self._usable <= self._topology.slow
        return is_fast_enough and not self._usable.isdisjoint(core)

    def _room_for_threads(self, area: CpuSet) -> int:
        free = [core for domain in self._topology.domains for core in self._free_in(domain) if core[0] in area]
        usable = [core for core in free if self._is_usable(core)]
        on_node = Counter(self._topology.by_id[core[0]].node for core in usable)
        spare = self._spare_for_threads
        room = sum(min(count, spare.get(node, count)) for node, count in on_node.items())
        return min(room, spare[None]) if self._usable <= self._topology.open_cpus else len(usable)

    def _drawn_from(self, core: Core) -> set[int | None]:
        """Whose spare cores it is one of. No queue can use one that is set aside."""
        return {None, self._topology.by_id[core[0]].node} if core[0] in self._topology.open_cpus else set()

    @cached_property
    def _spare_for_threads(self) -> dict[int | None, int]:
        """By node, and under None in all."""
        situation, spare = self._situation, {}
        unpinned = self._ledger.unpinned(situation.topology.open_cpus - self._topology.low_power)
        for node, needed in self._ledger.cores_for_queues(self._job).items():
            cpus = unpinned if node is None else unpinned & situation.nodes[node]
            spare[node] = max(0, len(situation.cores_in(cpus)) - needed)
        return spare

    @cached_property
    def _usable(self) -> CpuSet:
        return frozenset().union(*{group.usable for group in self._job.groups if group.cores})

    @cached_property
    def _open(self) -> CpuSet:
        return self._usable | self._topology.open_cpus

    @cached_property
    def _own(self) -> set[Core]:
        """What its threads are pinned to now, and its queues if they are on no more cores than they need."""
        queues = (cores for feed, cores in self._queues_on.items() if len(cores) <= self._job.queue_cores[feed])
        return set().union(*self._held.values(), *queues)

    @cached_property
    def _threads_on(self) -> list[int]:
        """Where its active threads and its busiest queue run now."""
        threads = (thread for group in self._job.groups for thread in group.threads)
        hops: list[Hop] = [
            *(each for each in threads if self._situation.weight(each) >= ACTIVE_LOAD),
            *self._busy_queues[:1],
        ]
        return [cpu for cpu in map(self._situation.cpu_of, hops) if cpu is not None]

    @cached_property
    def _busy_queues(self) -> list[Irq]:
        return [irq for feed in self._job.queue_cores for irq in feed.irqs if self._situation.is_busy(irq)]
