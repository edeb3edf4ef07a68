"""The Map's actions."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING

from textual.widget import Widget

from tuitune.ui.toolkit.actions import Action

if TYPE_CHECKING:
    from tuitune.ui.tabs.map.tab import MapTab


def map_actions(tab: "MapTab") -> list[Action]:
    """They depend on what is going on, and on which pane has the focus."""
    return _actions(tab, tab.pane, tab.state.is_moving, tab.is_dense)


@lru_cache(maxsize=1)
def _actions(tab: "MapTab", pane: Widget, is_moving: bool, is_dense: bool) -> list[Action]:
    if pane is tab.finder:
        return [
            Action("enter", "done", "Keep the filter", partial(tab.end_filter, keep=True), footer=1),
            Action("escape", "clear", "Clear the filter", partial(tab.end_filter, keep=False), footer=1),
            Action("up", "up", "Move up", partial(tab.step, 0, -1)),
            Action("down", "down", "Move down", partial(tab.step, 0, 1)),
            Action("tab,shift+tab", "pane", "Go to the matches", partial(tab.end_filter, keep=True)),
        ]
    if is_moving:
        return [
            Action("enter", "drop", "Drop it here", tab.drop_at_cursor, footer=1),
            Action("escape", "cancel", "Cancel the move", tab.back, footer=1),
            Action("w", "widen", "Aim at a CPU, its core or its L3 box", tab.widen, footer=1),
            Action("t", "type", "Type a CPU list instead", tab.edits.type_cpus, footer=2),
            *_looking(tab, is_dense),
            *_steps(tab),
        ]
    return [*_editing(tab, pane), *_looking(tab, is_dense), *_steps(tab)]


def _editing(tab: "MapTab", pane: Widget) -> list[Action]:
    state, edits = tab.state, tab.edits
    unpin = Action("x", "unpin", "Unpin; in Staged, drop that row", edits.unpin, state.why_not_move, 4)
    if pane is tab.staged:
        unpin = unpin._replace(label="unstage", run=edits.unstage, why_not=edits.why_not_unstage, footer=1)
    return [
        Action("enter", "move", "Pick up the selection, then drop it", tab.pick_up, state.why_not_move, 1),
        Action("t", "type", "Type a CPU list for the selection", edits.type_cpus, state.why_not_move, 4),
        unpin,
        Action("space", "mark", "Mark several to move together", tab.mark, state.why_not_move, 6),
        Action("L", "link", "Link a marked NIC to the VM or process it feeds", edits.link, edits.why_not_link),
        Action("escape", "back", "Clear marks, the filter or the zoom", tab.back),
        Action("slash", "find", "Filter the sources, or find any process", tab.start_filter, footer=3),
        Action("S", "sort", "Sort the sources by rate or by name", tab.toggle_sort),
        Action("n", "next", "On the map, select the next thing on this core", tab.next_occupant, tab.why_not_on_map),
        Action("w", "widen", "On the map, aim at a CPU, its core or its L3 box", tab.widen, tab.why_not_on_map),
        Action("tab", "pane", "Go to the next pane", partial(tab.next_pane, 1), footer=7),
        Action("shift+tab", "pane", "Go to the pane before", partial(tab.next_pane, -1)),
    ]


def _looking(tab: "MapTab", is_dense: bool) -> list[Action]:
    return [
        Action("o", "overlay", "Colour by interrupts, load or latency", tab.next_overlay, footer=3),
        Action(
            "z", "zoom", "Zoom to one L3 box, or out again", tab.toggle_zoom, tab.why_not_zoom, 2 if is_dense else 0
        ),
    ]


def _steps(tab: "MapTab") -> list[Action]:
    def page(pages: int) -> None:
        tab.step(0, pages * max(tab.sources.size.height, 1))

    return [
        Action("up,k", "up", "Move up", partial(tab.step, 0, -1)),
        Action("down,j", "down", "Move down", partial(tab.step, 0, 1)),
        Action("left,h", "left", "Move left, or fold", partial(tab.step, -1, 0)),
        Action("right,l", "right", "Move right, or unfold", partial(tab.step, 1, 0)),
        Action("pageup", "page up", "Move a page or a box up", partial(page, -1)),
        Action("pagedown", "page down", "Move a page or a box down", partial(page, 1)),
        Action("home", "first", "Go to the first row", partial(tab.jump, 0)),
        Action("end", "last", "Go to the last row", partial(tab.jump, -1)),
    ]
