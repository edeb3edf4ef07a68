"""Whether two series of runs differ.

Each round runs every layout once, in random order, so a round's two values are a pair: drift cancels, and between
identical layouts a difference is as likely to fall one way as the other, whatever the noise looks like. That is all
that Wilcoxon's signed-rank interval and the sign interval assume. The change is the centre of the interval.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement, count
from math import comb, expm1, log
from statistics import median
from typing import Literal, NamedTuple

Verdict = Literal["better", "worse", "unclear"]
WhyUnclear = Literal["few-rounds", "noisy", "small", "negligible"]

TRIVIAL = 0.01
RISK = 0.05
# Where runs fall into bands, the large jumps between them take the high ranks, and signs alone tell more. That takes
# many rounds, so a shorter trial spends none of its risk on it.
_ROUNDS_FOR_SIGNS = 30
_WIDEST_SLACK = 0.02


class Comparison(NamedTuple):
    """Shares of the reference: -0.1 is 10% less."""

    change: float
    interval: tuple[float, float] | None  # None after too few rounds
    verdict: Verdict
    why_unclear: WhyUnclear | None = None

    @property
    def is_settled(self) -> bool:
        return self.why_unclear in (None, "negligible")


def compare(
    reference: Sequence[float],
    runs: Sequence[float],
    *,
    higher_is_better: bool,
    trivial: float = TRIVIAL,
    risk: float = RISK,
) -> Comparison:
    """`risk` is the chance that the interval misses the truth."""
    pairs = list(zip(reference, runs, strict=True))
    as_ratios = min(*reference, *runs) > 0
    if as_ratios:
        differences = [log(run / before) for before, run in pairs]
    else:
        # A count, such as of drops, can be zero.
        unit = abs(median(reference)) or max(map(abs, [*reference, *runs])) or 1
        differences = [(run - before) / unit for before, run in pairs]
    as_share = expm1 if as_ratios else float

    def judged(estimates: list[float], trim: int) -> Comparison:
        estimates.sort()
        change = as_share(median(estimates))
        if trim < 0:
            return Comparison(change, None, "unclear", "few-rounds")
        low, high = as_share(estimates[trim]), as_share(estimates[-1 - trim])
        if -trivial <= high and low <= trivial:
            return Comparison(change, (low, high), "unclear", _why_unclear(change, low, high, trivial))
        return Comparison(change, (low, high), "better" if (low > 0) == higher_is_better else "worse")

    averages = [(one + other) / 2 for one, other in combinations_with_replacement(differences, 2)]
    if len(pairs) < _ROUNDS_FOR_SIGNS:
        return judged(averages, _rank_trim(len(pairs), risk))
    by_ranks = judged(averages, _rank_trim(len(pairs), risk / 2))
    by_signs = judged(differences, _sign_trim(len(pairs), risk / 2))
    # Signs overlook what a layout does to a minority of the runs, so they never get to call it negligible.
    return by_signs if by_ranks.verdict == "unclear" != by_signs.verdict else by_ranks


def narrow(trivial: float) -> float:
    """How far from zero a narrow interval reaches. Within `trivial` itself, ordinary noise would hardly ever fit."""
    return trivial + min(2 * trivial, _WIDEST_SLACK)


def _why_unclear(change: float, low: float, high: float, trivial: float) -> WhyUnclear:
    if max(-low, high) > narrow(trivial):
        return "noisy"
    return "negligible" if abs(change) <= trivial else "small"


def fewest_rounds(risk: float) -> int:
    """With fewer there is no interval."""
    return next(rounds for rounds in count(1) if _rank_trim(rounds, risk) >= 0)


def _rank_trim(rounds: int, risk: float) -> int:
    return _trim(_rank_sums(rounds), risk)


def _sign_trim(rounds: int, risk: float) -> int:
    return _trim([comb(rounds, positive) for positive in range(rounds + 1)], risk)


def _trim(ways: Sequence[float], risk: float) -> int:
    """How many estimates lie beyond each end of the interval: the statistic's critical value, or -1."""
    allowed = risk / 2 * sum(ways)
    return next(value for value, tail in enumerate(accumulate(ways)) if tail > allowed) - 1


@cache
def _rank_sums(rounds: int) -> list[float]:
    """In how many ways the signs can give each sum of ranks."""
    ways = [1.0]
    for rank in range(1, rounds + 1):
        ways = [without + with_it for without, with_it in zip(ways + [0] * rank, [0] * rank + ways, strict=True)]
    return ways
