"""A grid as rows of styled text: numbers where they fit, and half blocks where they do not."""

from abc import ABC, abstractmethod
from functools import lru_cache
from itertools import groupby

import numpy as np
from rich.style import Style

from tuitune.latency.heatmap.grid import Cell, Grid, at_most, by_cpu, by_group
from tuitune.latency.heatmap.scale import Scale
from tuitune.latency.heatmap.styles import ESTIMATE, PLAIN, SHADES, UNKNOWN, HeatStyles, StyledLine
from tuitune.latency.matrix import LatencyMatrix
from tuitune.wording.numbers import compact

_CURSOR = Style(reverse=True, bold=True, underline=True)
_LARGEST_BLOCK = 4
_FEW = 16


class Picture(ABC):
    def __init__(self, matrix: LatencyMatrix, grid: Grid, styles: HeatStyles) -> None:
        self.grid = grid
        self.scale = Scale.of(matrix)
        self._styles = styles
        self._steps: list[list[int]] = self.scale.steps(grid.ns, len(styles.heat)).tolist()
        self._estimated: list[list[bool]] = grid.estimated.tolist()
        self._label_width = max(map(len, grid.groups)) + 1

    @abstractmethod
    def lines(self, cursor: Cell | None = None) -> list[StyledLine]: ...

    @abstractmethod
    def cell_at(self, x: int, y: int) -> Cell | None: ...

    def _style(self, row: int, column: int) -> Style:
        step = self._steps[row][column]
        if step < 0:
            return self._styles.muted
        return (self._styles.estimated if self._estimated[row][column] else self._styles.heat)[step]

    def _group_header(self, columns: list[int], cell_width: int) -> str:
        """Each group's name above its columns; where names do not fit, the numbers that do."""
        runs = [(name, len(list(run)) * cell_width) for name, run in groupby(columns, self.grid.groups.__getitem__)]
        # The first and last may be partly scrolled away.
        names_fit = all(len(name) < width for name, width in runs[1:-1] or runs[:1])
        header, start = "", 0
        for name, width in runs:
            if start == 0 or len(header) < start:
                header = header.ljust(start) + (name if names_fit else name.split(" ")[-1])
            start += width
        return header


class Numbers(Picture):
    """Scrolls to keep the cursor in view."""

    def __init__(
        self, matrix: LatencyMatrix, styles: HeatStyles, width: int, height: int | None, *, of_groups: bool = False
    ) -> None:
        super().__init__(matrix, by_group(matrix) if of_groups else by_cpu(matrix), styles)
        grid, self._of_groups = self.grid, of_groups
        self._names = [name.split(" ")[-1] for name in grid.groups] if of_groups else [str(cpu) for (cpu,) in grid.bins]
        name_width = max(map(len, self._names))
        digits = len(compact(float(np.nanmax(grid.ns, initial=0)))) + bool(grid.estimated.any())
        self._gutter = self._label_width + (0 if of_groups else name_width + 1)
        self._headers = 1 if of_groups else 2
        size = len(grid.bins)
        self._cell_width = max(digits, name_width) + 1
        # A few CPUs get room to breathe.
        if size <= _FEW and self._gutter + size * (self._cell_width + 2) <= width:
            self._cell_width += 2
            self._margin = " "
        else:
            self._margin = ""
        self._rows = size if height is None else max(1, min(size, height - self._headers))
        self._columns = max(1, min(size, (width - self._gutter) // self._cell_width))
        self.fits = self._rows == self._columns == size
        self.corner = (0, 0)

    def lines(self, cursor: Cell | None = None) -> list[StyledLine]:
        if cursor:
            self._follow(cursor)
        (top, left), styles = self.corner, self._styles
        columns = list(range(left, left + self._columns))
        gutter = (" " * self._gutter, PLAIN)
        names = [
            (self._padded(self._names[column]), styles.strong if cursor and column == cursor[1] else styles.muted)
            for column in columns
        ]
        groups = [gutter, (" " + self._group_header(columns, self._cell_width), PLAIN)]
        rows = [
            [*self._row_label(row, cursor), *(self._cell(row, column, cursor) for column in columns)]
            for row in range(top, top + self._rows)
        ]
        return [*([] if self._of_groups else [groups]), [gutter, *names], *rows]

    def cell_at(self, x: int, y: int) -> Cell | None:
        row, column = y - self._headers, (x - self._gutter) // self._cell_width
        if 0 <= row < self._rows and 0 <= column < self._columns:
            return self.corner[0] + row, self.corner[1] + column
        return None

    def _follow(self, cursor: Cell) -> None:
        top, left = (
            min(max(start, position - count + 1), position, len(self.grid.bins) - count)
            for start, position, count in zip(self.corner, cursor, (self._rows, self._columns), strict=True)
        )
        self.corner = (top, left)

    def _row_label(self, row: int, cursor: Cell | None) -> StyledLine:
        style = self._styles.strong if cursor and row == cursor[0] else self._styles.muted
        if self._of_groups:
            return [(self.grid.groups[row].ljust(self._gutter), style)]
        group = self.grid.groups[row] if row == self.corner[0] or self.grid.starts_group(row) else ""
        name = f"{self._names[row]} ".rjust(self._gutter - self._label_width)
        return [(group.ljust(self._label_width), PLAIN), (name, style)]

    def _cell(self, row: int, column: int, cursor: Cell | None) -> tuple[str, Style]:
        if self._steps[row][column] < 0:
            text = "" if row == column else UNKNOWN
        else:
            text = ESTIMATE * self._estimated[row][column] + compact(self.grid.ns.item(row, column))
        if (row, column) == cursor:
            # The mark is for terminals that show no style at all.
            return ">" + self._padded(text)[1:], self._style(row, column) + _CURSOR
        return self._padded(text), self._style(row, column)

    def _padded(self, text: str) -> str:
        return (text + self._margin).rjust(self._cell_width)


class Blocks(Picture):
    """The whole machine at once, made of dots: half a character each, or two whole ones without half blocks."""

    def __init__(self, matrix: LatencyMatrix, styles: HeatStyles, width: int, height: int | None) -> None:
        columns = width - min(max(len(group.label) for group in matrix.groups), 12) - 1
        self._dots_a_line, self._dot_width = (2, 1) if styles.half_blocks else (1, 2)
        dots = columns // self._dot_width
        if height is not None:
            dots = min(dots, (height - 1) * self._dots_a_line)
        super().__init__(matrix, at_most(matrix, max(dots, 1)), styles)
        size = len(self.grid.bins)
        # Cells are of one size, unless that would leave most of the room empty.
        side = dots if 1.5 * size <= dots < 2 * size else size * min(max(dots // size, 1), _LARGEST_BLOCK)
        self._dots = [dot * size // side for dot in range(side)]
        self._shades: list[list[int]] = self.scale.steps(self.grid.ns, len(SHADES)).tolist()

    def lines(self, cursor: Cell | None = None) -> list[StyledLine]:
        header = " " * self._label_width + self._group_header(self._dots, self._dot_width)
        lines: list[StyledLine] = [[(header, PLAIN)]]
        named = None
        for start in range(0, len(self._dots), self._dots_a_line):
            rows = self._dots[start : start + self._dots_a_line]
            group = self.grid.groups[rows[0]]
            label = (("" if group == named else group).ljust(self._label_width), PLAIN)
            named = group
            cells = [self._cell(rows, column) for column in self._dots]
            if cursor and self._dots.index(cursor[0]) - start in range(len(rows)):
                mark = "+" if self._styles.half_blocks else "[]"
                cells[self._dots.index(cursor[1])] = mark, self._style(*cursor) + _CURSOR + Style(underline=False)
            lines.append([label, *((text * len(list(run)), style) for (text, style), run in groupby(cells))])
        return lines

    def cell_at(self, x: int, y: int) -> Cell | None:
        row, column = (y - 1) * self._dots_a_line, (x - self._label_width) // self._dot_width
        if 0 <= row < len(self._dots) and 0 <= column < len(self._dots):
            return self._dots[row], self._dots[column]
        return None

    def _cell(self, rows: list[int], column: int) -> tuple[str, Style]:
        upper = self._style(rows[0], column)
        if self._styles.half_blocks:
            return _halves(upper, self._style(rows[1], column) if len(rows) > 1 else PLAIN)
        shade = self._shades[rows[0]][column]
        return (" " if shade < 0 else ESTIMATE if self._estimated[rows[0]][column] else SHADES[shade]) * 2, upper


def whole_machine(matrix: LatencyMatrix, styles: HeatStyles, width: int, height: int | None = None) -> Picture:
    # No number is narrower than two characters, which spares a large machine the attempt.
    if 2 * len(matrix.cpus) < width and (numbers := Numbers(matrix, styles, width, height)).fits:
        return numbers
    return Blocks(matrix, styles, width, height)


@lru_cache(maxsize=4096)
def _halves(upper: Style, lower: Style) -> tuple[str, Style]:
    if upper.bgcolor == lower.bgcolor:
        return " ", Style(bgcolor=upper.bgcolor)
    if upper.bgcolor is None:
        return "▄", Style(color=lower.bgcolor)
    return "▀", Style(color=upper.bgcolor, bgcolor=lower.bgcolor)
