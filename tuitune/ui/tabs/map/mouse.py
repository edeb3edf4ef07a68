"""Dragging, and click-then-click."""

from textual import events
from textual.geometry import Offset

from tuitune.ui.control.context import Context
from tuitune.ui.tabs.map.edits import Edits
from tuitune.ui.tabs.map.view import MapView

_LEFT_BUTTON = 1
_WHEEL_ROWS = 3


class Mouse:
    def __init__(self, context: Context, view: MapView, edits: Edits) -> None:
        self._context, self._view, self._state, self._edits = context, view, view.state, edits

    def take(self, event: events.MouseEvent) -> bool:
        point = event.screen_offset
        if isinstance(event, events.MouseMove):
            self._move(point)
            return True
        if isinstance(event, events.MouseScrollDown | events.MouseScrollUp):
            return self._scroll(point, _WHEEL_ROWS if isinstance(event, events.MouseScrollDown) else -_WHEEL_ROWS)
        if isinstance(event, events.MouseUp):
            return self._release(point)
        return isinstance(event, events.MouseDown) and event.button == _LEFT_BUTTON and self._press(point)

    def _press(self, point: Offset) -> bool:
        view, state = self._view, self._state
        if view.sources.content_region.contains_point(point):
            view.end_move()
            self._press_in_tree(point)
        elif target := view.chip.target_at(point):
            label = view.chip.label_at(point)
            if state.is_moving or (state.is_armed and label is None):
                self._edits.drop(target)
                return True
            state.is_armed = False
            view.point_at(target, label)
            state.pressed_at = point if state.subject else None
        elif view.staged.content_region.contains_point(point) and view.staged.row_count():
            view.end_move()
            view.focus_on(view.staged)
            view.staged.move_to(view.staged.top + point.y - view.staged.content_region.y)
        else:
            # Nothing else in the Map may take the focus behind its back.
            return view.region.contains_point(point) and not view.filter_input.region.contains_point(point)
        self._context.message = []
        view.redraw()
        return True

    def _press_in_tree(self, point: Offset) -> None:
        view, tree = self._view, self._view.sources
        x, y = point - tree.content_region.offset
        view.focus_on(tree)
        if tree.top + y < len(tree.rows):
            tree.cursor = tree.top + y
            if tree.is_on_arrow(x):
                tree.unfold(not tree.rows[tree.cursor].is_open)
            else:
                self._state.pressed_at = point
        view.follow_cursor()

    def _move(self, point: Offset) -> None:
        view, state = self._view, self._state
        target = view.chip.target_at(point)
        if is_picked_up := state.pressed_at not in (None, point) and not state.is_moving:
            self._drop_other_marks()
            if reason := state.why_not_move():
                state.pressed_at = None
                self._context.refuse(reason)
                return
            state.is_moving = True
        elif not state.is_aiming or target == state.target:
            return
        # A move begun with the keyboard keeps its place when the pointer is elsewhere.
        is_by_keys = state.is_moving and state.pressed_at is None
        state.target = target or (state.target if is_by_keys else None)
        if is_picked_up:
            view.redraw()
        else:
            # No other pane shows where the pointer is.
            view.chip.redraw()
        self._context.status_changed()

    def _drop_other_marks(self) -> None:
        """Dragging a marked row takes all the marked ones along, and dragging another row does not."""
        view = self._view
        if view.pane is view.sources and view.sources.current and view.sources.current.id not in self._state.marked:
            self._state.marked.clear()
            view.follow_cursor()

    def _release(self, point: Offset) -> bool:
        view, state = self._view, self._state
        pressed_at, state.pressed_at = state.pressed_at, None
        if pressed_at is None:
            return False
        target = view.chip.target_at(point)
        if target and target != view.chip.target_at(pressed_at) and not state.why_not_move():
            self._edits.drop(target)
            return True
        # A slip of the hand is still a click. A click on a CPU's own row only points at it.
        is_click = abs(point.x - pressed_at.x) <= 2 and point.y == pressed_at.y
        view.end_move()
        state.is_armed = is_click and not state.why_not_move() and (target is None or target.reach == "core")
        view.redraw()
        return True

    def _scroll(self, point: Offset, rows: int) -> bool:
        view = self._view
        if view.chip.region.contains_point(point):
            view.chip.scroll_rows(rows)
        for pane in (view.sources, view.staged):
            if pane.region.contains_point(point) and pane.row_count() and not self._state.is_moving:
                view.focus_on(pane)
                view.step(0, rows)
        return True
