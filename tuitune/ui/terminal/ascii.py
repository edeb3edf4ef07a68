"""--ascii for every widget at once: each glyph becomes an ASCII one of the same width."""

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_LOOKALIKES = {
    "-": "─·╌┄–—−▔╴╶",
    "=": "━═▄▅≡",
    "|": "│┃║┆▏▎▊▌▐▕╎",
    "+": "╭╮╰╯┌┐└┘├┤┬┴┼┏┓┗┛╋±✓✔",
    "_": "▁",
    ".": "▂…░○",
    ":": "▃▒",
    "*": "●•◆■▪▆★",
    "#": "▇█▓▀",
    ">": "→▸▶›»↳≥❯⇢",
    "<": "←◂◀‹«≤",
    "^": "↑▴▲",
    "v": "↓▾▼",
    "x": "×✗✘",
    "!": "⚠≠",
    "~": "≈↕↔⇄",
    "u": "µμ",
    "o": "°◇□",
    "'": "‘’",
    '"': "“”",
}


class _Table(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return chr(code) if code < 128 else "?" * cell_len(chr(code))


_TABLE = _Table({ord(glyph): plain for plain, glyphs in _LOOKALIKES.items() for glyph in glyphs})


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            segment if segment.text.isascii() else Segment(segment.text.translate(_TABLE), segment.style)
            for segment in segments
        ]
