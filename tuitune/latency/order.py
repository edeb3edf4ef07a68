"""The order of the pairs, chosen so that the picture is useful long before it is complete."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, combinations_with_replacement

from tuitune.latency.matrix import LatencyMatrix
from tuitune.latency.probe import Pair

_PAIRS_A_BLOCK = 3


def ordered_pairs(matrix: LatencyMatrix) -> Iterator[Pair]:
    """Every pair of CPUs that are not skipped, once: a few for each two groups, then cores, then SMT siblings."""
    usable = matrix.only(set(matrix.cpus) - set(matrix.skipped))
    later_threads = {cpu for core in usable.cores for cpu in core[1:]}
    groups = [[cpu for cpu in group.cpus if cpu not in later_threads] for group in usable.groups]
    siblings = [pair for core in usable.cores for pair in combinations(core, 2)]
    stages = chain(
        _first_of_groups([group for group in groups if group]),
        # No other pair says anything about siblings, so their estimate needs a few of its own.
        siblings[:_PAIRS_A_BLOCK],
        _by_diagonals([cpu for group in groups for cpu in group]),
        siblings,
        _by_diagonals(usable.cpus),
    )
    seen: set[Pair] = set()
    for one, other in stages:
        pair = (one, other) if one > other else (other, one)
        if one != other and pair not in seen:
            seen.add(pair)
            yield pair


def _first_of_groups(groups: Sequence[Sequence[int]]) -> Iterator[Pair]:
    for turn in range(_PAIRS_A_BLOCK):
        for first, second in combinations_with_replacement(groups, 2):
            # From the start, the middle and the end of each group, in case its cores are not all alike.
            one, other = (turn * len(group) // _PAIRS_A_BLOCK for group in (first, second))
            yield first[one], second[(other + 1) % len(second)]


def _by_diagonals(cpus: Sequence[int]) -> Iterator[Pair]:
    """Unlike going row by row, this never keeps one CPU busy for long."""
    for distance in range(1, len(cpus)):
        yield from zip(cpus, cpus[distance:], strict=False)
