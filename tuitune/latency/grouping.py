"""Finds the L3-level groups of a matrix from its numbers alone.

Joining the closest sets of CPUs first goes through levels: siblings, cores of one L3, domains, sockets. The groups are
what is joined below the first wide gap that is not the one above siblings. Two sets are as far apart as the geometric
mean of their pairs, so neither noise nor a few wild cells can bridge a gap.
"""

from typing import NamedTuple

import numpy as np

from tuitune.latency.matrix import Cells

# The narrower counts only where there is no wider: the cores of one L3 can be that much slower than another's.
_GAPS = (1.8, 1.5)
# Siblings exchange a line through their own L1, and no two separate cores are this close.
_SIBLING_NS = 15
# No line leaves its L3 this fast.
_SAME_L3_NS = 55


class _Join(NamedTuple):
    ns: float
    one: int  # a row of each set
    other: int


def find_groups(ns: Cells) -> list[list[int]]:
    """Rows that are close, in order. Rows without any measurement are a last group of their own."""
    is_measured = np.isfinite(ns).any(axis=1)
    rows, blank = np.flatnonzero(is_measured), np.flatnonzero(~is_measured).tolist()
    groups = _split(ns[np.ix_(rows, rows)]) if len(rows) else []
    return [*sorted(rows[sorted(group)].tolist() for group in groups), *([blank] if blank else [])]


def _split(ns: Cells) -> list[list[int]]:
    joins = _joins(ns)
    for gap in _GAPS:
        cuts = [cut for cut in range(1, len(joins)) if joins[cut].ns >= gap * joins[cut - 1].ns]
        for cut in cuts:
            groups = _joined(joins[:cut], len(ns))
            are_mostly_alone = 2 * sum(len(group) == 1 for group in groups) >= len(ns)
            if not (are_mostly_alone or _are_cores(groups, joins[cut - 1].ns, joins[cut].ns, cut == cuts[-1])):
                return _adopt_strays(groups, ns)
    return [list(range(len(ns)))]


def _are_cores(groups: list[list[int]], inside: float, outside: float, is_last_gap: bool) -> bool:
    """Sets of two can also be L3 domains: some EPYCs have two cores in each, and number them one after the other."""
    size = max(map(len, groups))
    if size > 2:
        return size <= 4 and inside < _SIBLING_NS and not is_last_gap
    are_far_apart = len(groups) > 2 and all(group[-1] - group[0] != 1 for group in groups)
    return inside < _SIBLING_NS or outside < _SAME_L3_NS or are_far_apart or not is_last_gap


def _joins(ns: Cells) -> list[_Join]:
    """Average linkage, closest first. Following nearest neighbours until two agree keeps it quadratic."""
    sums, counts = np.nan_to_num(np.log(ns)), np.isfinite(ns).astype(float)
    left, chain = np.arange(len(ns)), [0]
    joins: list[_Join] = []
    while len(left) > 1:
        one = chain[-1]
        means = np.divide(sums[one], counts[one], out=np.full(len(ns), np.inf), where=counts[one] > 0)
        others = left[left != one]
        other = int(others[means[others].argmin()])
        if len(chain) == 1 or means[other] < means[chain[-2]]:
            chain.append(other)
            continue
        other = chain[-2]
        joins.append(_Join(float(np.exp(means[other])), one, other))
        for table in (sums, counts):
            table[other] = table[:, other] = table[one] + table[other]
        left, chain = others, chain[:-2] or [other]
    return sorted(joins)


def _joined(joins: list[_Join], size: int) -> list[list[int]]:
    label = np.arange(size)
    for _, one, other in joins:
        label[label == label[one]] = label[other]
    return [np.flatnonzero(label == value).tolist() for value in np.unique(label)]


def _adopt_strays(groups: list[list[int]], ns: Cells) -> list[list[int]]:
    """A CPU that was busy while it was measured looks far from everything, but is still nearest to its own group."""
    distances = np.where(np.isnan(ns), np.inf, ns)
    kept = [group for group in groups if len(group) > 1]
    for (stray,) in (group for group in groups if len(group) == 1):
        min(kept, key=lambda group: float(np.median(distances[stray, group]))).append(stray)
    return kept
