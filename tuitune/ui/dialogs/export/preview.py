"""The dialog's two canvases: the row of formats, and the text of the chosen one."""

from textual import events
from textual.message import Message

from tuitune.export.formats import FORMATS
from tuitune.model.text import printable
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import Line, first_that_fits
from tuitune.ui.toolkit.rows import RowList

_GAP = " "


class FormatBar(Canvas):
    class Picked(Message):
        def __init__(self, name: str) -> None:
            super().__init__()
            self.name = name

    chosen = "sh"

    def draw(self, width: int, height: int) -> list[Line]:
        palette, names = self.palette, Line()
        for name in FORMATS:
            style = palette.badge(palette.accent) if name == self.chosen else palette.muted
            names += [(f"[{name}]" if name == self.chosen and self.shell.no_color else f" {name} ", style)]
            names += [(_GAP, palette.muted)]
        summary = FORMATS[self.chosen].summary
        return [first_that_fits([[*names, (f"  {summary}", palette.text)], names], width)]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        right = 0
        for name in FORMATS:
            right += len(f" {name} {_GAP}")
            if event.x < right:
                self.post_message(self.Picked(name))
                return


class Preview(RowList):
    """It has no cursor to speak of, so every key scrolls at once."""

    lines: tuple[str, ...] = ()

    def show(self, text: str) -> None:
        self.lines, self.cursor, self.top = tuple(text.splitlines()), 0, 0
        self.redraw()

    def row_count(self) -> int:
        return len(self.lines)

    def row(self, index: int, width: int) -> Line:
        line = self.lines[index]
        return [(printable(line), self.palette.muted if line.lstrip().startswith("#") else self.palette.text)]

    def action_step(self, rows: int) -> None:
        self.top = max(min(self.top + rows, self.row_count() - self.size.height), 0)
        self.move_to(self.top)
