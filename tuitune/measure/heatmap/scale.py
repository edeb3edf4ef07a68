"""From nanoseconds to a colour, or to a glyph where there is none."""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuitune.measure.matrix import Cells, LatencyMatrix

# Steps of viridis. Its lightness only rises, so it reads with any colour blindness and in grey.
PALETTE = (
    "#440154", "#482173", "#433e85", "#38588c", "#2d708e", "#25858e",
    "#1e9b8a", "#2ab07f", "#52c569", "#86d549", "#c2df23", "#fde725",
)  # fmt: skip
LEVELS = len(PALETTE)
# Estimates have the same lightness without the colour.
GREYS = tuple("#" + f"{52 + level * 16:02x}" * 3 for level in range(LEVELS))

# A machine whose pairs are all alike should not look as if some were far apart.
_LEAST_RANGE = 2.0


def ink_on(level: int) -> str:
    return "#ffffff" if level < LEVELS // 2 else "#000000"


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

    def level(self, ns: float) -> int:
        return min(int(log(max(ns, self.low) / self.low, self.high / self.low) * LEVELS), LEVELS - 1)

    def levels(self, cells: Cells) -> NDArray[np.int64]:
        """-1 where a cell is unknown."""
        shares = np.log(np.maximum(cells, self.low) / self.low) / log(self.high / self.low)
        return np.nan_to_num(np.minimum(shares * LEVELS, LEVELS - 1), nan=-1).astype(np.int64)

    def at(self, share: float) -> float:
        return float(self.low * (self.high / self.low) ** share)
