"""The screen as a picture, with every character on the grid and the lines and blocks drawn as a terminal draws them."""

import subprocess
from html import escape
from itertools import groupby

from rich.cells import cell_len

_WIDTH, _HEIGHT, _MARGIN = 9, 19, 10
_BLOCKS = {glyph: (0, 1 - eighths / 8, 1, eighths / 8) for eighths, glyph in enumerate("▁▂▃▄▅▆▇█", 1)}
_BLOCKS |= {"▀": (0, 0, 1, 0.5), "▌": (0, 0, 0.5, 1), "▐": (0.5, 0, 0.5, 1), "━": (0, 0.42, 1, 0.16)}
_BLOCKS |= {"─": (0, 9 / 19, 1, 1 / 19), "│": (4 / 9, 0, 1 / 9, 1)}
_CORNERS = {"╭": (1, 1), "╮": (-1, 1), "╰": (1, -1), "╯": (-1, -1)}


def _cells(app, strip):
    theme = app.ansi_theme
    for text, style, _ in strip:
        ink = style.color.get_truecolor(theme) if style and style.color else theme.foreground_color
        paper = style.bgcolor.get_truecolor(theme, False) if style and style.bgcolor else theme.background_color
        if style and style.reverse:
            ink, paper = paper, ink
        for char in text:
            for piece in (char, " ")[: cell_len(char)]:
                yield piece, ink.hex, paper.hex, bool(style and style.bold)


def _rect(x, y, width, height, colour):
    box = f'x="{x * _WIDTH:g}" y="{y * _HEIGHT:g}" width="{width * _WIDTH:g}" height="{height * _HEIGHT:g}"'
    return f'<rect {box} fill="{colour}" shape-rendering="crispEdges"/>'


def _glyph(x, y, char, ink, bold):
    if char in _BLOCKS:
        left, top, width, height = _BLOCKS[char]
        return _rect(x + left, y + top, width, height, ink)
    middle, centre = (x + 0.5) * _WIDTH, (y + 0.5) * _HEIGHT
    if char in _CORNERS:
        right, down = _CORNERS[char]
        path = f"M{middle + right * _WIDTH / 2} {centre}Q{middle} {centre} {middle} {centre + down * 5}v{down * 4.5}"
        return f'<path d="{path}" fill="none" stroke="{ink}"/>'
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x * _WIDTH}" y="{centre + 4.5}" fill="{ink}"{weight}>{escape(char)}</text>'


def as_svg(app):
    rows = [list(_cells(app, strip)) for strip in app.screen._compositor.render_strips()]
    papers, glyphs = [], []
    for y, row in enumerate(rows):
        for paper, run in groupby(enumerate(row), key=lambda cell: cell[1][2]):
            columns = [x for x, _ in run]
            papers.append(_rect(columns[0], y, len(columns), 1, paper))
        glyphs += [_glyph(x, y, char, ink, bold) for x, (char, ink, _, bold) in enumerate(row) if char != " "]
    width, height = app.size.width * _WIDTH + 2 * _MARGIN, len(rows) * _HEIGHT + 2 * _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="DejaVu Sans Mono" '
        f'font-size="15"><rect width="100%" height="100%" rx="8" fill="{rows[-1][0][2]}"/>'
        f'<g transform="translate({_MARGIN} {_MARGIN})">{"".join(papers + glyphs)}</g></svg>'
    )


def save_png(app, path):
    subprocess.run(["rsvg-convert", "-o", path], input=as_svg(app).encode(), check=True)
