"""Prose that wraps, in a pane that scrolls."""

from textwrap import wrap

from rich.style import Style

from tuitune.advice.finding import listed
from tuitune.model.layout import Layout
from tuitune.model.text import printable
from tuitune.tuning.settings.values import show_value
from tuitune.ui.canvas import Canvas
from tuitune.ui.lines import PLAIN, Line, width_of


def summary(layout: Layout) -> str:
    """What it moves and sets."""
    settings = (
        f"{key.subject or key.section} {key.name} {show_value(value)}" for key, value in layout.settings.items()
    )
    return printable(listed([*map(str, layout.pins), *settings]))


def paragraph(text: str, style: Style, width: int, lead: Line) -> list[Line]:
    """The first line starts with `lead`, and the rest hang under it."""
    indent = width_of(lead)
    rows = wrap(printable(text), max(width - indent, 10), break_on_hyphens=False)
    return [[*([(" " * indent, PLAIN)] if index else lead), (row, style)] for index, row in enumerate(rows)]


class Prose(Canvas):
    top = 0

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        self.top = max(0, min(self.top, len(lines) - height))
        below = len(lines) - self.top - height
        if below <= 0:
            return lines[self.top :]
        more: Line = [("pgdn", self.palette.accent), (f" {below + 1} more lines", self.palette.muted)]
        return [*lines[self.top : self.top + height - 1], more]

    def turn_page(self, pages: int) -> None:
        self._scroll(pages * max(1, self.size.height - 2))

    def rewind(self) -> None:
        self.top = 0
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self._scroll(3)

    def on_mouse_scroll_up(self) -> None:
        self._scroll(-3)

    def _scroll(self, rows: int) -> None:
        self.top += rows
        self.redraw()
