"""Placing IRQs once the threads have their cores."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tuitune.advice.feeds import Queue
from tuitune.advice.situation import SOFTIRQ_PER_CORE, Feed
from tuitune.advice.suggest.cost import Cost
from tuitune.advice.suggest.jobs import FULLEST_QUEUE_CORE
from tuitune.advice.suggest.ledger import Ledger
from tuitune.advice.suggest.subjects import Subjects
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq

# Queues are piled up where dealing them out again would take this much off their fullest CPU.
_PILED = 1.5
# Loads that differ by less count as equal.
_GRAIN = 0.05
_STARTS_TRIED = 32


class Deal(NamedTuple):
    """A NIC's queues round robin over `cpus`, but for the `exceptions`, by their place in that order."""

    cpus: tuple[int, ...]
    exceptions: dict[int, int]
    is_beside_consumer: bool = False

    def cpu_of(self, place: int) -> int:
        return self.exceptions.get(place, self.cpus[place % len(self.cpus)])


class QueuePlacer:
    """Weights are in CPUs or, without rates, in shares of all the interrupts since boot."""

    def __init__(self, ledger: Ledger, feeds: list[Feed]) -> None:
        situation = self._situation = ledger.situation
        self._ledger, self._topology = ledger, situation.topology
        self._feeds = [feed for feed in feeds if feed.can_move]
        self._free = ledger.unpinned(situation.topology.open_cpus)
        self._load = dict(ledger.confined_demand())
        self._queues = Counter[int]()  # on each CPU, of the NICs that are busy or planned
        floating = (each for each in ledger.threads() if situation.is_busy(each) and len(each.allowed or ()) > 1)
        self._with_busy_threads = situation.cores_in(cpu for cpu in map(situation.cpu_of, floating) if cpu is not None)
        counts = situation.predicted.workload.interrupts
        self._all_counted = 0 if situation.rates.seconds else sum(counts.values())
        # A CPU may be full or, without rates, take as many interrupts as the busiest does now.
        self._limit = max(situation.predicted.interrupts.values()) / self._all_counted if self._all_counted else 1.0
        moving = self._moving = {irq.number for feed in self._feeds for irq in feed.irqs}
        busy_ports = {port for feed in situation.busy_feeds for port in feed.ports}
        for irq in situation.inventory.irqs:
            is_queue = irq.nic in busy_ports and irq.queue is not None
            is_counted = irq.movable is False and situation.rates.seconds
            if irq.number not in moving and not is_counted and (is_queue or counts.get(irq.number)):
                for cpu, share in situation.predicted.shares(irq).items():
                    self._load[cpu] += self.weight([irq]) * share
                    self._queues[cpu] += is_queue and share == 1

    def weight(self, irqs: Iterable[Irq]) -> float:
        if not self._all_counted:
            return self._situation.softirq_load(irqs)
        counts = self._situation.predicted.workload.interrupts
        return sum(counts.get(irq.number, 0) for irq in irqs) / self._all_counted

    def place(self, subjects: Subjects) -> dict[Feed, Deal]:
        """The heaviest NIC first. One whose queues are as well off where they are is left out."""
        deals = {}
        near = set(self._ledger.queue_cores.values())
        for feed in sorted(self._feeds, key=lambda feed: (feed not in near, -round(self.weight(feed.irqs), 2))):
            queues = feed.queues
            weights = [self.weight(queue) for queue in queues]
            if not all(queues):
                weights = [sum(weights) / len(weights)] * len(weights)
            beside = self._beside_consumer(feed, len(queues))
            areas = filter(None, dict.fromkeys((beside, *self._wider_areas(feed))))
            options = [self.deal(weights, cpus)._replace(is_beside_consumer=cpus == beside) for cpus in areas]
            spots = [[deal.cpu_of(place) for place in range(len(queues))] for deal in options]
            costs = [self._cost(feed, weights, cpus) for cpus in spots]
            best = costs.index(min(costs))
            now = self._present(feed, queues, weights, spots[best])
            is_questioned = subjects.questions(feed.irqs) or self._ledger.moves_consumer_of(feed)
            if now is None or _is_worth_moving(*now, costs[best], spots[best], is_questioned):
                deals[feed] = options[best]
            self.add(weights, spots[best] if now is None or feed in deals else now[1])
        return deals

    def evict(self) -> dict[Irq, int]:
        """Other busy IRQs and queues leave the cores of the jobs' threads, for the least loaded on their node."""
        situation, tids = self._situation, {tid for job in self._ledger.allocations for tid in job.tids}
        moves = dict[Irq, int]()
        irqs = [*situation.busy_irqs, *(irq for feed in situation.busy_feeds for irq in feed.irqs)]
        for irq in {irq.number: irq for irq in irqs if irq.number not in self._moving}.values():
            cpu, node = situation.cpu_of(irq), situation.preferred_node(irq)
            if cpu is not None and self._ledger.pinned[self._topology.core_of[cpu]] & tids:
                moves |= self._move(irq, situation.nodes[self._topology.by_id[cpu].node if node is None else node])
        return moves

    def follow_guests(self) -> dict[Irq, int]:
        """A passed-through device's interrupts that are posted straight to a vCPU never fire here, and stay."""
        situation, moves = self._situation, dict[Irq, int]()
        for job, allocation in self._ledger.allocations.items():
            domains = (self._topology.domain_of[min(allocation.masks[group])] for group in allocation.dedicated)
            near = frozenset().union(*(domain.cpus for domain in domains))
            addresses = {address for owner in job.owners if owner.vm for address in owner.vm.vfio}
            for irq in situation.busy_irqs if near & self._free else ():
                if irq.pci in addresses and situation.cpu_of(irq) not in near & self._free:
                    moves |= self._move(irq, near)
        return moves

    def _move(self, irq: Irq, near: CpuSet) -> dict[Irq, int]:
        free = self._free - self._topology.low_power
        free = free & near or free
        cpus = self._least_loaded(free.difference(*self._ledger.queue_cores) or free, int(irq.movable is not False))
        self.add([self.weight([irq])] * len(cpus), cpus)
        return {irq: cpus[0]} if cpus else {}

    def deal(self, weights: Sequence[float], cpus: CpuSet) -> Deal:
        """Over the least loaded of these CPUs, starting at the one that evens the load best."""
        is_short = len(self._situation.cores_in(cpus)) <= len(weights)
        chosen = sorted(cpus if is_short else self._least_loaded(cpus, len(weights)))
        columns = [(sum(weights[at :: len(chosen)]), len(weights[at :: len(chosen)])) for at in range(len(chosen))]

        def unevenness(start: int) -> tuple[int, int]:
            pairs = list(zip(chosen[start:] + chosen[:start], columns[: len(weights)], strict=False))
            peak = max(self._load[cpu] + weight for cpu, (weight, _) in pairs if weight or not any(weights))
            return int(peak / _GRAIN), sum(self._queues[cpu] * count for cpu, (_, count) in pairs)

        start = min(range(0, len(chosen), math.ceil(len(chosen) / _STARTS_TRIED)), key=unevenness)
        order = chosen[start:] + chosen[:start]
        deal = Deal(tuple(order[: len(weights)]), {})
        load = {cpu: self._load[cpu] + weight for cpu, (weight, _) in zip(order, columns, strict=True)}
        # Round robin knows nothing of weights, and can bring two heavy queues together.
        for place in sorted(range(len(weights)), key=lambda place: -weights[place]):
            cpu, weight = deal.cpu_of(place), weights[place]
            if weight and load[cpu] > (self._limit if self._all_counted else SOFTIRQ_PER_CORE):
                lightest = min(load, key=load.__getitem__)
                if load[lightest] + weight < load[cpu] - (0 if self._all_counted else _GRAIN):
                    deal.exceptions[place] = lightest
                    load[cpu], load[lightest] = load[cpu] - weight, load[lightest] + weight
        return deal

    def _beside_consumer(self, feed: Feed, count: int) -> CpuSet:
        """A CPU of each core that its job has kept for it and, unless the goal is latency, of the spare ones there."""
        situation, topology, reserved = self._situation, self._topology, self._ledger.queue_cores
        near, cores = feed.cpus, [core for core, other in reserved.items() if other is feed]
        if situation.goal != "latency":
            domains = frozenset().union(*(topology.domain_of[core[0]].cpus for core in cores))
            spare = situation.cores_in(domains & near & self._free - topology.slow).difference(reserved)
            cores += sorted(core for core in spare if 0 not in core)[: max(0, count - len(cores))]
        return frozenset(min(near.intersection(core)) for core in cores)

    def _wider_areas(self, feed: Feed) -> tuple[CpuSet, ...]:
        """Its node and then the host; with other NICs' cores and then pinned ones only if that costs less."""
        near, free = feed.cpus, self._free - self._topology.low_power
        theirs = [core for core, other in self._ledger.queue_cores.items() if other is not feed]
        return near & free.difference(*theirs), near & free, free, near, self._situation.topology.open_cpus

    def _least_loaded(self, cpus: CpuSet, count: int) -> list[int]:
        """A CPU of every core before a second of any, and evenly over the domains."""
        topology, ranked, turns = self._topology, [], Counter[tuple[object, ...]]()
        in_use = self._with_busy_threads
        for core in sorted(self._situation.cores_in(cpus), key=lambda core: (core in in_use, core)):
            load, queues = sum(self._load[cpu] for cpu in core), sum(self._queues[cpu] for cpu in core)
            own = sorted(cpus.intersection(core), key=lambda cpu: (self._queues[cpu], self._load[cpu], cpu))
            for sibling, cpu in enumerate(own):
                merit = (sibling, int(load / _GRAIN), queues, cpu in topology.slow, 0 in core)
                turn = (*merit, topology.domain_of[cpu].label)
                turns[turn] += 1
                ranked.append((merit, turns[turn], core in in_use, cpu))
        return [cpu for *_, cpu in sorted(ranked)[:count]]

    def _cost(self, feed: Feed, weights: Sequence[float], cpus: Sequence[int]) -> Cost:
        situation, topology = self._situation, self._topology
        load = Counter[int]()
        for weight, cpu in zip(weights, cpus, strict=True):
            load.update({cpu: weight})
        excess = [self._load[cpu] + weight - self._limit * 1.001 for cpu, weight in load.items() if weight]
        home = self._ledger.home_of(feed)
        return Cost(
            overload=sum(math.ceil(10 * each) for each in excess if each > 0) / 10,
            short_of_cores=max(0, situation.irq_cores_needed(feed, FULLEST_QUEUE_CORE) - len(situation.cores_in(cpus)))
            + sum(cpu in topology.low_power for cpu in cpus),
            disturbed=sum(cpu not in self._free for cpu in cpus),
            off_nic_node=sum(feed.node not in (None, topology.by_id[cpu].node) for cpu in cpus),
            outside_l3=sum(cpu not in home for cpu in cpus),
        )

    def _present(
        self, feed: Feed, queues: list[Queue], weights: list[float], dealt: list[int]
    ) -> tuple[Cost, list[int]] | None:
        """What the queues cost where they are, beside the best deal. None unless each has one known CPU."""
        situation = self._situation
        known = [{situation.cpu_of(irq) for irq in queue} for queue in queues]
        if any(len(each) != 1 or None in each for each in known):
            return None
        cpus = [min(cpu for cpu in each if cpu is not None) for each in known]
        cost = self._cost(feed, weights, cpus)
        (load, count), (dealt_load, dealt_count) = self._fullest(weights, cpus), self._fullest(weights, dealt)
        is_piled = load > max(_PILED * dealt_load, SOFTIRQ_PER_CORE * self._limit)
        domains = [len({self._topology.domain_of[cpu].label for cpu in each}) for each in (cpus, dealt)]
        if situation.goal != "latency" or feed not in self._ledger.queue_cores.values():
            cores, dealt_cores = (len(situation.cores_in(each)) for each in (cpus, dealt))
            # Where there are weights, they may be why some queues share a CPU.
            is_piled |= (
                count > (_PILED * dealt_count + 1 if any(weights) else dealt_count) or cores * _PILED < dealt_cores
            )
        spares_cpu_0 = self._ledger.moves_consumer_of(feed) or (len(cpus) > 1 and not any(cpus))
        lesser = self._topology.slow | ({0} if spares_cpu_0 else set())
        loose = [each for each in feed.napi_threads if not each.allowed or not each.allowed.issubset(cpus)]
        return cost._replace(
            short_of_cores=cost.short_of_cores + is_piled,
            further_l3s=max(0, domains[1] - domains[0]) if situation.goal == "spread" else 0,
            floating=sum(not self._is_pinned(irq) for irq in feed.irqs) + len(loose),
            on_lesser_cores=not lesser.isdisjoint(cpus) and lesser.isdisjoint(dealt),
        ), cpus

    def _is_pinned(self, irq: Irq) -> bool:
        daemon = self._situation.inventory.host.irqbalance
        return len(irq.allowed or ()) == 1 and not (
            daemon and daemon.banned is not None and irq.number not in daemon.banned
        )

    def _fullest(self, weights: list[float], cpus: list[int]) -> tuple[float, int]:
        """The most load and the most queues on one of these CPUs, with those that are there already."""
        load, count = {cpu: self._load[cpu] for cpu in cpus}, Counter(cpus)
        for weight, cpu in zip(weights, cpus, strict=True):
            load[cpu] += weight
        return max(load.values()), max(self._queues[cpu] + own for cpu, own in count.items())

    def add(self, weights: Sequence[float], cpus: Sequence[int]) -> None:
        for weight, cpu in zip(weights, cpus, strict=True):
            self._load[cpu] += weight
            self._queues[cpu] += 1


def _is_worth_moving(now: Cost, cpus: list[int], then: Cost, dealt: list[int], is_questioned: bool) -> bool:
    """Noise in the weights alone must not deal pinned queues over the same CPUs again."""
    if set(cpus) == set(dealt) and not now.floating:
        return then.capacity < now.capacity and (is_questioned or bool(now.overload))
    return then < now and (is_questioned or bool(now.overload or now.disturbed or now.floating))
