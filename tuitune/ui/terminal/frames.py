"""Turns Textual's updates, which resend whole rows, into only the cells that the terminal does not have yet."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, compress, count, repeat
from operator import ne

from rich.cells import cell_len, split_graphemes

# Textual writes an update as cursor moves, each followed by runs of text that set and then reset their style.
_MOVE = re.compile(r"\x1b\[(\d+);(\d+)H")
_RUN = re.compile(r"(?:\x1b\[([\d;]*)m)?([^\x1b\n]*)")
_COLOUR = re.compile(r"([34])8;(?:5;\d+|2;\d+;\d+;\d+)|(?:(3|9)|(4|10))\d|\d+")
# Writing a few unchanged cells again is shorter than the sequence that skips them.
_LONGEST_REWRITE = 3
_RESET = "\x1b[0m"

_ScreenCell = tuple[str, str, int]  # text, style and width; a wide character's second cell has no width
_BLANK: _ScreenCell = (" ", "", 1)


def is_frame(data: str) -> bool:
    return _MOVE.match(data) is not None


class FrameDiffer:
    """Any number of frames may be fed between two takes, so a slow link skips frames instead of queueing them."""

    def __init__(self) -> None:
        self._wanted: dict[int, list[_ScreenCell]] = {}
        self._sent: dict[int, list[_ScreenCell]] = {}
        self._dirty: set[int] = set()
        self._style = ""

    def feed(self, frame: str) -> None:
        parts = _MOVE.split(frame)
        for y, column, runs in zip(map(int, parts[1::3]), map(int, parts[2::3]), parts[3::3], strict=True):
            if cells := list(chain.from_iterable(map(_cells_of, runs.split(_RESET)))):
                row, x = self._wanted.setdefault(y, []), column - 1
                row += [_BLANK] * (x - len(row))
                row[x : x + len(cells)] = cells
                self._dirty.add(y)

    def forget(self, width: int, height: int) -> None:
        """The terminal has lost its content, and now has this size."""
        self._wanted = {y: row[:width] for y, row in self._wanted.items() if y <= height}
        self._sent.clear()
        self._dirty = set(self._wanted)

    def take(self) -> str:
        output: list[str] = []
        for y in sorted(self._dirty):
            wanted, sent = self._wanted[y], self._sent.get(y, [])
            changed = compress(count(), map(ne, wanted, sent))
            self._paint(y, wanted, chain(changed, range(len(sent), len(wanted))), output)
            self._sent[y] = wanted.copy()
        self._dirty.clear()
        self._style = ""
        return "".join(output) + "\x1b[m" if output else ""

    def _paint(self, y: int, row: list[_ScreenCell], columns: Iterable[int], output: list[str]) -> None:
        cursor = -1
        for x in columns:
            text, style, width = row[x]
            if not width:
                continue
            if cursor < 0:
                output.append(f"\x1b[{y};{x + 1}H")
            elif x > cursor:
                output.append(self._skip(row[cursor:x]))
            if style != self._style:
                output.append(_transition(self._style, style))
                self._style = style
            output.append(text)
            cursor = x + width

    def _skip(self, cells: list[_ScreenCell]) -> str:
        if len(cells) <= _LONGEST_REWRITE:
            same = [text for text, style, width in cells if style == self._style and width and text.isascii()]
            if len(same) == len(cells):
                return "".join(same)
        return f"\x1b[{len(cells)}C"


@lru_cache(maxsize=2048)
def _cells_of(runs: str) -> tuple[_ScreenCell, ...]:
    cells: list[_ScreenCell] = []
    for style, text in _RUN.findall(runs):
        if text.isascii() or all(cell_len(char) == 1 for char in set(text)):
            cells += map(_cell, text, repeat(style))
        else:
            for start, end, width in split_graphemes(text)[0]:
                cells += ((text[start:end], style, width), ("", style, 0))[:width]
    return tuple(cells)


@lru_cache(maxsize=4096)
def _cell(char: str, style: str) -> _ScreenCell:
    """Shared, so that the kept runs stay small."""
    return char, style, 1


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
