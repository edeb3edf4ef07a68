"""Turns Textual's updates, which resend whole rows, into only the cells that the terminal does not have yet."""

import re
from functools import lru_cache

from rich.cells import cell_len, split_graphemes

# Textual writes an update as cursor moves, each followed by runs of text that set and then reset their style.
_MOVE = re.compile(r"\x1b\[(\d+);(\d+)H")
_RUN = re.compile(r"(?:\x1b\[([\d;]*)m)?([^\x1b\n]*)")
_COLOUR = re.compile(r"([34])8;(?:5;\d+|2;\d+;\d+;\d+)|(?:(3|9)|(4|10))\d|\d+")
# Writing a few unchanged cells again is shorter than the sequence that skips them.
_LONGEST_REWRITE = 3


def is_frame(data: str) -> bool:
    return _MOVE.match(data) is not None


class _Row:
    """A wide character's second cell is empty."""

    def __init__(self) -> None:
        self.cells: list[str] = []
        self.styles: list[str] = []

    def put(self, x: int, runs: str) -> None:
        cells: list[str] = []
        styles: list[str] = []
        for style, text in _RUN.findall(runs):
            pieces = text if text.isascii() else _cells_of(text)
            cells += pieces
            styles += [style] * len(pieces)
        if cells:
            missing = x - len(self.cells)
            self.cells += " " * missing
            self.styles += [""] * missing
            self.cells[x : x + len(cells)] = cells
            self.styles[x : x + len(cells)] = styles

    def columns_unlike(self, other: "_Row") -> list[int]:
        pairs = zip(self.cells, other.cells, self.styles, other.styles, strict=False)
        changed = [x for x, (cell, was, style, had) in enumerate(pairs) if cell != was or style != had]
        return [*changed, *range(len(other.cells), len(self.cells))]


class FrameDiffer:
    """Any number of frames may be fed between two takes, so a slow link skips frames instead of queueing them."""

    def __init__(self) -> None:
        self._wanted: dict[int, _Row] = {}
        self._sent: dict[int, _Row] = {}
        self._dirty: set[int] = set()
        self._style = ""

    def feed(self, frame: str) -> None:
        parts = _MOVE.split(frame)
        for row, column, runs in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if runs:
                self._wanted.setdefault(int(row), _Row()).put(int(column) - 1, runs)
                self._dirty.add(int(row))

    def forget(self, width: int, height: int) -> None:
        """The terminal has lost its content, and now has this size."""
        self._wanted = {y: row for y, row in self._wanted.items() if y <= height}
        for row in self._wanted.values():
            del row.cells[width:], row.styles[width:]
        self._sent.clear()
        self._dirty = set(self._wanted)

    def take(self) -> str:
        output: list[str] = []
        for y in sorted(self._dirty):
            wanted, sent = self._wanted[y], self._sent.setdefault(y, _Row())
            self._paint(y, wanted, wanted.columns_unlike(sent), output)
            sent.cells, sent.styles = wanted.cells.copy(), wanted.styles.copy()
        self._dirty.clear()
        self._style = ""
        return "".join(output) + "\x1b[m" if output else ""

    def _paint(self, y: int, row: _Row, columns: list[int], output: list[str]) -> None:
        cells, styles = row.cells, row.styles
        cursor = -1
        for x in columns:
            if not cells[x]:
                continue
            if cursor < 0:
                output.append(f"\x1b[{y};{x + 1}H")
            elif x > cursor:
                skipped = "".join(cells[cursor:x])
                is_cheap = x - cursor <= _LONGEST_REWRITE and skipped.isascii()
                output.append(skipped if is_cheap and set(styles[cursor:x]) == {self._style} else f"\x1b[{x - cursor}C")
            if styles[x] != self._style:
                output.append(_transition(self._style, styles[x]))
                self._style = styles[x]
            output.append(cells[x])
            cursor = x + (2 if cells[x + 1 : x + 2] == [""] else 1)


@lru_cache(maxsize=1024)
def _cells_of(text: str) -> tuple[str, ...]:
    if all(cell_len(char) == 1 for char in set(text)):
        return tuple(text)
    spans, _ = split_graphemes(text)
    return tuple(cell for start, end, size in spans for cell in (text[start:end], "")[:size])


def _split(style: str) -> tuple[list[str], str, str]:
    attributes, foreground, background = [], "39", "49"
    for code in _COLOUR.finditer(style):
        if code[1] == "3" or code[2]:
            foreground = code[0]
        elif code[1] or code[3]:
            background = code[0]
        elif code[0] != "0":
            attributes.append(code[0])
    return attributes, foreground, background


@lru_cache(maxsize=4096)
def _transition(old: str, new: str) -> str:
    (had, *old_colours), (wanted, *new_colours) = _split(old), _split(new)
    if not set(had) <= set(wanted):
        return f"\x1b[0;{new}m" if new else "\x1b[m"
    codes = [code for code in wanted if code not in had]
    codes += [colour for colour, was in zip(new_colours, old_colours, strict=True) if colour != was]
    return f"\x1b[{';'.join(codes)}m" if codes else ""
