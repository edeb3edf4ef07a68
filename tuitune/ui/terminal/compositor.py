"""A short way from changed rows to a frame.

For any change, Textual renders every widget near it, and cuts each of their rows at every edge. Most of tuitune's
frames are a few rows of canvases that nothing covers, and those need neither step.
"""

from abc import abstractmethod

from rich.console import Console
from textual._compositor import ChopsUpdate, Compositor
from textual.geometry import Region


class RowSource:
    """A widget that can give its rows as the terminal's text."""

    @abstractmethod
    def finished_rows(self, regions: set[Region]) -> dict[Region, str] | None:
        """None unless each region is one row of its content, to which Textual would add nothing."""


class _Rows(ChopsUpdate):
    def __init__(self, rows: dict[Region, str]) -> None:
        super().__init__([], [], [])
        self._rows = rows

    def render_segments(self, console: Console) -> str:
        return "".join([f"\x1b[{y + 1};{x + 1}H{row}" for (x, y, _, _), row in self._rows.items()])


class RowCompositor(Compositor):
    def render_partial_update(self) -> ChopsUpdate | None:
        if not (rows := self._changed_rows()):
            return super().render_partial_update()
        self._dirty_regions.clear()
        return _Rows(rows)

    def _changed_rows(self) -> dict[Region, str] | None:
        """None if anything else has changed."""
        rows: dict[Region, str] = {}
        left = set(self._dirty_regions)
        # From front to back, so the first widget to touch a region is the one that shows there.
        for widget, (place, _) in self.visible_widgets.items():
            if touched := set(filter(place.overlaps, left)):
                if not isinstance(widget, RowSource) or (found := widget.finished_rows(touched)) is None:
                    return None
                rows |= found
                left -= touched
        return rows
