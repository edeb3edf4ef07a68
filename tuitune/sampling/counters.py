"""Counters as the kernel prints them, and how much they rose."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Wrapping = NDArray[np.uint32]

_LARGEST_WRAP = 1 << 30


class Table(NamedTuple):
    """A row of counters for each CPU."""

    cpus: tuple[int, ...]
    counts: Counts


def parse_counts(text: str) -> Counts:
    """Decimal numbers between white space. Damaged text holds none."""
    try:
        # numpy would read nothing but spaces as one zero.
        return np.fromstring("" if text.isspace() else text, dtype=np.int64, sep=" ")
    except ValueError:
        return np.zeros(0, np.int64)


def rise(old: Wrapping, new: Wrapping, most: float) -> tuple[Wrapping, bool]:
    """How far rows of counters rose, given the most that one could have, and whether any row started again.

    A fall that no wrap explains is such a restart. That row's rise is unknown, and counts as none.
    """
    risen = new - old
    fell = new < old
    if not fell.any():
        return risen, False
    restarted = (fell & (risen > min(most, _LARGEST_WRAP))).any(axis=1)
    risen[restarted] = 0
    return risen, bool(restarted.any())
