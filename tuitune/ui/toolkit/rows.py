"""A list with a cursor for the Map, which handles the keys and the mouse for it."""

from abc import abstractmethod

from rich.style import Style

from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import Line, over


class RowList(Canvas, can_focus=True):
    cursor = 0
    top = 0

    @property
    def highlight(self) -> Style:
        return self.palette.cursor if self.has_focus else self.palette.resting_cursor

    @abstractmethod
    def row_count(self) -> int: ...

    @abstractmethod
    def row(self, index: int, width: int) -> Line:
        """Exactly `width` cells."""

    @abstractmethod
    def when_empty(self, width: int) -> list[Line]: ...

    def draw(self, width: int, height: int) -> list[Line]:
        count = self.row_count()
        if not count:
            return self.when_empty(width)
        self.move_to(self.cursor)
        self.top = max(min(self.top, self.cursor, count - height), self.cursor - height + 1, 0)
        overflows = count > height
        row_width = width - 2 if overflows else width
        rows = [self.row(index, row_width) for index in range(self.top, min(self.top + height, count))]
        rows[self.cursor - self.top] = over(rows[self.cursor - self.top], self.highlight)
        if not overflows:
            return rows
        length = max(height * height // count, 1)
        start = round(self.top * (height - length) / (count - height))
        return [[*row, (" ▐", self.palette.faint)] if 0 <= y - start < length else row for y, row in enumerate(rows)]

    def move_to(self, index: int) -> None:
        self.cursor = max(min(index, self.row_count() - 1), 0)
