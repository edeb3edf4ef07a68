"""A matrix at the resolution of a picture: each row and column is one CPU, a part of a group, or a whole group."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuitune.latency.matrix import Cells, LatencyMatrix, medians_by
from tuitune.model.text import printable

Cell = tuple[int, int]


class Grid(NamedTuple):
    bins: list[tuple[int, ...]]  # the CPUs of each row
    groups: list[str]  # each row's group, safe to print
    ns: Cells  # the median of a cell's pairs
    estimated: NDArray[np.bool_]  # most of them were not measured

    def starts_group(self, index: int) -> bool:
        return index == 0 or self.groups[index] != self.groups[index - 1]

    def index_of(self, cpu: int) -> int:
        return next((index for index, cpus in enumerate(self.bins) if cpu in cpus), 0)


def by_cpu(matrix: LatencyMatrix) -> Grid:
    cpus = [cpu for group in matrix.groups for cpu in group.cpus]
    rows = [matrix.row_of[cpu] for cpu in cpus]
    ns, measured = matrix.filled[np.ix_(rows, rows)], matrix.ns[np.ix_(rows, rows)]
    bins = [(cpu,) for cpu in cpus]
    return Grid(list(bins), _labels(matrix, bins), ns, np.isnan(measured) & np.isfinite(ns))


def by_group(matrix: LatencyMatrix) -> Grid:
    return _binned(matrix, [group.cpus for group in matrix.groups])


def at_most(matrix: LatencyMatrix, count: int) -> Grid:
    """The finest grid of at most `count` rows. A row is part of one group or, if need be, several whole ones."""
    if len(matrix.cpus) <= count:
        return by_cpu(matrix)
    runs = [group.cpus for group in matrix.groups]
    if len(runs) > count:
        step = -(-len(runs) // count)
        return _binned(matrix, [tuple(chain(*runs[start : start + step])) for start in range(0, len(runs), step)])
    size = next(size for size in range(2, len(matrix.cpus) + 1) if sum(-(-len(run) // size) for run in runs) <= count)
    parts = (part for run in runs for part in np.array_split(run, -(-len(run) // size)))
    return _binned(matrix, [tuple(part.tolist()) for part in parts])


def _binned(matrix: LatencyMatrix, bins: list[tuple[int, ...]]) -> Grid:
    size, number = len(bins), matrix.numbered(bins)
    kinds = number[:, None] * size + number
    # Siblings would make a small part of a group look closer than its cores are.
    filled = np.where(matrix.siblings, np.nan, matrix.filled)
    known = np.isfinite(filled)
    pairs, guessed = (
        np.bincount(kinds[cells], minlength=size * size) for cells in (known, known & np.isnan(matrix.ns))
    )
    ns = medians_by(kinds, filled, size * size)
    return Grid(bins, _labels(matrix, bins), ns.reshape(size, size), (2 * guessed > pairs).reshape(size, size))


def _labels(matrix: LatencyMatrix, bins: Sequence[Sequence[int]]) -> list[str]:
    return [printable(matrix.group_of[cpus[0]].label)[:12] for cpus in bins]
