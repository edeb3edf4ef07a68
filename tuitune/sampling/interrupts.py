"""/proc/interrupts into rates. The file runs to megabytes and few rows change, so only those are parsed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, compress
from operator import not_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuitune.discover.irq.interrupts import COUNT_WIDTH, InterruptRow, header_cpus, split_row
from tuitune.sampling.counters import Table, Wrapping, parse_counts, rise

# Far above what one CPU can serve, and far below what mistaking a restart for a wrap would give.
_MOST_A_SECOND = 5e6
# Few enough that their text stays in the cache through the passes over it.
_ROWS_AT_ONCE = 64
# By a row's label, or by a numbered row's handler: x86, Hyper-V, ppc (which has two LOC rows), s390, arm and RISC-V.
# x86 counts TLB shootdowns under CAL as well.
_LOCAL_LABELS = {"timers": re.compile(r"LOC|HVS|CLK"), "ipis": re.compile(r"RES|CAL|IWI|DBL|EMS|EXC|IPI[0-9]+")}
_LOCAL_HANDLERS = re.compile(r" (?:(?P<timers>arch_timer|riscv-timer|twd)|(?P<ipis>IPI(?:-[0-9]+)?))$")


class IrqSample(NamedTuple):
    rates: dict[int, float]  # of the IRQs that fired
    cpus: dict[int, int]  # where each of them fired most
    by_cpu: dict[int, float]
    changed: bool  # whether the file differs at all
    reshaped: bool  # whether an IRQ came, went, was renamed or started again, or a CPU came or went


def local_kind(row: InterruptRow) -> str | None:
    """Whether a row counts "timers" or "ipis"."""
    if row.number is None:
        return next((kind for kind, labels in _LOCAL_LABELS.items() if labels.fullmatch(row.label)), None)
    found = _LOCAL_HANDLERS.search(row.tail[-16:])
    return found.lastgroup if found else None


class _Line(NamedTuple):
    """The text around a line's counts, and its row in the matrix if it is a whole numbered IRQ's."""

    head: str
    tail: str
    row: int | None


class _Table:
    """One reading, which can take in a later one whose lines lie at the same offsets."""

    def __init__(self, text: str) -> None:
        self._texts = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
        self._starts = [0, *accumulate(map(len, self._texts))]
        self._size = len(text)
        self.cpus = header_cpus(self._texts[0])
        self.tails: dict[int, str] = {}
        self.rows: dict[int, int] = {}
        self._local: dict[str, list[int]] = {}
        self._lines = [_Line(self._texts[0], "", None)]
        counts: list[str] = []
        for line in self._texts[1:]:
            self._lines.append(self._enter(line, counts))
        self.numbers = np.array(list(self.rows), np.int64)
        self.counts = parse_rows(counts, len(self.cpus))

    def _enter(self, line: str, counts: list[str]) -> _Line:
        row = split_row(line, len(self.cpus))
        head = line[: line.find(":") + 1]
        if kind := local_kind(row):
            self._local.setdefault(kind, []).append(len(self._lines))
        if row.number is None or row.number in self.tails:
            return _Line(head, "\n", None)
        self.tails[row.number] = row.tail
        width = COUNT_WIDTH * len(self.cpus)
        if not self.cpus or (len(row.counts) != width and len(row.counts.split()) != len(self.cpus)):
            return _Line(line, "", None)
        self.rows[row.number] = len(counts)
        counts.append(row.counts)
        return _Line(head, line[len(head) + len(row.counts) :], len(counts) - 1)

    def local_counts(self) -> dict[str, Table]:
        tables = {}
        for kind, indexes in self._local.items():
            rows = [parse_counts(split_row(self._texts[index], len(self.cpus)).counts) for index in indexes]
            if whole := [row for row in rows if len(row) == len(self.cpus)]:
                tables[kind] = Table(self.cpus, sum(whole[1:], whole[0]).reshape(-1, 1))
        return tables

    def take_in(self, text: str) -> tuple[bool, list[int], Wrapping] | None:
        """Whether anything differs, and the rows that do with their old counts. None if more than counts differ."""
        if len(text) != self._size:
            return None
        # Compared in place: merely splitting the text into lines would cost more than all the rest.
        differing = list(compress(range(len(self._texts)), map(not_, map(text.startswith, self._texts, self._starts))))
        rows, counts = [], []
        for index in differing:
            head, tail, row = self._lines[index]
            line = self._texts[index] = text[self._starts[index] : self._starts[index + 1]]
            if not (line.startswith(head) and line.endswith(tail)):
                return None
            if row is not None:
                rows.append(row)
                counts.append(line[len(head) : -len(tail)])
        old = self.counts[rows]
        self.counts[rows] = parse_rows(counts, len(self.cpus))
        return bool(differing), rows, old


class _CountsByCpu(Mapping[int, Mapping[int, int]]):
    """A view of the latest reading. A large machine has a million counts, and few are ever asked for."""

    def __init__(self, table: _Table) -> None:
        self._table = table

    def __getitem__(self, number: int) -> dict[int, int]:
        row = self._table.counts[self._table.rows[number]]
        columns = row.nonzero()[0]
        return dict(zip(map(self._table.cpus.__getitem__, columns.tolist()), row[columns].tolist(), strict=True))

    def __iter__(self) -> Iterator[int]:
        return iter(self._table.rows)

    def __len__(self) -> int:
        return len(self._table.rows)


class IrqSampler:
    def __init__(self) -> None:
        self._table = _Table("\n")

    def sample(self, text: str, seconds: float) -> IrqSample:
        """Without a positive interval the text only becomes the base of the next sample."""
        old = self._table
        if not text.endswith("\n"):
            text += "\n"
        if update := old.take_in(text):
            changed, rows, before = update
            return _rates(old.numbers[rows], old.cpus, before, old.counts[rows], seconds)._replace(changed=changed)
        new = self._table = _Table(text)
        kept = [number for number in new.rows if number in old.rows and old.tails[number] == new.tails[number]]
        after = new.counts[[new.rows[number] for number in kept]]
        before = after.copy()
        _, old_columns, columns = np.intersect1d(np.array(old.cpus, int), np.array(new.cpus, int), return_indices=True)
        before[:, columns] = old.counts[[old.rows[number] for number in kept]][:, old_columns]
        sample = _rates(np.array(kept, np.int64), new.cpus, before, after, seconds)
        return sample._replace(reshaped=sample.reshaped or (old.cpus, old.tails) != (new.cpus, new.tails))

    def local_counts(self) -> dict[str, Table]:
        """Each CPU's timer interrupts and IPIs at the last sample, as far as the file has rows for them."""
        return self._table.local_counts()

    def numbers(self) -> set[int]:
        return set(self._table.tails)

    @property
    def counts(self) -> Mapping[int, Mapping[int, int]]:
        return _CountsByCpu(self._table)


def parse_rows(rows: Sequence[str], columns: int) -> Wrapping:
    counts = np.zeros((len(rows), columns), np.uint32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some, into = rows[start : start + _ROWS_AT_ONCE], counts[start : start + _ROWS_AT_ONCE]
        if not _parse_aligned(some, into):
            for text, row in zip(some, into, strict=True):
                numbers = parse_counts(text)[:columns]
                row[: len(numbers)] = numbers
    return counts


def _parse_aligned(rows: Sequence[str], into: Wrapping) -> bool:
    """The kernel right-aligns each count in a fixed width, so every count's digits can be summed at once."""
    if any(len(row) != COUNT_WIDTH * into.shape[1] for row in rows):
        return False
    text = "".join(rows).encode("ascii", "replace")
    places: NDArray[np.uint8] = np.frombuffer(text, np.uint8).reshape(-1, COUNT_WIDTH).T.copy()
    if places[0].max() != ord(" ") or places[-1].min() < ord("0"):
        return False
    places &= 0x0F  # a digit's value, and zero for a space
    counts = into.reshape(-1)
    for pair in places[1::2] * 10 + places[2::2]:
        counts *= 100
        counts += pair
    return True


def _rates(numbers: NDArray[np.int64], cpus: Sequence[int], old: Wrapping, new: Wrapping, seconds: float) -> IrqSample:
    if seconds <= 0 or not new.size:
        return IrqSample({}, {}, {}, changed=True, reshaped=False)
    risen, restarted = rise(old, new, _MOST_A_SECOND * seconds)
    sums = risen.sum(axis=1)
    fired = np.flatnonzero(sums)
    irqs = numbers[fired].tolist()
    return IrqSample(
        rates=dict(zip(irqs, (sums[fired] / seconds).tolist(), strict=True)),
        cpus=dict(zip(irqs, np.take(cpus, risen.argmax(axis=1)[fired]).tolist(), strict=True)),
        by_cpu=dict(zip(cpus, (risen.sum(axis=0) / seconds).tolist(), strict=True)),
        changed=True,
        # A driver that frees an IRQ and takes the same number again has also reset its affinity.
        reshaped=restarted,
    )
