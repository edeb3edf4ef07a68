"""The CSV of the `core-to-core-latency` tool: a square of cells without CPU ids, filled below its diagonal."""

import csv
import re
from typing import IO, NamedTuple

import numpy as np

from tuitune.latency.grouping import find_groups
from tuitune.latency.matrix import CacheGroup, Cells, LatencyMatrix, Method, unknown_cells
from tuitune.model.cpus import MAX_CPUS
from tuitune.model.errors import InputError

MAX_ROWS = 2048
MAX_BYTES = 64 * 2**20
_MAX_NS = 1e9

_BLANKS = frozenset({"", "-", "nan", "na", "n/a", "#n/a", "null", "none"})
_CPU_LABEL = re.compile(r"(?:cpu|core)?[ _]?([0-9]{1,4})", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at the end
    width: int


def dump_csv(matrix: LatencyMatrix) -> str:
    """Only what was measured: an estimate would pass for a measurement here."""
    return "\n".join(
        ",".join("" if value != value else f"{value:.10g}" for value in row[:index]) + "," * (len(row) - max(index, 1))
        for index, row in enumerate(matrix.ns.tolist())
    )


def load_csv(file: IO[bytes], origin: str, method: Method | None = None) -> LatencyMatrix:
    content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES >> 20} MiB")
        if b"\0" in content:
            raise InputError("it is not UTF-8 text; save it as plain CSV")
        cpus, ns = _parse(content.decode("utf-8-sig", errors="replace"))
    except (InputError, csv.Error) as error:
        raise InputError(f"{origin} is not a latency matrix: {error}") from None
    groups = (tuple(cpus[row] for row in rows) for rows in find_groups(ns))
    return LatencyMatrix(
        method=method,
        origin="imported",
        cpus=cpus,
        ns=ns,
        spread=unknown_cells(len(cpus)),
        groups=tuple(CacheGroup(f"Group {number}", members) for number, members in enumerate(groups)),
        skipped={cpu: "no values in the file" for cpu, row in zip(cpus, ns, strict=True) if np.isnan(row).all()},
    )


def _parse(text: str) -> tuple[tuple[int, ...], Cells]:
    lines = text.splitlines()
    if len(lines) > 4 * MAX_ROWS:
        raise InputError(f"it has {len(lines):,} lines, and a matrix has at most {MAX_ROWS:,} CPUs")
    # Beside semicolons or tabs a comma is a decimal point, and the commas are then the fewer.
    delimiter = max(";\t,", key=text.count)
    ids, rows = _without_labels(_table(lines, delimiter))
    ns = _values(_square(rows))
    return ids or tuple(range(len(ns))), ns


def _table(lines: list[str], delimiter: str) -> list[_Row]:
    """Leaves out what is around the cells: titles, a prompt, the tool's own report."""
    rows = []
    for number, line in enumerate(lines, 1):
        if line.count(delimiter) > 2 * MAX_ROWS:
            raise InputError(f"line {number} has more than {MAX_ROWS:,} cells")
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        cells = ["" if cell.lower() in _BLANKS else cell for cell in cells]
        width = len(cells)
        while cells and not cells[-1]:
            cells.pop()
        if cells or width > 1:
            rows.append(_Row(number, cells, width))
    data = [index for index, row in enumerate(rows) if _is_data(row) and (row.width > 1 or len(rows) == 1)]
    if not data:
        raise InputError("it holds no rows of numbers; make one with `core-to-core-latency --csv > FILE`")
    first, last = data[0], data[-1]
    # Where the empty cells were left out, the first row is one bare number.
    if first > 0 and len(rows[first].cells) == 2 and _is_data(rows[first - 1]):
        first -= 1
    while first > 0 and not rows[first - 1].cells:
        first -= 1
    while last + 1 < len(rows) and not rows[last + 1].cells:
        last += 1
    return rows[first : last + 1]


def _is_data(row: _Row) -> bool:
    filled = [cell for cell in row.cells[:8] if cell]
    numbers = sum(_number(cell) is not None or bool(_CPU_LABEL.fullmatch(cell)) for cell in filled)
    return numbers > 0 and 2 * numbers >= len(filled) and not re.match(r"#|.*\bcores?:", filled[0], re.IGNORECASE)


def _without_labels(rows: list[_Row]) -> tuple[tuple[int, ...] | None, list[_Row]]:
    """A spreadsheet or pandas adds CPU ids above the columns, beside the rows, or both."""
    start = next(index for index, row in enumerate(rows) if row.cells)
    header = rows[start].cells
    # Without ids beside the rows, an empty corner is the diagonal, and whole nanoseconds follow it.
    has_corner = _ids([row.cells[0] for row in rows[start + 1 :] if row.cells]) == _ids(header[1:])
    above = _ids(header) or (_ids(header[1:]) if has_corner else None)
    if above and len(above) <= len(rows) - start - 1:
        rows = rows[start + 1 :]
    else:
        above = None
    filled = [row for row in rows if row.cells]
    beside = _ids([row.cells[0] for row in filled])
    if beside and (beside == above or (not above and beside[0] == 0)):
        return beside, [_Row(row.line, row.cells[1:], row.width - 1) for row in filled]
    if above and len(above) != len(_square(rows)):
        raise InputError(f"its header names {len(above)} CPUs, but it has {len(_square(rows))} rows")
    return above, rows


def _ids(cells: list[str]) -> tuple[int, ...] | None:
    labels = [_CPU_LABEL.fullmatch(cell) for cell in cells]
    ids = [int(label[1]) for label in labels if label]
    return tuple(ids) if 1 < len(ids) == len(cells) and ids == sorted(set(ids)) and ids[-1] < MAX_CPUS else None


def _square(rows: list[_Row]) -> list[_Row]:
    """One row a CPU. An empty row can be a CPU without values, a spreadsheet's padding, or lost."""
    width = max(row.width for row in rows)
    filled, nothing = [row for row in rows if row.cells], _Row(0, [], width)
    lengths = [len(row.cells) for row in filled]
    if len(rows) == width and all(len(row.cells) <= index for index, row in enumerate(rows)):
        if rows[-1].width < width - 1:
            raise InputError(f"line {rows[-1].line} is cut short; is its end missing?")
        return rows
    if lengths == list(range(1, len(filled) + 1)) and _number(filled[0].cells[0]):
        square = [nothing, *filled]
    elif max(lengths) == len(filled):
        square = filled
    elif set(lengths) == {len(filled) + 1} and not any(row.cells[0] for row in filled):
        square = [*filled, nothing]
    else:
        raise InputError(_why_not_square(filled, width))
    # One column too many is a delimiter at the end of each line, unless it leaves an odd number of CPUs.
    if width > len(square) + 1 - len(square) % 2:
        raise InputError(f"it has {width} columns but only {len(square)} rows; is its end missing?")
    return square


def _why_not_square(filled: list[_Row], width: int) -> str:
    for index, row in enumerate(filled):
        for cell in row.cells:
            _value(cell, row)
        if len(row.cells) != index + 1 and len(filled[0].cells) == 1:
            if index == width - 1:
                return f"a second matrix starts at line {row.line}; keep one benchmark in each file"
            return (
                f"line {row.line} should hold {index + 1} values, one for each row above it, and has {len(row.cells)}"
            )
    return f"it has {len(filled)} rows of numbers and {width} columns, and a matrix is square"


def _values(rows: list[_Row]) -> Cells:
    if len(rows) > MAX_ROWS:
        raise InputError(f"it has more than {MAX_ROWS:,} CPUs")
    cells = unknown_cells(len(rows))
    for index, row in enumerate(rows):
        cells[index, : len(row.cells)] = [_value(cell, row) for cell in row.cells]
    np.fill_diagonal(cells, np.nan)
    if np.isnan(cells).all():
        raise InputError("it holds no latency between two CPUs")
    # The tool's third benchmark fills both halves.
    symmetric: Cells = (np.fmin(cells, cells.T) + np.fmax(cells, cells.T)) / 2
    return symmetric


def _value(cell: str, row: _Row) -> float:
    value = _number(cell) if cell else 0
    if value is None or not 0 <= value < _MAX_NS:
        raise InputError(f"line {row.line}: {cell[:30]!r} is not a latency in nanoseconds")
    return value or np.nan


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").removesuffix("ns"))
    except ValueError:
        return None
