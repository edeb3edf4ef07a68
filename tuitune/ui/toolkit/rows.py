"""A scrolling list with a cursor that draws only the rows in view."""

from typing import ClassVar

from rich.style import Style
from textual import events
from textual.binding import BindingType

from tuitune.ui.toolkit.lines import Line, fit, over
from tuitune.ui.toolkit.scrolling import SCROLL_KEYS, Scroller


class RowList(Scroller, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [*SCROLL_KEYS]

    cursor = 0

    @property
    def highlight(self) -> Style:
        return self.palette.cursor if self.has_focus else self.palette.resting_cursor

    def row_count(self) -> int:
        raise NotImplementedError

    def row(self, index: int, width: int) -> Line:
        raise NotImplementedError

    def fitted_row(self, index: int, width: int) -> Line:
        """For a list to override if it keeps its rows."""
        return fit(self.row(index, width), width)

    def cursor_moved(self) -> None:
        """Called when a key or the mouse has moved the cursor."""

    def when_empty(self, width: int) -> list[Line]:
        return []

    def draw(self, width: int, height: int) -> list[Line]:
        count = self.row_count()
        if not count:
            return self.when_empty(width)
        self.cursor = min(self.cursor, count - 1)
        self.top = max(min(self.top, self.cursor, count - height), self.cursor - height + 1, 0)
        overflows = count > height
        row_width = width - 2 if overflows else width
        rows = [self.fitted_row(index, row_width) for index in range(self.top, min(self.top + height, count))]
        rows[self.cursor - self.top] = over(rows[self.cursor - self.top], self.highlight)
        if not overflows:
            return rows
        length = max(height * height // count, 1)
        start = round(self.top * (height - length) / (count - height))
        return [[*row, (" ▐", self.palette.faint)] if 0 <= y - start < length else row for y, row in enumerate(rows)]

    def index_at(self, event: events.MouseEvent) -> int | None:
        offset = event.get_content_offset(self)
        return self.top + offset.y if offset is not None and self.top + offset.y < self.row_count() else None

    def move_to(self, index: int) -> None:
        self.cursor = max(min(index, self.row_count() - 1), 0)
        self.cursor_moved()
        self.redraw()

    def action_step(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_step(pages * self.size.height)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if (index := self.index_at(event)) is not None:
            self.move_to(index)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()
