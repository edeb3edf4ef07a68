"""Splits /proc/interrupts into its columns and rows."""

import re
from functools import lru_cache
from typing import NamedTuple

from tuitune.system.base import System

INTERRUPTS = "/proc/interrupts"
COUNT_WIDTH = 11  # " %10u"

_CPU = re.compile(r"CPU([0-9]{1,4})\b")
# A chip's name may hold spaces ("SiFive PLIC"). A hwirq, a trigger or the two spaces before the handlers end it.
# It is compiled on first use, which a pin of one process never comes to.
_TAIL = r"""(?sx)
    (\S*+ (?: (?:\ (?!Level|Edge)[A-Za-z]\S*+){1,3} (?=\s\s | \s[0-9]++(?:\s\s|-[a-z]|\sLevel|\sEdge)) )?)
    (?: \s++([0-9]{1,20}) (?=\s|$|-[A-Za-z]) )?
    (?: \s++(?:Level|Edge) (?![^\s-]) )?
    (?: \s*+-\S++ )?
    \s*+(.*)
"""


class InterruptRow(NamedTuple):
    label: str  # an IRQ's number, or a word such as LOC
    counts: str  # at most one number for each column
    tail: str

    @property
    def number(self) -> int | None:
        return int(self.label) if self.label.isdecimal() and len(self.label) < 10 else None


class Tail(NamedTuple):
    chip: str
    hwirq: int | None
    name: str  # its handlers, joined by ", "


class InterruptTable(NamedTuple):
    cpus: tuple[int, ...]
    rows: list[InterruptRow]


def header_cpus(line: str) -> tuple[int, ...]:
    return tuple(map(int, _CPU.findall(line)))


def split_row(line: str, columns: int) -> InterruptRow:
    label, _, rest = line.partition(":")
    end = COUNT_WIDTH * columns
    # The kernel's fixed widths say where the counts end without a look at each of them.
    last = rest[end - COUNT_WIDTH : end + 1]
    if not (len(last) > COUNT_WIDTH and last[0] == last[-1] == " " != last[-2] and last.strip().isdecimal()):
        counts = _counts_pattern(columns).match(rest)
        end = counts.end() if counts else 0
    return InterruptRow(label.strip(), rest[:end], rest[end:].strip())


def split_tail(tail: str) -> Tail:
    parts = re.match(_TAIL, tail)
    assert parts, "the pattern matches any text"
    return Tail(parts[1], None if parts[2] is None else int(parts[2]), parts[3])


def parse_interrupts(text: str) -> InterruptTable:
    header, *lines = text.split("\n")
    cpus = header_cpus(header)
    return InterruptTable(cpus, [split_row(line, len(cpus)) for line in lines if ":" in line])


def read_interrupts(system: System) -> InterruptTable:
    try:
        return parse_interrupts(system.files.read(INTERRUPTS))
    except OSError:
        return InterruptTable((), [])


def read_irq_tails(system: System) -> dict[int, Tail]:
    return {number: split_tail(row.tail) for row in read_interrupts(system).rows if (number := row.number) is not None}


@lru_cache(maxsize=8)
def _counts_pattern(columns: int) -> re.Pattern[str]:
    return re.compile(rf"(?:\s*+[0-9]++(?!\S)){{0,{columns}}}+")
