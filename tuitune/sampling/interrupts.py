"""/proc/interrupts into rates. The file runs to megabytes and few rows change, so only those are parsed."""

from itertools import compress
from operator import ne
from typing import NamedTuple

import numpy as np

from tuitune.discover.interrupts import header_cpus, split_row
from tuitune.sampling.counters import Counts, parse_counts, rise

# Far above what one CPU can serve, and far below what mistaking a restart for a wrap would give.
_MOST_A_SECOND = 5e6


class IrqSample(NamedTuple):
    rates: dict[int, float]  # of the IRQs that fired
    cpus: dict[int, int]  # where each of them fired most
    by_cpu: dict[int, float]
    changed: bool  # whether the file differs at all
    reshaped: bool  # whether an IRQ came, went, was renamed or started again, or a CPU came or went


class _Row(NamedTuple):
    number: int
    tail: str
    line: str
    counts: Counts | None  # parsed when the row first changes


class IrqSampler:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._cpus: tuple[int, ...] = ()
        self._rows: list[_Row | None] = []
        self._places: dict[int, int] = {}

    def sample(self, text: str, seconds: float) -> IrqSample:
        """Without a positive interval the text only becomes the base of the next sample."""
        lines, old_lines = text.split("\n"), self._lines
        self._lines = lines
        if len(lines) == len(old_lines) and lines[0] == old_lines[0]:
            differing = list(compress(range(len(lines)), map(ne, lines, old_lines)))
            rows = [self._split(lines[index]) for index in differing]
            old_rows = [self._rows[index] for index in differing]
            if list(map(_identity, rows)) == list(map(_identity, old_rows)):
                for index, row in zip(differing, rows, strict=True):
                    self._rows[index] = row
                # Share the equal lines that the rows hold, or each would be in memory twice.
                self._lines = old_lines
                for index in differing:
                    old_lines[index] = lines[index]
                pairs = [(old, new) for old, new in zip(old_rows, rows, strict=True) if old and new]
                return self._rates(pairs, self._cpus, seconds)._replace(changed=bool(differing))
        return self._start_over(seconds)

    def numbers(self) -> set[int]:
        return set(self._places)

    def total(self, number: int) -> int:
        row = self._rows[self._places[number]] if number in self._places else None
        return int(_counts(row, len(self._cpus)).sum()) if row else 0

    def _start_over(self, seconds: float) -> IrqSample:
        old_cpus, self._cpus = self._cpus, header_cpus(self._lines[0])
        known = {_identity(row): row for row in self._rows if row}
        self._rows = [self._split(line, parse=False) for line in self._lines]
        self._places = {row.number: index for index, row in enumerate(self._rows) if row}
        pairs = [
            (old, row) for row in self._rows if row and (old := known.get(_identity(row))) and old.line != row.line
        ]
        sample = self._rates(pairs, old_cpus, seconds)
        is_same = old_cpus == self._cpus and known.keys() == {_identity(row) for row in self._rows if row}
        return sample._replace(reshaped=sample.reshaped or not is_same)

    def _split(self, line: str, *, parse: bool = True) -> _Row | None:
        row = split_row(line, len(self._cpus))
        if row.number is None:
            return None
        return _Row(row.number, row.tail, line, parse_counts(row.counts) if parse else None)

    def _rates(self, pairs: list[tuple[_Row, _Row]], old_cpus: tuple[int, ...], seconds: float) -> IrqSample:
        shape = len(old_cpus), len(self._cpus)
        counted = ((new.number, _counts(old, shape[0]), _counts(new, shape[1])) for old, new in pairs)
        whole = [(number, old, new) for number, old, new in counted if (len(old), len(new)) == shape]
        if not whole or not all(shape) or seconds <= 0:
            return IrqSample({}, {}, {}, changed=True, reshaped=False)
        numbers, old, new = map(np.array, zip(*whole, strict=True))
        if old_cpus != self._cpus:
            _, old_columns, columns = np.intersect1d(old_cpus, self._cpus, return_indices=True)
            old, kept = new.copy(), old[:, old_columns]
            old[:, columns] = kept
        risen = rise(old, new, _MOST_A_SECOND * seconds)
        sums = risen.sum(axis=1)
        fired = np.flatnonzero(sums)
        irqs = numbers[fired].tolist()
        return IrqSample(
            rates=dict(zip(irqs, (sums[fired] / seconds).tolist(), strict=True)),
            cpus=dict(zip(irqs, np.take(self._cpus, risen.argmax(axis=1)[fired]).tolist(), strict=True)),
            by_cpu=dict(zip(self._cpus, (risen.sum(axis=0) / seconds).tolist(), strict=True)),
            changed=True,
            # A driver that frees an IRQ and takes the same number again has also reset its affinity.
            reshaped=bool(len(fired) < len(whole) and (new < old)[sums == 0].any()),
        )


def _identity(row: _Row | None) -> tuple[int, str] | None:
    return None if row is None else (row.number, row.tail)


def _counts(row: _Row, columns: int) -> Counts:
    return parse_counts(split_row(row.line, columns).counts) if row.counts is None else row.counts
