"""What the panes that scroll have in common."""

from textual.binding import Binding

from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import Line

WHEEL_ROWS = 3
_ALL_ROWS = 1 << 30

SCROLL_KEYS = (
    Binding("up", "step(-1)"),
    Binding("down", "step(1)"),
    Binding("pageup", "page(-1)"),
    Binding("pagedown", "page(1)"),
    Binding("home", f"step(-{_ALL_ROWS})"),
    Binding("end", f"step({_ALL_ROWS})"),
)


class Scroller(Canvas):
    top = 0

    def action_step(self, rows: int) -> None:
        self.top += rows
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self.action_step(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-WHEEL_ROWS)


class ScrollingText(Scroller):
    """Where its lines do not all fit, the last row says how many more there are."""

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    def more(self, count: int) -> Line:
        raise NotImplementedError

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        self.top = max(min(self.top, len(lines) - height), 0)
        below = len(lines) - self.top - height
        if below <= 0:
            return lines[self.top :]
        return [*lines[self.top : self.top + height - 1], self.more(below + 1)]
