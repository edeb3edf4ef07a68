"""A pane of text that scrolls."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import Binding, BindingType

from tuitune.ui.canvas import Canvas
from tuitune.ui.lines import Line

_WHEEL_ROWS = 3
_ALL_ROWS = 1 << 30


class Details(Canvas, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", f"step(-{_ALL_ROWS})"),
        Binding("end", f"step({_ALL_ROWS})"),
    ]

    def __init__(self, content: Callable[[int], list[Line]]) -> None:
        """`content` is given the width."""
        super().__init__(classes="pane")
        self.top = 0
        self._content = content

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._content(width)
        self.top = max(min(self.top, len(lines) - height), 0)
        hidden = len(lines) - self.top - height
        if hidden <= 0:
            return lines[self.top :]
        more = f"↓ {hidden + 1} more lines{'' if self.has_focus else ' · tab here to scroll'}"
        return [*lines[self.top : self.top + height - 1], [(more, self.palette.muted)]]

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()

    def action_step(self, rows: int) -> None:
        self.top += rows
        self.redraw()

    def action_page(self, pages: int) -> None:
        self.action_step(pages * (self.size.height - 1))

    def on_mouse_scroll_down(self) -> None:
        self.action_step(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-_WHEEL_ROWS)
