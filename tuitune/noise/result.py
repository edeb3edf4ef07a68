"""What a watch of some CPUs has found. Times are in seconds, and None is unknown."""

from itertools import accumulate
from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.model.layout import Layout

Kind = Literal["thread", "irq", "softirq", "timer", "ipi"]
Method = Literal["tracepoints", "counters"]

_TYPICAL_INTERRUPT = 2e-6


class Cause(NamedTuple):
    """As the kernel names it."""

    kind: Kind
    name: str
    id: int | None = None  # of a thread or an IRQ


class Tally(NamedTuple):
    times: int
    seconds: float | None = None  # less those of what interrupted it in turn
    longest: float | None = None

    @property
    def weight(self) -> float:
        """For ranking."""
        return self.times * _TYPICAL_INTERRUPT if self.seconds is None else self.seconds

    def plus(self, other: "Tally") -> "Tally":
        seconds = None if self.seconds is None or other.seconds is None else self.seconds + other.seconds
        longest = None if self.longest is None or other.longest is None else max(self.longest, other.longest)
        return Tally(self.times + other.times, seconds, longest)


Tallies = dict[Cause, Tally]


class Remedy(NamedTuple):
    text: str
    layout: Layout | None = None


class Source(NamedTuple):
    """Its texts are safe to print."""

    kind: Kind
    name: str
    tally: Tally
    owner: str | None = None  # a thread's VM, container or unit, or an IRQ's device
    remedy: Remedy | None = None


class Gaps(NamedTuple):
    """The moments in which a spinning loop did not run."""

    histogram: tuple[tuple[float, int], ...]  # the upper bound of a bucket, and its count, shortest first
    seconds: float
    longest: float
    loop_seconds: float  # of one turn

    @property
    def total(self) -> int:
        return sum(count for _, count in self.histogram)

    def percentile(self, percent: float) -> float:
        reached = zip(self.histogram, accumulate(count for _, count in self.histogram), strict=True)
        wanted = self.total * percent / 100
        return next((min(bound, self.longest) for (bound, _), count in reached if count >= wanted), 0.0)


class CpuNoise(NamedTuple):
    cpu: int
    sources: tuple[Source, ...]  # worst first
    workload: tuple[Source, ...] = ()  # what the CPU is there for
    lost_events: int = 0
    gaps: Gaps | None = None

    @property
    def weight(self) -> float:
        return sum(source.tally.weight for source in self.sources)

    @property
    def taken(self) -> float:
        """As far as is known."""
        return sum(source.tally.seconds or 0.0 for source in self.sources)


class Noise(NamedTuple):
    method: Method
    seconds: float
    cpus: tuple[CpuNoise, ...]  # worst first
    notes: tuple[str, ...] = ()
    is_simulated: bool = False

    @property
    def watched(self) -> CpuSet:
        return frozenset(each.cpu for each in self.cpus)
