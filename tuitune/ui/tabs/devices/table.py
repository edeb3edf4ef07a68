"""A list with headings, whose columns give way in a narrow pane and whose cursor stays on the same thing."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from textual import events
from textual.message import Message

from tuitune.ui.toolkit.lines import PLAIN, Line, Span, fit, width_of
from tuitune.ui.toolkit.rows import RowList
from tuitune.wording.numbers import compact

_GAP = 2
_SCROLLBAR = 2


class Column(NamedTuple):
    heading: str
    width: int  # the least, for the one that takes the spare room
    rank: int = 0  # the highest is the first to give way
    is_number: bool = True
    grows: bool = False


class Table(RowList):
    class Moved(Message):
        pass

    class Opened(Message):
        """A double click."""

    keys: Sequence[Hashable] = ()

    def columns(self) -> Sequence[Column]:
        raise NotImplementedError

    def cells(self, index: int) -> Sequence[Line]:
        raise NotImplementedError

    def show(self, keys: Sequence[Hashable]) -> None:
        if self.cursor < len(self.keys) and self.keys[self.cursor] in keys:
            self.cursor = keys.index(self.keys[self.cursor])
        self.keys = keys
        self.cursor = max(min(self.cursor, len(keys) - 1), 0)
        self.redraw()

    def row_count(self) -> int:
        return len(self.keys)

    def row(self, index: int, width: int) -> Line:
        return self._laid_out(self.cells(index))

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.keys or height < 2:
            return self.when_empty(width)
        self._shown = _fitting(self.columns(), width - _SCROLLBAR if len(self.keys) >= height else width)
        headings = self._laid_out([[(column.heading, self.palette.muted)] for column in self.columns()])
        return [headings, *super().draw(width, height - 1)]

    def index_at(self, event: events.MouseEvent) -> int | None:
        offset = event.get_content_offset(self)
        index = self.top + offset.y - 1 if offset is not None and offset.y else len(self.keys)
        return index if index < len(self.keys) else None

    def cursor_moved(self) -> None:
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and self.index_at(event) is not None:
            self.post_message(self.Opened())

    def number(self, value: float | None, *, is_alarming: bool = False) -> Line:
        """Blank where it is unknown, and a dot for nothing."""
        if value is None:
            return []
        if not value:
            return [("·", self.palette.faint)]
        return [(compact(max(value, 1)), self.palette.error if is_alarming else PLAIN)]

    def _laid_out(self, cells: Sequence[Line]) -> Line:
        line: list[Span] = []
        for index, column in self._shown.items():
            cell = cells[index]
            indent = max(column.width - width_of(cell), 0) if column.is_number else 0
            line += [(" " * (indent + (_GAP if line else 0)), PLAIN), *fit(cell, column.width - indent)]
        return line


def _fitting(columns: Sequence[Column], width: int) -> dict[int, Column]:
    shown = dict(enumerate(columns))

    def spare() -> int:
        return width + _GAP - sum(column.width + _GAP for column in shown.values())

    while spare() < 0 and len(shown) > 1:
        del shown[max(shown, key=lambda index: (shown[index].rank, index))]
    room = spare()
    return {index: each._replace(width=each.width + room) if each.grows else each for index, each in shown.items()}
