"""Counters as the kernel prints them, and how much they rose."""

import numpy as np
from numpy.typing import NDArray

from tuitune.discover.interrupts import read_interrupts
from tuitune.system.base import System

Counts = NDArray[np.int64]

_WRAP = 1 << 32


def parse_counts(text: str) -> Counts:
    """Decimal numbers between white space. Damaged text holds none."""
    try:
        # numpy would read nothing but spaces as one zero.
        return np.fromstring("" if text.isspace() else text, dtype=np.int64, sep=" ")
    except ValueError:
        return np.zeros(0, np.int64)


def rise(old: Counts, new: Counts, most: float) -> Counts:
    """How far rows of 32-bit counters rose, given the most that one could have.

    A fall that no wrap explains means that the row has started again, and then its rise is unknown and counts as none.
    """
    risen = new - old
    fell = risen < 0
    if fell.any():
        risen[fell] += _WRAP
        risen[(fell & ((risen < 0) | (risen > min(most, _WRAP // 4)))).any(axis=-1)] = 0
    return risen


def irq_totals(system: System) -> dict[int, int]:
    rows = read_interrupts(system).rows
    return {number: int(parse_counts(row.counts).sum()) for row in rows if (number := row.number) is not None}
