"""The cores as the planner sees them: which are free, and what speaks against each."""

from collections.abc import Iterable
from functools import cached_property
from statistics import median
from typing import TYPE_CHECKING

from tuitune.advice.situation import Core, Feed, Situation
from tuitune.advice.suggest.jobs import Job, can_move
from tuitune.advice.suggest.seats import Need, Seat
from tuitune.model.cpus import CpuSet
from tuitune.model.topology import Domain

if TYPE_CHECKING:
    from tuitune.latency.matrix import LatencyMatrix

# What a placement may cost, from the least to the most. No amount of one outweighs any of the next.
(
    ORDER,
    LATENCY,
    MANAGED_IRQ,
    MOVES_IRQS,
    CPU_0,
    SLOW_CORE,
    MOVES_PIN,
    CROWDED,
    ANCHOR,
    SPLIT,
    AWAY,
    REMOTE,
    UNSEATED,
) = (1 << 48 * level for level in range(13))
_WEIGHT = {need: 1 << 11 * need for need in Need}
# Measurements that are closer than this are taken to be equal.
_GRAIN_NS = 5
_SAMPLED_CORES = 8


class Floor:
    def __init__(
        self, situation: Situation, jobs: list[Job], feeds: list[Feed], matrix: "LatencyMatrix | None"
    ) -> None:
        self.situation = situation
        self.matrix = matrix
        self.taken: set[Core] = set()
        self.irq_cores: set[Core] = set()
        self._holders: dict[Core, set[int]] = {}
        for tid, cores in situation.claims.items():
            for core in cores:
                self._holders.setdefault(core, set()).add(tid)
        self._planned = {tid for job in jobs for tid in job.tids}
        self.awaited = sum(len(job.seats) for job in jobs)  # seats whose job has yet to be placed
        self._moving = {irq.number for feed in feeds if can_move(situation, feed) for irq in feed.irqs}
        self.queues_on = {feed: self._queues_on(feed) for feed in feeds}
        self._between: dict[tuple[CpuSet, CpuSet], int] = {}

    def free_cores(self, domain: Domain, own: set[int]) -> list[Core]:
        """Of two jobs that are pinned to one core, the first to ask keeps it."""
        free = []
        for core in domain.cores:
            holders = self._holders.get(core)
            if core not in self.taken and (not holders or (holders & own and holders <= self._planned)):
                free.append(core)
        return free

    def is_undisturbed(self, core: Core) -> bool:
        return 0 not in core and self.crowding.get(core, 0) < CROWDED

    def take(self, seating: dict[Seat, Core]) -> None:
        self.taken.update(seating.values())
        self.irq_cores.update(core for seat, core in seating.items() if seat.feed)
        for seat in seating:
            for core in seat.held:
                self._holders[core] -= seat.tids

    def cost(self, seat: Seat, core: Core, job: Job, home: Domain) -> int:
        weight = _WEIGHT[seat.need]
        if sum(cpu in seat.usable for cpu in core) < max(1, len(seat.parties)):
            return self.unseated(seat)
        topology, cost = self.situation.topology, self.crowding.get(core, 0)
        if job.nodes and topology.by_id[core[0]].node not in job.nodes:
            cost += REMOTE * weight
        if seat.need and core[0] not in home.cpus:
            cost += AWAY * weight
        if topology.by_id[core[0]].kind == "E":
            cost += SLOW_CORE * weight
        if 0 in core:
            cost += CPU_0 * weight
        if seat.feed:
            # The other goals deal all queues out afresh, so a busy one has no claim to its core.
            most = 2 if self.situation.goal == "latency" else 1
            cost += MOVES_IRQS * max(0, most - self.queues_on[seat.feed].get(core, 0))
        elif seat.held and core not in seat.held:
            cost += MOVES_PIN * len(seat.parties)
        return cost + LATENCY * self._remoteness.get(core, 0) * (seat.need + 1)

    def unseated(self, seat: Seat) -> int:
        return UNSEATED * _WEIGHT[seat.need]

    def between(self, one: Domain, other: Domain) -> int:
        """In grains of latency where that was measured, and otherwise in steps through the topology."""
        if (one.cpus, other.cpus) not in self._between:
            typical = self._median(one.cores[:2], other.cores[-2:])
            steps = self.situation.topology.distance(one.cores[0][0], other.cores[-1][0])
            self._between[one.cpus, other.cpus] = steps if typical is None else round(typical / _GRAIN_NS)
        return self._between[one.cpus, other.cpus]

    def _median(self, some: Iterable[Core], others: Iterable[Core]) -> float | None:
        matrix = self.matrix
        cells = [matrix.between(one[0], other[0]) for one in some for other in others if one != other] if matrix else []
        known = [cell for cell in cells if cell is not None]
        return median(known) if known else None

    @cached_property
    def _remoteness(self) -> dict[Core, int]:
        """How much further than the best of its domain a core is from the rest, as on a large mesh."""
        grains: dict[Core, int] = {}
        for domain in self.situation.topology.domains if self.matrix else ():
            others = domain.cores[:: max(1, len(domain.cores) // _SAMPLED_CORES)]
            typical = {core: ns for core in domain.cores if (ns := self._median([core], others)) is not None}
            grains |= {core: int((ns - min(typical.values())) // _GRAIN_NS) for core, ns in typical.items()}
        return grains

    @cached_property
    def crowding(self) -> dict[Core, int]:
        """From IRQs that this plan leaves where they are."""
        situation, costs = self.situation, dict[Core, int]()
        for irq in (*situation.busy_irqs, *(irq for feed in situation.busy_feeds for irq in feed.irqs)):
            if irq.number not in self._moving and (cpu := situation.cpu_of(irq)) is not None:
                cost = MANAGED_IRQ if irq.movable is False else CROWDED * (2 if situation.is_busy(irq) else 1)
                core = situation.topology.core_of[cpu]
                costs[core] = max(costs.get(core, 0), cost)
        return costs

    def _queues_on(self, feed: Feed) -> dict[Core, int]:
        """2 where it has a busy queue, and 1 where it has a quiet one that is pinned there."""
        situation, levels = self.situation, dict[Core, int]()
        for irq in feed.irqs:
            is_busy = situation.is_busy(irq)
            if (is_busy or len(irq.allowed or ()) == 1) and (cpu := situation.cpu_of(irq)) is not None:
                core = situation.topology.core_of[cpu]
                levels[core] = max(levels.get(core, 0), 1 + is_busy)
        return levels
