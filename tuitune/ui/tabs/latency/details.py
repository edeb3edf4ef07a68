"""Beside the heatmap: what is under the cursor, the summary, and what to keep in mind."""

from functools import lru_cache

import numpy as np

from tuitune.latency.heatmap.pictures import Numbers
from tuitune.latency.heatmap.styles import HeatStyles
from tuitune.latency.matrix import LatencyMatrix
from tuitune.latency.summary import caveats, nanoseconds, tiers
from tuitune.model.cpus import format_cpus
from tuitune.model.text import printable
from tuitune.ui.tabs.latency.heatmap import Heatmap
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line, clip, paragraph
from tuitune.ui.toolkit.palette import Palette

CpuList = tuple[int, ...]


class LatencyDetails(Canvas):
    def __init__(self, heatmap: Heatmap) -> None:
        super().__init__(classes="pane")
        self._heatmap = heatmap

    def draw(self, width: int, height: int) -> list[Line]:
        matrix, cursor = self._heatmap.matrix, self._heatmap.under_cursor
        # The heatmap may not have drawn a new matrix yet.
        if matrix is None or cursor is None or not matrix.row_of.keys() >= {*cursor[0], *cursor[1]}:
            return []
        pair = [*self._cursor_lines(matrix, *cursor, width), []]
        return [*pair, *_summary(matrix, self._heatmap.heat_styles, self.palette, width, height - len(pair))]

    def _cursor_lines(self, matrix: LatencyMatrix, rows: CpuList, columns: CpuList, width: int) -> list[Line]:
        one, other = _groups_of(matrix, rows), _groups_of(matrix, columns)
        where = f"inside {one}" if one == other else f"{one} ↔ {other}"
        if len(rows) == len(columns) == 1:
            if matrix.siblings[matrix.row_of[rows[0]], matrix.row_of[columns[0]]]:
                where = f"one {'CPU' if rows == columns else 'core'} of {one}"
            titles, value = [f"CPU {rows[0]} ↔ {columns[0]}"], self._pair_value(matrix, rows[0], columns[0])
        else:
            titles = [f"CPU {format_cpus(rows)}", f"  ↔ {format_cpus(columns)}"]
            value = self._block_value(matrix, rows, columns)
        heading: list[Line] = [[(clip(title, width), self.palette.accent)] for title in titles]
        return [*heading, [(clip(where, width), self.palette.muted)], value]

    def _pair_value(self, matrix: LatencyMatrix, one: int, other: int) -> Line:
        ns, spread = matrix.between(one, other), matrix.spread_between(one, other)
        if ns is None:
            skipped = next((cpu for cpu in (one, other) if cpu in matrix.skipped), None)
            why = "not measured" if skipped is None else f"CPU {skipped} was skipped"
            return [] if one == other else [(why, self.palette.warning)]
        if matrix.is_estimate(one, other):
            return [(f"~{nanoseconds(ns)} ns", self.palette.strong), ("  estimated", self.palette.warning)]
        note = "" if spread is None else f"  spread {spread:.1f} ns"
        return [(f"{ns:.1f} ns", self.palette.strong), (note, self.palette.muted)]

    def _block_value(self, matrix: LatencyMatrix, rows: CpuList, columns: CpuList) -> Line:
        block = np.ix_([matrix.row_of[cpu] for cpu in rows], [matrix.row_of[cpu] for cpu in columns])
        filled = np.where(matrix.siblings[block], np.nan, matrix.filled[block])
        known = np.isfinite(filled)
        if not known.any():
            return [("not measured", self.palette.warning)]
        values, guessed = filled[known], int(np.isnan(matrix.ns[block][known]).sum())
        median = f"{nanoseconds(float(np.median(values)))} ns"
        if guessed:
            return [
                (f"~{median}", self.palette.strong),
                (f"  {guessed / len(values):.0%} estimated", self.palette.warning),
            ]
        extent = f" median, {nanoseconds(values.min())} to {nanoseconds(values.max())}"
        return [(median, self.palette.strong), (extent, self.palette.muted)]


def _groups_of(matrix: LatencyMatrix, cpus: CpuList) -> str:
    first, last = (printable(matrix.group_of[cpu].label) for cpu in (cpus[0], cpus[-1]))
    return first if first == last else f"{first}-{last.split(' ')[-1]}"


# Moving the cursor changes none of this.
@lru_cache(maxsize=1)
def _summary(matrix: LatencyMatrix, styles: HeatStyles, palette: Palette, width: int, height: int) -> list[Line]:
    lines: list[Line] = [
        [(f"{nanoseconds(tier.median):>3} ns ", palette.strong), (tier.wording, PLAIN)] for tier in tiers(matrix)
    ]
    notes: list[Line] = [line for note in caveats(matrix) for line in paragraph(note, palette.warning, width)]
    if len(matrix.groups) > 1:
        table = Numbers(matrix, styles, width, height - len(lines) - len(notes) - 2, of_groups=True)
        hint: Line = [(f"z zooms: CPUs, {printable(matrix.group_noun)}s, all", palette.muted)]
        lines += [[], *(table.lines() if table.fits else [hint])]
    return [*lines, [], *notes]
