"""Dragging, and click-then-click."""

from typing import TYPE_CHECKING

from textual import events
from textual.geometry import Offset

from tuitune.ui.toolkit.scrolling import WHEEL_ROWS

if TYPE_CHECKING:
    from tuitune.ui.tabs.map.tab import MapTab

_LEFT_BUTTON = 1


class Mouse:
    def __init__(self, tab: "MapTab") -> None:
        self._tab = tab
        self._state = tab.state
        self._pressed_at: Offset | None = None  # on something that may be dragged

    def let_go(self) -> None:
        self._pressed_at = None

    def take(self, event: events.MouseEvent) -> bool:
        point = event.screen_offset
        if isinstance(event, events.MouseMove):
            self._move(point)
            return True
        if isinstance(event, events.MouseScrollDown | events.MouseScrollUp):
            return self._scroll(point, WHEEL_ROWS if isinstance(event, events.MouseScrollDown) else -WHEEL_ROWS)
        if isinstance(event, events.MouseUp):
            return self._release(point)
        return isinstance(event, events.MouseDown) and event.button == _LEFT_BUTTON and self._press(point)

    def _press(self, point: Offset) -> bool:
        tab, state = self._tab, self._state
        if tab.sources.content_region.contains_point(point):
            tab.cancel_move()
            self._press_in_tree(point)
        elif target := tab.chip.target_at(point):
            label = tab.chip.label_at(point)
            if state.is_moving or (state.is_armed and label is None):
                tab.drop(target)
                return True
            state.is_armed = False
            tab.point_at(target, label)
            self._pressed_at = point if state.subject else None
        elif tab.staged.content_region.contains_point(point) and tab.staged.row_count():
            tab.cancel_move()
            tab.focus_on(tab.staged)
            tab.staged.move_to(tab.staged.top + point.y - tab.staged.content_region.y)
        else:
            # Nothing else in the tab may take the focus behind its back.
            return tab.region.contains_point(point) and not tab.finder.region.contains_point(point)
        tab.shell.message = []
        tab.redraw()
        return True

    def _press_in_tree(self, point: Offset) -> None:
        tab, tree = self._tab, self._tab.sources
        x, y = point - tree.content_region.offset
        tab.focus_on(tree)
        if tree.top + y < len(tree.rows):
            tree.cursor = tree.top + y
            if tree.is_on_arrow(x):
                tree.unfold(not tree.rows[tree.cursor].is_open)
            else:
                self._pressed_at = point
        tab.follow_cursor()

    def _move(self, point: Offset) -> None:
        tab, state = self._tab, self._state
        target = tab.chip.target_at(point)
        if is_picked_up := self._pressed_at not in (None, point) and not state.is_moving:
            self._drop_other_marks()
            if reason := state.why_not_move():
                self.let_go()
                tab.shell.tell(f"{reason}.", tab.palette.warning)
                return
            state.is_moving = True
        elif not state.is_aiming or target == state.target:
            return
        # A move begun with the keyboard keeps its place when the pointer is elsewhere.
        is_by_keys = state.is_moving and self._pressed_at is None
        state.target = target or (state.target if is_by_keys else None)
        if is_picked_up:
            tab.redraw()
        else:
            # No other pane shows where the pointer is.
            tab.chip.redraw()
            tab.shell.redraw_bars()

    def _drop_other_marks(self) -> None:
        """Dragging a marked row takes all the marked ones along, and dragging another row does not."""
        tab = self._tab
        if tab.pane is tab.sources and tab.sources.current and tab.sources.current.id not in self._state.marked:
            self._state.marked.clear()
            tab.follow_cursor()

    def _release(self, point: Offset) -> bool:
        tab, state = self._tab, self._state
        pressed_at, self._pressed_at = self._pressed_at, None
        if pressed_at is None:
            return False
        target = tab.chip.target_at(point)
        if target and target != tab.chip.target_at(pressed_at) and not state.why_not_move():
            tab.drop(target)
            return True
        # A slip of the hand is still a click. A click on a CPU's own row only points at it.
        is_click = abs(point.x - pressed_at.x) <= 2 and point.y == pressed_at.y
        tab.cancel_move()
        state.is_armed = is_click and not state.why_not_move() and (target is None or target.reach == "core")
        tab.redraw()
        return True

    def _scroll(self, point: Offset, rows: int) -> bool:
        tab = self._tab
        if tab.chip.region.contains_point(point):
            tab.chip.scroll_rows(rows)
        elif tab.sources.region.contains_point(point) and not self._state.is_moving:
            tab.focus_on(tab.sources)
            tab.step(0, rows)
        else:
            return False
        return True
