"""A heatmap as an SVG file, for a ticket or a write-up."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from rich.color import Color
from rich.style import Style

from tuitune.latency.heatmap.grid import Grid, at_most
from tuitune.latency.heatmap.scale import Scale
from tuitune.latency.heatmap.styles import ESTIMATE, HeatStyles
from tuitune.latency.matrix import LatencyMatrix
from tuitune.latency.summary import caveats, headline, nanoseconds, subject, tiers
from tuitune.wording.numbers import compact

_LEFT, _TOP, _MARGIN, _LINE = 110, 110, 24, 20
_SIDE = 1024
_NUMBERED_CELL = 28
_SWATCH = 32
_STYLES = HeatStyles()


def render_svg(matrix: LatencyMatrix) -> str:
    grid, scale = at_most(matrix, _SIDE // 2), Scale.of(matrix)
    size = len(grid.bins)
    cell = min(48, max(_NUMBERED_CELL, _SIDE // size)) if size <= 64 else _SIDE // size
    notes = [f"{nanoseconds(tier.median)} ns: {tier.wording}" for tier in tiers(matrix)] + caveats(matrix)
    if matrix.pairs_estimated:
        notes.append("Grey cells are estimates")
    bottom = _TOP + size * cell + _MARGIN
    notes_top = bottom + 3 * _LINE
    width = max(_LEFT + size * cell + _MARGIN, 760)
    height = notes_top + len(notes) * _LINE + _MARGIN // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#ffffff"/>',
        _text(_MARGIN, 32, subject(matrix), 'font-size="17" font-weight="bold"'),
        _text(_MARGIN, 54, headline(matrix)),
        *_cells(grid, scale, cell),
        *_axes(grid, cell),
        *_legend(scale, bottom),
        *(_text(_LEFT, notes_top + index * _LINE, note) for index, note in enumerate(notes)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _cells(grid: Grid, scale: Scale, cell: int) -> Iterator[str]:
    steps = scale.steps(grid.ns, len(_STYLES.heat)).tolist()
    yield '<g shape-rendering="crispEdges" font-size="10" text-anchor="middle">'
    for row, (row_steps, estimated) in enumerate(zip(steps, grid.estimated.tolist(), strict=True)):
        column, y = 0, _TOP + row * cell
        # One rectangle for each run of a colour keeps a large machine's file small.
        for (step, is_estimate), run in groupby(zip(row_steps, estimated, strict=True)):
            columns = range(column, column := column + len(list(run)))
            if step < 0:
                continue
            style = (_STYLES.estimated if is_estimate else _STYLES.heat)[step]
            yield _rectangle(_LEFT + columns[0] * cell, y, len(columns) * cell, cell, style)
            for numbered in columns if cell >= _NUMBERED_CELL else ():
                number = ESTIMATE * is_estimate + compact(grid.ns.item(row, numbered))
                yield _text(_LEFT + (numbered + 0.5) * cell, y + cell / 2 + 4, number, f'fill="{_hex(style.color)}"')
    yield "</g>"


def _axes(grid: Grid, cell: int) -> Iterator[str]:
    side, small = len(grid.bins) * cell, 'font-size="10" fill="#555555"'
    for index, cpus in enumerate(grid.bins):
        offset = index * cell
        if cell >= _NUMBERED_CELL or grid.starts_group(index):
            middle = offset + max(cell, 10) / 2
            yield _text(_LEFT - 6, _TOP + middle + 4, str(cpus[0]), f'{small} text-anchor="end"')
            yield _text(_LEFT + middle, _TOP - 6, str(cpus[0]), f'{small} text-anchor="middle"')
        if grid.starts_group(index):
            name = grid.groups[index]
            yield _text(_MARGIN, _TOP + offset + max(cell, 10) / 2 + 4, name)
            has_room = grid.groups.count(name) * cell > 9 * len(name)
            yield _text(_LEFT + offset, _TOP - 22, name if has_room else name.split(" ")[-1])
            yield f'<path d="M{_LEFT + offset} {_TOP}v{side}M{_LEFT} {_TOP + offset}h{side}" stroke="#ffffff"/>'


def _legend(scale: Scale, top: int) -> Iterator[str]:
    count = len(_STYLES.heat)
    for step, style in enumerate(_STYLES.heat):
        yield _rectangle(_LEFT + step * _SWATCH, top, _SWATCH, 14, style)
    for step in range(0, count + 1, 3):
        yield _text(_LEFT + step * _SWATCH, top + 30, nanoseconds(scale.at(step / count)), 'text-anchor="middle"')
    yield _text(_LEFT + count * _SWATCH + 12, top + 12, "ns, log scale")


def _rectangle(x: int, y: int, width: int, height: int, style: Style) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{_hex(style.bgcolor)}"/>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(text)}</text>'


def _hex(color: Color | None) -> str:
    assert color
    return color.get_truecolor().hex
