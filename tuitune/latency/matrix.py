"""The latency between every pair of CPUs, and what stands in for the pairs that were not measured."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuitune.model.topology import Topology

Method = Literal["cas", "load-store"]
Origin = Literal["measured", "recorded", "simulated", "imported"]
Cells = NDArray[np.float64]

METHODS: tuple[Method, ...] = ("cas", "load-store")


class CacheGroup(NamedTuple):
    """CPUs that share an L3 cache."""

    label: str
    cpus: tuple[int, ...]
    package: int | None = None


@dataclass(frozen=True, eq=False)
class LatencyMatrix:
    """Half a round trip in nanoseconds. The arrays are symmetric, follow `cpus`, and are NaN where unknown."""

    method: Method | None  # None where an imported file does not say
    origin: Origin
    cpus: tuple[int, ...]
    ns: Cells
    spread: Cells  # the interquartile range of a pair's samples
    groups: tuple[CacheGroup, ...]  # every CPU is in exactly one
    cores: tuple[tuple[int, ...], ...] = ()  # SMT siblings
    group_noun: str = "group"
    model: str | None = None
    skipped: Mapping[int, str] = field(default_factory=dict)  # CPU to the reason
    taken_at: float | None = None  # seconds since the epoch
    seconds: float | None = None
    virtual: bool = False

    def between(self, one: int, other: int) -> float | None:
        """The measurement, or else the estimate."""
        return self._cell(self.filled, one, other)

    def spread_between(self, one: int, other: int) -> float | None:
        return self._cell(self.spread, one, other)

    def is_estimate(self, one: int, other: int) -> bool:
        return self._cell(self.ns, one, other) is None and self.between(one, other) is not None

    def only(self, cpus: Iterable[int]) -> "LatencyMatrix":
        kept = set(cpus)
        rows = [row for row, cpu in enumerate(self.cpus) if cpu in kept]
        groups = (group._replace(cpus=tuple(filter(kept.__contains__, group.cpus))) for group in self.groups)
        return replace(
            self,
            cpus=tuple(self.cpus[row] for row in rows),
            ns=self.ns[np.ix_(rows, rows)],
            spread=self.spread[np.ix_(rows, rows)],
            groups=tuple(group for group in groups if group.cpus),
            cores=tuple(filter(None, (tuple(filter(kept.__contains__, core)) for core in self.cores))),
            skipped={cpu: why for cpu, why in self.skipped.items() if cpu in kept},
        )

    @cached_property
    def row_of(self) -> Mapping[int, int]:
        return {cpu: row for row, cpu in enumerate(self.cpus)}

    @cached_property
    def group_of(self) -> Mapping[int, CacheGroup]:
        return {cpu: group for group in self.groups for cpu in group.cpus}

    @cached_property
    def pairs_known(self) -> int:
        return int(np.isfinite(self.ns).sum()) // 2

    @cached_property
    def pairs_estimated(self) -> int:
        return int(np.isfinite(self.filled).sum()) // 2 - self.pairs_known

    @cached_property
    def siblings(self) -> NDArray[np.bool_]:
        """Whether a cell's two CPUs are on one core."""
        core = self.numbered(self.cores)
        same: NDArray[np.bool_] = core[:, None] == core
        return same

    @cached_property
    def filled(self) -> Cells:
        """`ns`, with each gap filled from the median of its pair of groups."""
        skipped = np.isin(self.cpus, list(self.skipped))
        gaps = np.isnan(self.ns) & ~skipped & ~skipped[:, None]
        np.fill_diagonal(gaps, False)
        if not gaps.any():
            return self.ns
        group, count = self.numbered(group.cpus for group in self.groups), len(self.groups)
        # Siblings are far closer than the rest of their group, so they are a kind of their own.
        kinds = np.where(self.siblings, count * count, group[:, None] * count + group)
        return np.where(gaps, medians_by(kinds, self.ns, count * count + 1)[kinds], self.ns)

    def numbered(self, sets: Iterable[Iterable[int]]) -> NDArray[np.int64]:
        """For each row, the number of the set that holds its CPU. A CPU in none gets a negative number of its own."""
        number_of = {cpu: number for number, cpus in enumerate(sets) for cpu in cpus}
        return np.array([number_of.get(cpu, -1 - row) for row, cpu in enumerate(self.cpus)], dtype=np.int64)

    def _cell(self, cells: Cells, one: int, other: int) -> float | None:
        if one not in self.row_of or other not in self.row_of:
            return None
        value: float = cells.item(self.row_of[one], self.row_of[other])
        return None if value != value else value


def unknown_cells(size: int) -> Cells:
    return np.full((size, size), np.nan)


def medians_by(kinds: NDArray[np.int64], cells: Cells, count: int) -> Cells:
    """The median of the known cells of each kind below `count`, and NaN for a kind that has none."""
    known = np.isfinite(cells)
    kinds, values = kinds[known], cells[known]
    sizes = np.bincount(kinds, minlength=count)
    # One sort orders by kind and then by value, several times faster than lexsort.
    step = values.max(initial=0) + 1
    ordered = np.sort(kinds * step + values)
    present = np.flatnonzero(sizes)
    starts, sizes = (np.cumsum(sizes) - sizes)[present], sizes[present]
    medians = np.full(count, np.nan)
    medians[present] = (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2 - present * step
    return medians


def matrix_for(
    topology: Topology, method: Method, origin: Origin, ns: Cells | None = None, **details: Any
) -> LatencyMatrix:
    """A matrix of every online CPU in ascending order, grouped as the topology is."""
    cpus = tuple(sorted(topology.online))
    return LatencyMatrix(
        method=method,
        origin=origin,
        cpus=cpus,
        ns=unknown_cells(len(cpus)) if ns is None else np.where(np.eye(len(cpus), dtype=bool), np.nan, ns),
        spread=details.pop("spread", unknown_cells(len(cpus))),
        groups=tuple(
            CacheGroup(domain.label, tuple(sorted(domain.cpus)), domain.package) for domain in topology.domains
        ),
        cores=tuple(core for domain in topology.domains for core in domain.cores),
        group_noun="L3 domain" if topology.l3_word == "L3" else topology.l3_word,
        model=topology.model,
        **details,
    )
