"""A pane of text that scrolls."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import BindingType

from tuitune.ui.toolkit.lines import Line
from tuitune.ui.toolkit.scrolling import SCROLL_KEYS, ScrollingText


class Details(ScrollingText, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [*SCROLL_KEYS]

    def __init__(self, content: Callable[[int], list[Line]]) -> None:
        """`content` is given the width."""
        super().__init__(classes="pane")
        self._content = content

    def lines(self, width: int) -> list[Line]:
        return self._content(width)

    def more(self, count: int) -> Line:
        return [(f"↓ {count} more lines{'' if self.has_focus else ' · tab here to scroll'}", self.palette.muted)]

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()

    def action_page(self, pages: int) -> None:
        self.action_step(pages * (self.size.height - 1))
