"""From nanoseconds to a step of a colour scale."""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuitune.latency.matrix import Cells, LatencyMatrix

# A machine whose pairs are all alike should not look as if some were far apart.
_LEAST_RANGE = 2.0


class Scale(NamedTuple):
    """Logarithmic, since what matters is how many times slower a pair is."""

    low: float
    high: float

    @staticmethod
    def of(matrix: LatencyMatrix) -> "Scale":
        values = matrix.ns[np.isfinite(matrix.ns)]
        if not len(values):
            return Scale(1, _LEAST_RANGE)
        # One disturbed pair must not flatten the rest.
        low, high = max(float(values.min()), 0.1), float(np.quantile(values, 0.995))
        return Scale(low, max(high, low * _LEAST_RANGE))

    def share(self, ns: float) -> float:
        """From 0 for the closest pair to 1 for the farthest."""
        return min(log(max(ns, self.low) / self.low, self.high / self.low), 1)

    def steps(self, cells: Cells, count: int) -> NDArray[np.int64]:
        """Each cell's step of `count`, and -1 where it is unknown."""
        shares = np.log(np.maximum(cells, self.low) / self.low) / log(self.high / self.low)
        return np.nan_to_num(np.minimum(shares * count, count - 1), nan=-1).astype(np.int64)

    def at(self, share: float) -> float:
        return float(self.low * (self.high / self.low) ** share)
