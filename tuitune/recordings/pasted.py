"""/proc/interrupts as people save and paste it, put back into the kernel's form."""

import re

from tuitune.discover.irq.interrupts import COUNT_WIDTH, InterruptRow, header_cpus, split_row
from tuitune.model.cpus import MAX_CPUS
from tuitune.model.errors import InputError

MAX_LINES = 100_000
_COUNT_DIGITS = 15

# Mail and forums put these before every line.
_QUOTING = "> \t|"
_HEADER = re.compile(r"(?:CPU[0-9]{1,4}\s*+)++")
# A count touches its label only when it fills its column, so a prompt's "14:05" is no row.
_ROW = re.compile(r"[0-9]{1,9} ?:(?:\s|[0-9]{10}|$)|[A-Za-z][\w.-]{1,15}:\s*+[0-9]++(?!\S)")
_SOFTIRQ = "NET_RX"


def tidy_interrupts(text: str) -> str:
    """Drops prompts, fences and blank lines. Raises InputError where a guess could give a wrong number."""
    cpus: tuple[int, ...] = ()
    rows: list[InterruptRow] = []
    seen: set[int | None] = set()
    for number, raw in enumerate(_lines(text), 1):
        line = raw.lstrip(_QUOTING).rstrip()
        if _HEADER.fullmatch(line.upper()):
            if rows:
                raise InputError(f"a second table starts at line {number}; save one /proc/interrupts to a file")
            cpus += header_cpus(line.upper())
            _check_header(cpus, number)
        elif _ROW.match(line) and (cpus or line.partition(":")[2].lstrip()[:1].isdecimal()):
            row = split_row(line, len(cpus))
            _check_row(row, cpus, number, seen)
            if cpus:
                rows.append(row)
                seen.add(row.number)
    _check_table(text, rows)
    return "\n".join(["".join(f"CPU{cpu}".rjust(COUNT_WIDTH) for cpu in cpus), *map(_format, rows), ""])


def _lines(text: str) -> list[str]:
    lines = text.replace("\xa0", " ").replace("\r\n", "\n").replace("\r", "\n").split("\n", MAX_LINES)
    if len(lines) > MAX_LINES:
        raise InputError(f"it has more than {MAX_LINES:,} lines")
    return lines


def _check_header(cpus: tuple[int, ...], line: int) -> None:
    if len(set(cpus)) < len(cpus) or max(cpus) >= MAX_CPUS:
        raise InputError(f"line {line} names a CPU twice, or one above {MAX_CPUS - 1}")


def _check_row(row: InterruptRow, cpus: tuple[int, ...], line: int, seen: set[int | None]) -> None:
    if row.number is None:
        return
    if not cpus:
        raise InputError(f"line {line} looks like an IRQ, but the header (CPU0 CPU1 ...) that comes first is missing")
    counts = row.counts.split()
    if len(counts) < len(cpus):
        raise InputError(
            f"line {line} has {len(counts)} plain counts for {len(cpus)} CPUs; was it wrapped, cut or reformatted?"
        )
    if row.tail.partition(" ")[0].isdecimal():
        raise InputError(f"line {line} has more counts than the header has CPUs ({len(cpus)})")
    if max(map(len, counts)) > _COUNT_DIGITS:
        raise InputError(f"line {line} has a count that no kernel prints")
    if row.number in seen:
        raise InputError(f"line {line} lists IRQ {row.number} again; save one /proc/interrupts to a file")


def _check_table(text: str, rows: list[InterruptRow]) -> None:
    if any(row.label == _SOFTIRQ for row in rows):
        raise InputError("it is /proc/softirqs, which names no IRQs; save /proc/interrupts")
    if not text.strip():
        raise InputError("it is empty")
    if not rows:
        raise InputError("it is not a capture, a tar archive, lstopo XML or a saved /proc/interrupts")


def _format(row: InterruptRow) -> str:
    counts = "".join(f" {count:>{COUNT_WIDTH - 1}}" for count in row.counts.split())
    return f"{row.label:>4}:{counts}  {row.tail.expandtabs(1)}"
