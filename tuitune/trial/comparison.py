"""Whether two series of runs differ.

Each round runs every layout once, in random order, so a round's two values are a pair: drift cancels, and between
identical layouts a difference is as likely to fall one way as the other, whatever the noise looks like. That is all
that Wilcoxon's signed-rank interval assumes. The change is its centre, the Hodges-Lehmann estimate.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement, count
from math import expm1, log
from statistics import median
from typing import Literal, NamedTuple

Verdict = Literal["better", "worse", "unclear"]

TRIVIAL = 0.01
MAX_ROUNDS = 200
_RISK = 0.05


class Comparison(NamedTuple):
    """Shares of the reference: -0.1 is 10% less."""

    change: float
    interval: tuple[float, float] | None  # None after too few rounds
    verdict: Verdict


def compare(
    reference: Sequence[float],
    runs: Sequence[float],
    *,
    higher_is_better: bool,
    trivial: float = TRIVIAL,
    comparisons: int = 1,
) -> Comparison:
    """The intervals of all of a trial's `comparisons` hold together, so more layouts bring no more false verdicts."""
    pairs = list(zip(reference, runs, strict=True))
    as_ratios = min(*reference, *runs) > 0
    if as_ratios:
        differences = [log(run / before) for before, run in pairs]
    else:
        # A count, such as of drops, can be zero.
        unit = abs(median(reference)) or max(map(abs, [*reference, *runs])) or 1
        differences = [(run - before) / unit for before, run in pairs]
    averages = sorted((one + other) / 2 for one, other in combinations_with_replacement(differences, 2))
    as_share = expm1 if as_ratios else float
    change, trim = as_share(median(averages)), _trim(len(pairs), comparisons)
    if trim < 0:
        return Comparison(change, None, "unclear")
    low, high = as_share(averages[trim]), as_share(averages[-1 - trim])
    if -trivial <= high and low <= trivial:
        return Comparison(change, (low, high), "unclear")
    return Comparison(change, (low, high), "better" if (low > 0) == higher_is_better else "worse")


def fewest_rounds(comparisons: int) -> int:
    """With fewer there is no interval."""
    return next(rounds for rounds in count(1) if _trim(rounds, comparisons) >= 0)


def default_rounds(comparisons: int) -> int:
    """Enough that one wild round, which is in `rounds` of the averages, cannot stand in the way of a verdict."""
    return next(rounds for rounds in count(1) if _trim(rounds, comparisons) >= rounds)


@cache
def _trim(rounds: int, comparisons: int) -> int:
    """How many averages lie beyond each end of the interval: the critical value of the signed-rank sum, or -1."""
    ways = [1]  # to reach each sum of ranks
    for rank in range(1, rounds + 1):
        ways = [without + with_it for without, with_it in zip(ways + [0] * rank, [0] * rank + ways, strict=True)]
    allowed = _RISK / 2 / comparisons * 2**rounds
    return sum(tail <= allowed for tail in accumulate(ways)) - 1
