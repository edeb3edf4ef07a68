"""The heatmap and its cursor."""

from enum import Enum

from textual.geometry import Offset
from textual.message import Message

from tuitune.latency.heatmap.grid import Cell
from tuitune.latency.heatmap.pictures import Numbers, Picture, whole_machine
from tuitune.latency.heatmap.styles import HeatStyles, smoothed
from tuitune.latency.matrix import LatencyMatrix
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import Line
from tuitune.ui.toolkit.screen import Clickable


class Zoom(Enum):
    MACHINE = "the whole machine"
    CPUS = "every CPU"
    GROUPS = "domains"


class Heatmap(Clickable, Canvas, can_focus=True):
    class Moved(Message):
        """The cursor is on other CPUs, or the picture under it is new."""

    def __init__(self, *, has_blocks: bool) -> None:
        super().__init__(classes="pane")
        self._has_blocks = has_blocks
        self.matrix: LatencyMatrix | None = None
        self.zoom = Zoom.MACHINE
        self.picture: Picture | None = None
        self._made_for: object = None
        # CPUs and not cells, so that the cursor keeps its place through a zoom or a resize.
        self._pair: tuple[int, int] | None = None

    @property
    def heat_styles(self) -> HeatStyles:
        return HeatStyles(smoothed(self.palette.scale), self.palette.muted, self.palette.strong, self._has_blocks)

    @property
    def under_cursor(self) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        if self.picture is None:
            return None
        row, column = self._cursor(self.picture)
        return self.picture.grid.bins[row], self.picture.grid.bins[column]

    def draw(self, width: int, height: int) -> list[Line]:
        if self.matrix is None:
            return []
        wanted = (self.matrix, self.zoom, self.palette, width, height)
        if self.picture is None or wanted != self._made_for:
            self.picture, self._made_for = self._new_picture(self.matrix, width, height), wanted
            self.post_message(self.Moved())
        return self.picture.lines(self._cursor(self.picture))

    def move(self, down: int, right: int) -> None:
        if self.picture:
            row, column = self._cursor(self.picture)
            self._go_to((row + down, column + right))

    def jump(self, down: int, right: int) -> None:
        """To the start of the next or the previous group."""
        if not self.picture:
            return
        grid = self.picture.grid
        starts = list(filter(grid.starts_group, range(len(grid.bins))))

        def target(index: int, direction: int) -> int:
            ahead = [start for start in starts if (start - index) * direction > 0]
            return min(ahead, key=lambda start: abs(start - index), default=index)

        row, column = self._cursor(self.picture)
        self._go_to((target(row, down), target(column, right)))

    def next_zoom(self) -> Zoom:
        """Leaves out a view that would add nothing."""
        is_in_numbers = isinstance(self.picture, Numbers)
        if self.zoom is Zoom.MACHINE and not is_in_numbers:
            return Zoom.CPUS
        has_groups = self.matrix is not None and len(self.matrix.groups) > 1
        return Zoom.GROUPS if has_groups and self.zoom is not Zoom.GROUPS else Zoom.MACHINE

    def clicked(self, offset: Offset, is_double: bool) -> None:
        if self.picture and (cell := self.picture.cell_at(*offset)):
            self._go_to(cell)

    def on_mouse_scroll_down(self) -> None:
        self.move(1, 0)

    def on_mouse_scroll_up(self) -> None:
        self.move(-1, 0)

    def _new_picture(self, matrix: LatencyMatrix, width: int, height: int) -> Picture:
        if self.zoom is Zoom.MACHINE:
            return whole_machine(matrix, self.heat_styles, width, height)
        numbers = Numbers(matrix, self.heat_styles, width, height, of_groups=self.zoom is Zoom.GROUPS)
        if isinstance(self.picture, Numbers):
            numbers.corner = self.picture.corner
        return numbers

    def _cursor(self, picture: Picture) -> Cell:
        if self._pair is None:
            return 0, min(1, len(picture.grid.bins) - 1)
        return picture.grid.index_of(self._pair[0]), picture.grid.index_of(self._pair[1])

    def _go_to(self, cell: Cell) -> None:
        assert self.picture
        bins = self.picture.grid.bins
        row, column = (bins[min(max(index, 0), len(bins) - 1)] for index in cell)
        self._pair = (row[0], column[0])
        self.redraw()
        self.post_message(self.Moved())
