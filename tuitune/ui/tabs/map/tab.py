"""The Map tab: its keys, and its line of status."""

from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.widget import Widget

from tuitune.model.text import printable
from tuitune.ui.control.context import Context
from tuitune.ui.tabs.base import Tab
from tuitune.ui.tabs.map.details import cpu_line, move_line, path_line, subject_line, trouble_line
from tuitune.ui.tabs.map.edits import Edits
from tuitune.ui.tabs.map.marks import MARKS
from tuitune.ui.tabs.map.mouse import Mouse
from tuitune.ui.tabs.map.view import MapView
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import Line


class MapTab(Tab):
    BLANK = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.view = MapView(context)
        self._edits = Edits(context, self.view)
        self._mouse = Mouse(context, self.view, self._edits)
        self._actions: dict[object, list[Action]] = {}

    def compose(self) -> ComposeResult:
        yield self.view

    def update_view(self) -> None:
        self.view.update_view()

    def first_focus(self) -> Widget:
        return self.view.pane

    def take_mouse(self, event: events.MouseEvent) -> bool:
        return self._mouse.take(event)

    def legend(self) -> list[tuple[Line, str]]:
        return [([(mark.glyph, mark.style(self.palette))], mark.meaning) for mark in MARKS]

    def status(self, width: int) -> Line:
        view, state, palette = self.view, self.view.state, self.palette
        if state.is_moving or (state.is_armed and state.target):
            return move_line(state, palette, width)
        if state.target:
            return cpu_line(state, state.target, palette, width)
        key = view.staged.current if view.pane is view.staged else None
        if key and (reason := self.session.staged.reasons.get(key)):
            return [(printable(reason), palette.muted)]
        if not view.has_inspector and (trouble := trouble_line(state, palette, width)):
            return trouble
        if not state.why_not_move() and (path := path_line(state, palette, width)):
            return path
        return [] if view.has_inspector else subject_line(state, palette)

    def actions(self) -> list[Action]:
        """They depend on what is going on, and on which pane has the focus."""
        view = self.view
        if (mode := (view.pane, view.state.is_moving, view.is_dense)) not in self._actions:
            first = self._moving() if view.state.is_moving else self._editing()
            self._actions[mode] = self._filtering() if view.pane is view.filter_input else first + self._navigating()
        return self._actions[mode]

    def _filtering(self) -> list[Action]:
        view = self.view
        return [
            Action("enter", "done", "Keep the filter", partial(view.end_filter, keep=True), footer=1),
            Action("escape", "clear", "Clear the filter", partial(view.end_filter, keep=False), footer=1),
            Action("up", "up", "Move up", partial(view.step, 0, -1)),
            Action("down", "down", "Move down", partial(view.step, 0, 1)),
            Action("tab,shift+tab", "pane", "Go to the matches", partial(view.end_filter, keep=True)),
        ]

    def _moving(self) -> list[Action]:
        return [
            Action("enter", "drop", "Drop it here", self._edits.drop_at_cursor, footer=1),
            Action("escape", "cancel", "Cancel the move", self.view.back, footer=1),
            Action("w", "widen", "Aim at a CPU, its core or its L3 box", self.view.widen, footer=1),
            Action("t", "type", "Type a CPU list instead", self._edits.type_cpus, footer=2),
        ]

    def _editing(self) -> list[Action]:
        view, state, edits = self.view, self.view.state, self._edits
        unpin = Action("x", "unpin", "Unpin; in Staged, drop that row", edits.unpin, state.why_not_move, 4)
        if view.pane is view.staged:
            unpin = unpin._replace(label="unstage", run=edits.unstage, why_not=edits.why_not_unstage, footer=1)
        return [
            Action("enter", "move", "Pick up the selection, then drop it", view.pick_up, state.why_not_move, 1),
            Action("i", "inspect", "Show all about the selection: waiting, memory, path", view.inspect, footer=3),
            Action("t", "type", "Type a CPU list for the selection", edits.type_cpus, state.why_not_move, 4),
            unpin,
            Action("space", "mark", "Mark several to move together", view.mark, state.why_not_move, 6),
            Action("L", "link", "Link a marked NIC to the VM or process it feeds", edits.link, edits.why_not_link),
            Action("escape", "back", "Clear marks, the filter or the zoom", view.back),
            Action("slash", "find", "Filter the sources, or find any process", view.start_filter, footer=3),
            Action("S", "sort", "Sort the sources by rate or by name", view.toggle_sort),
            Action("n", "next", "On the map, select the next thing on this core", view.next_occupant, view.why_off_map),
            Action("w", "widen", "On the map, aim at a CPU, its core or its L3 box", view.widen, view.why_off_map),
            Action("tab", "pane", "Go to the next pane", partial(view.next_pane, 1), footer=7),
            Action("shift+tab", "pane", "Go to the pane before", partial(view.next_pane, -1)),
        ]

    def _navigating(self) -> list[Action]:
        view = self.view
        zoom = Action("z", "zoom", "Zoom to one L3 box, or out again", view.toggle_zoom, view.why_not_zoom)
        return [
            Action("o", "overlay", "Colour by interrupts, load, waiting or latency", view.next_overlay, footer=3),
            zoom._replace(footer=2) if view.is_dense else zoom,
            Action("up,k", "up", "Move up", partial(view.step, 0, -1)),
            Action("down,j", "down", "Move down", partial(view.step, 0, 1)),
            Action("left,h", "left", "Move left, or fold", partial(view.step, -1, 0)),
            Action("right,l", "right", "Move right, or unfold", partial(view.step, 1, 0)),
            Action("pageup", "page up", "Move a page or a box up", partial(view.page, -1)),
            Action("pagedown", "page down", "Move a page or a box down", partial(view.page, 1)),
            Action("home", "first", "Go to the first row", partial(view.jump, 0)),
            Action("end", "last", "Go to the last row", partial(view.jump, -1)),
        ]
