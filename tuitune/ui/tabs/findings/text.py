"""Prose that wraps, in a pane that scrolls."""

from textwrap import wrap

from rich.style import Style

from tuitune.advice.finding import listed
from tuitune.model.layout import Layout
from tuitune.model.text import printable
from tuitune.settings.values import show_value
from tuitune.ui.toolkit.lines import PLAIN, Line, width_of
from tuitune.ui.toolkit.scrolling import ScrollingText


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


class Prose(ScrollingText):
    def more(self, count: int) -> Line:
        return [("pgdn", self.palette.accent), (f" {count} more lines", self.palette.muted)]

    def turn_page(self, pages: int) -> None:
        self.action_step(pages * max(1, self.size.height - 2))

    def rewind(self) -> None:
        self.top = 0
        self.redraw()
