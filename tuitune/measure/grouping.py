"""Finds the L3-level groups of a matrix from its numbers alone.

Joining the closest CPUs first builds a spanning tree whose edges come in levels: siblings, cores of one L3, domains,
sockets. The groups are what is joined below the first wide gap that is not the one above siblings.
"""

import numpy as np

from tuitune.measure.matrix import Cells

# Inside one L3 the next edge is at most 1.4 times as long on the published matrices; leaving it is at least 3.4 times.
_GAP = 1.8
# Siblings exchange a line through their own L1. No two separate cores are this close.
_SIBLING_NS = 15

Edge = tuple[float, int, int]


def find_groups(ns: Cells) -> list[list[int]]:
    """Rows that are close, in order. Rows without any measurement are a last group of their own."""
    distances = np.where(np.isnan(ns), np.inf, ns)
    is_measured = np.isfinite(ns).any(axis=1)
    rows, blank = np.flatnonzero(is_measured), np.flatnonzero(~is_measured).tolist()
    groups = _split(distances[np.ix_(rows, rows)]) if len(rows) else []
    return [*sorted(rows[sorted(group)].tolist() for group in groups), *([blank] if blank else [])]


def _split(distances: Cells) -> list[list[int]]:
    edges = _spanning_tree(distances)
    gaps = [count for count in range(1, len(edges)) if edges[count][0] >= _GAP * edges[count - 1][0]]
    for count in gaps:
        groups = _joined(edges[:count], len(distances))
        in_pairs = max(map(len, groups)) <= 2
        are_siblings = in_pairs and (count != gaps[-1] or edges[count - 1][0] < _SIBLING_NS)
        are_mostly_alone = 2 * sum(len(group) == 1 for group in groups) >= len(distances)
        if not (are_siblings or are_mostly_alone):
            return _adopt_strays(groups, distances)
    return [list(range(len(distances)))]


def _spanning_tree(distances: Cells) -> list[Edge]:
    size = len(distances)
    outside, nearest, reach = np.arange(1, size), np.zeros(size, dtype=int), distances[0].copy()
    edges = []
    while len(outside):
        row = int(outside[reach[outside].argmin()])
        edges.append((float(reach[row]), row, int(nearest[row])))
        outside = outside[outside != row]
        nearest[distances[row] < reach] = row
        reach = np.minimum(reach, distances[row])
    return sorted(edges)


def _joined(edges: list[Edge], size: int) -> list[list[int]]:
    label = np.arange(size)
    for _, one, other in edges:
        label[label == label[one]] = label[other]
    return [np.flatnonzero(label == value).tolist() for value in np.unique(label)]


def _adopt_strays(groups: list[list[int]], distances: Cells) -> list[list[int]]:
    """A CPU that was busy while it was measured looks far from everything, but is still nearest to its own group."""
    kept = [group for group in groups if len(group) > 1]
    for (stray,) in (group for group in groups if len(group) == 1):
        min(kept, key=lambda group: float(np.median(distances[stray, group]))).append(stray)
    return kept
