"""A DataTable of items, whose columns give way in a narrow pane and whose cursor stays on the same item.

DataTable keeps the cursor and scrolls. A Canvas draws the rows in view, because after a change to any cell DataTable
lays out and repaints them all, which is too much work for every sample.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from textual.binding import BindingType
from textual.coordinate import Coordinate
from textual.geometry import Offset
from textual.widgets import DataTable

from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line, Span, fit, justify, over
from tuitune.ui.toolkit.screen import Clickable, ignore

Item = TypeVar("Item")

_GAP = 2


class Column(NamedTuple):
    heading: str = ""
    width: int = 0  # the least, for the one that takes the spare room
    rank: int = 0  # the highest is the first to give way, and 0 never does
    is_number: bool = False
    grows: bool = False


class ItemTable(Clickable, Canvas, DataTable[None], Generic[Item], can_focus=True):
    """It has headings if its first column has one."""

    BINDINGS: ClassVar[list[BindingType]] = [("home", "scroll_top", ""), ("end", "scroll_bottom", "")]

    def __init__(
        self,
        cells: Callable[[Item], Sequence[Line]],
        *,
        key: Callable[[Item], Hashable] = lambda item: item,
        on_move: Callable[[], object] = ignore,
        on_open: Callable[[], object] = ignore,
        id: str | None = None,
        classes: str | None = None,
    ) -> None:
        """`on_open` is for a double click."""
        super().__init__(id=id, classes=classes)
        self.items: Sequence[Item] = ()
        self._specs: Sequence[Column] = ()
        self._when_empty: Line = []
        self._cells_of, self._key_of, self._moved, self._opened = cells, key, on_move, on_open
        self._is_replacing = False
        self.cursor_type = "row"

    @property
    def chosen(self) -> Item | None:
        return self.items[self.cursor_row] if self.items else None

    def show(
        self, items: Sequence[Item], columns: Sequence[Column], *, cursor: int | None = None, empty: Sequence[Span] = ()
    ) -> None:
        """Call whenever any cell may have changed."""
        if cursor is None:
            keys, was = list(map(self._key_of, items)), None if self.chosen is None else self._key_of(self.chosen)
            cursor = keys.index(was) if was in keys else self.cursor_row
        self.items, self._specs, self._when_empty, self._is_replacing = items, columns, list(empty), True
        self.show_header = bool(columns[0].heading)
        if len(items) != self.row_count:
            top = self.scroll_y
            self.clear().add_rows([()] * len(items))
            self.scroll_to(y=top, animate=False)
        if cursor != self.cursor_row:
            self.move_cursor(row=cursor)
        self._is_replacing = False
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.items:
            return [self._when_empty]
        palette, top = self.palette, self.scroll_offset.y
        columns = _fit_columns(self._specs, width - self.show_vertical_scrollbar)
        cursor = palette.cursor if self.has_focus or not self.can_focus else palette.resting_cursor
        lines = [_lay_out([[(column.heading, palette.muted)] for column in self._specs], columns)] * self.show_header
        for index, item in enumerate(self.items[top : top + height - self.show_header], top):
            line = _lay_out(self._cells_of(item), columns)
            lines.append(over(line, cursor) if index == self.cursor_row else line)
        return lines

    def clicked(self, offset: Offset, is_double: bool) -> None:
        row = self.scroll_offset.y + offset.y - self.show_header
        if offset.y >= self.show_header and row < self.row_count:
            self.move_cursor(row=row, scroll=False)
            if is_double:
                self._opened()

    def on_resize(self) -> None:
        self.move_cursor()  # into view

    def watch_cursor_coordinate(self, old_coordinate: Coordinate, new_coordinate: Coordinate) -> None:
        super().watch_cursor_coordinate(old_coordinate, new_coordinate)
        if old_coordinate != new_coordinate and not self._is_replacing:
            self._moved()
            self.redraw()


def _lay_out(cells: Sequence[Line], columns: dict[int, Column]) -> Line:
    line: Line = []
    for index, column in columns.items():
        cell = justify([], cells[index], column.width) if column.is_number else fit(cells[index], column.width)
        line += [(" " * _GAP * bool(line), PLAIN), *cell]
    return line


def _fit_columns(columns: Sequence[Column], width: int) -> dict[int, Column]:
    shown = dict(enumerate(columns))

    def spare() -> int:
        return width + _GAP - sum(column.width + _GAP for column in shown.values())

    while spare() < 0 and any(column.rank for column in shown.values()):
        del shown[max(shown, key=lambda index: (shown[index].rank, index))]
    return {i: each._replace(width=max(each.width + spare(), 0)) if each.grows else each for i, each in shown.items()}
