"""A pane of styled lines that scrolls."""

from collections.abc import Callable

from textual.geometry import Size
from textual.scroll_view import ScrollView

from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import Line, fit


class TextPane(Canvas, ScrollView):
    def __init__(self, lines: Callable[[int], list[Line]], *, can_focus: bool = True) -> None:
        """`lines` is given the width. Where it cannot have the focus, its owner passes PgUp and PgDn on to it."""
        super().__init__(classes="pane")
        self.can_focus = can_focus
        self._lines_for = lines
        self._text: dict[int, list[Line]] = {}  # by width

    def update_view(self, *, from_the_top: bool = False) -> None:
        self._text.clear()
        if from_the_top:
            self.scroll_to(y=0, animate=False)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        width = max(width - self.show_vertical_scrollbar, 1)
        if width not in self._text:
            self._text = {width: self._lines_for(width)}
        lines, top = self._text[width], self.scroll_offset.y
        self.virtual_size = Size(0, len(lines))
        if not self.can_focus and bool(self.border_subtitle) != (len(lines) > height):
            self.border_subtitle = "pgdn for more" * (len(lines) > height)
        return [fit(line, width) for line in lines[top : top + height]]
