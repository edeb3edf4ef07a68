"""A Line API widget that repaints only the rows that changed."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.containers import Container
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from tuitune.ui.terminal.compositor import RowSource
from tuitune.ui.toolkit.lines import PLAIN, Line, width_of
from tuitune.ui.toolkit.palette import Palette, Themed


class BlankContainer(Container):
    """Shows nothing of its own, so Textual need not work out its border and colours for every frame."""

    BLANK = True


class Canvas(Themed, RowSource, Widget):
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._lines: list[Line] = []
        self._strips: dict[int, Strip] = {}
        self._drawn_for: tuple[Size, Palette] | None = None

    @abstractmethod
    def draw(self, width: int, height: int) -> list[Line]:
        """The rows in view. They are cut or padded to the width."""

    def redraw(self) -> None:
        """Call when what `draw` shows may have changed. A new size or theme needs no call."""
        if self._drawn_for is None or not self._drawn_for[0]:
            return
        size = self._drawn_for[0]
        old, self._lines = self._lines, self.draw(*size)
        changed = [y for y, (before, after) in enumerate(zip_longest(old, self._lines)) if before != after]
        for y in changed:
            self._strips.pop(y, None)
        if changed:
            self.refresh(*(Region(0, y, size.width, 1) for y in changed))

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.redraw()

    def finished_rows(self, regions: set[Region]) -> dict[Region, str] | None:
        x, top, width, height = self.scrollable_content_region
        if self._drawn_for != ((width, height), self.palette) or self.get_line_filters():
            return None
        rows, palette, console = {}, self.palette, self.app.console
        for region in regions:
            if region != (x, region.y, width, 1) or not top <= region.y < top + height:
                return None
            line = self._line(region.y - top)
            if (spare := width - width_of(line)) < 0:
                return None
            spans = (*line, (" " * spare, PLAIN))
            rows[region] = "".join([_encoded(text, style, palette, console) for text, style in spans if text])
        return rows

    def get_line_filters(self) -> Sequence[LineFilter]:
        # A palette has no ANSI colours that need converting.
        return [each for each in super().get_line_filters() if not isinstance(each, ANSIToTruecolor)]

    def render_lines(self, crop: Region) -> list[Strip]:
        size = self.scrollable_content_region.size
        if self._drawn_for != (size, self.palette):
            self._drawn_for = (size, self.palette)
            self._lines = self.draw(*size) if size else []
            self._strips.clear()
        if size != self.outer_size or self.get_line_filters():
            return super().render_lines(crop)
        # With no border and no filter, Textual's pass over every segment would add nothing.
        strips = [self.render_line(y) for y in crop.line_range]
        return strips if crop.size == size else [strip.crop(*crop.column_span) for strip in strips]

    def render_line(self, y: int) -> Strip:
        if y not in self._strips:
            assert self._drawn_for, "render_lines comes first"
            (width, _), palette = self._drawn_for
            segments = [_segment(text, style, palette) for text, style in self._line(y) if text]
            self._strips[y] = Strip(segments, width_of(self._line(y))).adjust_cell_length(width, palette.text)
        return self._strips[y]

    def _line(self, y: int) -> Line:
        return self._lines[y] if y < len(self._lines) else []


class Panel(Canvas):
    """Shows what a function draws for its width, with an ellipsis where that is too long."""

    def __init__(self, draw: Callable[[int], list[Line]], *, id: str) -> None:
        super().__init__(id=id)
        self._draw = draw

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._draw(width)
        return lines if len(lines) <= height else [*lines[: height - 1], [*lines[height - 1], ("…", PLAIN)]]


@lru_cache(maxsize=4096)
def _segment(text: str, style: Style, palette: Palette) -> Segment:
    return Segment(text, palette.text + style)


@lru_cache(maxsize=4096)
def _encoded(text: str, style: Style, palette: Palette, console: Console) -> str:
    return Strip([_segment(text, style, palette)]).render(console)
