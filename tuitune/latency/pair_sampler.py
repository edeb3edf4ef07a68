"""Fills a matrix from a source of samples, one pair at a time."""

import time
from collections import Counter, deque
from dataclasses import replace
from math import comb, sqrt
from statistics import quantiles

import numpy as np

from tuitune.latency.matrix import LatencyMatrix
from tuitune.latency.order import ordered_pairs
from tuitune.latency.probe import Miss, Pair, PairTimer
from tuitune.wording.progress import Progress

# A pair is done when its median is known to within this share, or after this many visits.
_TIGHT = 0.025
_VISITS = 4
# The standard error of a median is this many interquartile ranges, over the root of the number of samples.
_ERROR_PER_RANGE = 0.93

# A busy CPU can miss a deadline by chance; a held one keeps missing it.
_MISSES_ALLOWED = {"refused": 0, "moved": 2, "held": 2, "late": 2}
_WHY_SKIPPED = {
    "refused": "offline or outside the cpuset",
    "moved": "the probe was moved off it",
    "held": "held by a real-time or polling thread",
    "late": "too busy, or a virtual CPU that shares its host CPU",
}

# Long enough to spread the cost of asking, and short enough that stopping feels instant.
_BATCH_SECONDS = 0.05
_MAX_BATCH = 64


class PairSampler:
    def __init__(self, blank: LatencyMatrix, source: PairTimer) -> None:
        self._blank = blank
        self._source = source
        self._ns, self._spread = blank.ns.copy(), blank.spread.copy()
        self._skipped = dict(blank.skipped)
        self._fresh = ordered_pairs(blank)
        self._again: deque[Pair] = deque()
        self._visits: dict[Pair, list[list[float]]] = {}
        self._misses: Counter[Miss] = Counter()
        self._batch_size = 4
        self._seconds = 0.0

    def step(self) -> bool:
        """Measures for a moment. False when there was nothing left."""
        batch = self._next_batch()
        if not batch:
            return False
        self._source.start()
        started = time.perf_counter()
        readings = self._source.sample(batch)
        for pair, reading in zip(batch, readings, strict=False):
            if isinstance(reading, Miss):
                self._record_miss(pair, reading)
            else:
                self._record(pair, reading)
        self._again.extend(batch[len(readings) :])
        seconds = time.perf_counter() - started
        self._seconds += seconds
        self._batch_size = max(1, min(int(len(readings) * _BATCH_SECONDS / seconds), _MAX_BATCH))
        return True

    def matrix(self) -> LatencyMatrix:
        """What is known now. Later steps do not change it."""
        return replace(
            self._blank,
            ns=self._ns.copy(),
            spread=self._spread.copy(),
            skipped=dict(sorted(self._skipped.items())),
            seconds=self._seconds,
        )

    def progress(self) -> Progress:
        usable = ~np.isin(self._blank.cpus, list(self._skipped))
        done = int(np.isfinite(self._ns[np.ix_(usable, usable)]).sum()) // 2
        total = comb(int(usable.sum()), 2)
        return Progress(done, total, "pairs", self._seconds / done * (total - done) if done else None)

    def _next_batch(self) -> list[Pair]:
        batch: list[Pair] = []
        while len(batch) < self._batch_size:
            pair = self._again.popleft() if self._again else next(self._fresh, None)
            if pair is None:
                break
            if self._skipped.keys().isdisjoint(pair):
                batch.append(pair)
        return batch

    def _record(self, pair: Pair, samples: list[float]) -> None:
        visits = [*self._visits.pop(pair, []), samples]
        pooled = [sample for visit in visits for sample in visit]
        low, median, high = quantiles(pooled)
        one, other = (self._blank.row_of[cpu] for cpu in pair)
        # Lines differ by their place in the cache, so a wide spread can still have a median that no visit moves.
        is_settled = abs(median - self._ns.item(one, other)) <= _TIGHT * median
        is_tight = _ERROR_PER_RANGE * (high - low) / sqrt(len(pooled)) <= _TIGHT * median
        self._ns[one, other] = self._ns[other, one] = median
        self._spread[one, other] = self._spread[other, one] = high - low
        if not (is_tight or is_settled or len(visits) == _VISITS):
            self._visits[pair] = visits
            self._again.append(pair)

    def _record_miss(self, pair: Pair, miss: Miss) -> None:
        self._misses[miss] += 1
        if self._misses[miss] > _MISSES_ALLOWED[miss.kind]:
            self._skipped[miss.cpu] = _WHY_SKIPPED[miss.kind]
        self._again.append(pair)
