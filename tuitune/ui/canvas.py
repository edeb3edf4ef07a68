"""A Line API widget that repaints only the rows that changed."""

from functools import lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING, cast

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from tuitune.ui.lines import Line
from tuitune.ui.palette import Palette

if TYPE_CHECKING:
    from tuitune.session import Session
    from tuitune.ui.app import TuituneApp


class Wired:
    """Gives a widget or a screen typed access to the app, its session and its colours."""

    @property
    def shell(self) -> "TuituneApp":
        return cast("TuituneApp", cast(Widget, self).app)

    @property
    def session(self) -> "Session":
        return self.shell.session

    @property
    def palette(self) -> Palette:
        return self.shell.palette


class Canvas(Wired, Widget):
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._lines: list[Line] = []
        self._strips: dict[int, Strip] = {}
        self._drawn_for: tuple[Size, Palette] | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        """The whole content. Rows are cut or padded to the width."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Call when what `draw` shows may have changed. A new size or theme needs no call."""
        if self._drawn_for is None:
            return
        size = self._drawn_for[0]
        old, self._lines = self._lines, self.draw(*size)
        changed = [y for y, (before, after) in enumerate(zip_longest(old, self._lines)) if before != after]
        for y in changed:
            self._strips.pop(y, None)
        if changed:
            self.refresh(*(Region(0, y, size.width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        size, palette = self.size, self.palette
        if self._drawn_for != (size, palette):
            self._drawn_for = (size, palette)
            self._lines = self.draw(*size)
            self._strips.clear()
        if y not in self._strips:
            line = self._lines[y] if y < len(self._lines) else []
            segments = [Segment(text, _on(palette.text, style)) for text, style in line if text]
            self._strips[y] = Strip(segments).adjust_cell_length(size.width, palette.text)
        return self._strips[y]


@lru_cache(maxsize=4096)
def _on(base: Style, style: Style) -> Style:
    return base + style
