"""Which cores are the better ones, where nothing else tells them apart."""

from collections.abc import Iterable
from functools import cached_property
from statistics import median
from typing import TYPE_CHECKING

from tuitune.advice.situation import Core, Feed, Situation
from tuitune.model.cpus import CpuSet
from tuitune.model.topology import Domain

if TYPE_CHECKING:
    from tuitune.latency.matrix import LatencyMatrix

# Measurements that are closer than this are taken to be equal.
_GRAIN_NS = 5
_SAMPLED_CORES = 8


class CoreOrder:
    def __init__(
        self, situation: Situation, matrix: "LatencyMatrix | None" = None, moving: Iterable[Feed] = ()
    ) -> None:
        """The queues of the `moving` NICs will be dealt out again, so they are in nobody's way."""
        self._moving = {irq.number for feed in moving for irq in feed.irqs if irq.movable is not False}
        self._situation = situation
        self._matrix = matrix
        self._between: dict[tuple[CpuSet, CpuSet], int] = {}

    def rank(self, core: Core) -> tuple[bool, int, int]:
        """Lower is better."""
        top_mhz = self._situation.topology.top_mhz.get(core[0], 0)
        return core in self._with_busy_irqs, -top_mhz, self._remoteness.get(core, 0)

    def between(self, one: Domain, other: Domain) -> int:
        """In grains of latency where that was measured, and otherwise in steps through the topology."""
        if (one.cpus, other.cpus) not in self._between:
            typical = self._median(one.cores[:2], other.cores[-2:])
            steps = self._situation.topology.distance(one.cores[0][0], other.cores[-1][0])
            self._between[one.cpus, other.cpus] = steps if typical is None else round(typical / _GRAIN_NS)
        return self._between[one.cpus, other.cpus]

    def _median(self, some: Iterable[Core], others: Iterable[Core]) -> float | None:
        matrix = self._matrix
        cells = [matrix.between(one[0], other[0]) for one in some for other in others if one != other] if matrix else []
        known = [cell for cell in cells if cell is not None]
        return median(known) if known else None

    @cached_property
    def _remoteness(self) -> dict[Core, int]:
        """How much further than the best of its domain a core is from the rest, as on a large mesh."""
        grains: dict[Core, int] = {}
        for domain in self._situation.topology.domains if self._matrix else ():
            others = domain.cores[:: max(1, len(domain.cores) // _SAMPLED_CORES)]
            typical = {core: ns for core in domain.cores if (ns := self._median([core], others)) is not None}
            grains |= {core: int((ns - min(typical.values())) // _GRAIN_NS) for core, ns in typical.items()}
        return grains

    @cached_property
    def _with_busy_irqs(self) -> set[Core]:
        cpus = (self._situation.cpu_of(irq) for irq in self._situation.busy_irqs if irq.number not in self._moving)
        return self._situation.cores_in(cpu for cpu in cpus if cpu is not None)
