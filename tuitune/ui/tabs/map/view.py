"""The Map's panes, and moving about in them."""

from functools import partial

from textual.app import ComposeResult
from textual.widget import Widget

from tuitune.discover.scope import Scope
from tuitune.ui.control.context import Context
from tuitune.ui.control.selection import Selection
from tuitune.ui.tabs.map.chip import ChipView
from tuitune.ui.tabs.map.geometry import Density, Target, arrange_above_inspector
from tuitune.ui.tabs.map.inspector import Inspector, InspectorDialog
from tuitune.ui.tabs.map.marks import alerts_of
from tuitune.ui.tabs.map.memory import rows_for_nodes, shown_nodes
from tuitune.ui.tabs.map.overlays import OVERLAYS
from tuitune.ui.tabs.map.scene import Occupant
from tuitune.ui.tabs.map.staged import StagedPane
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.tabs.map.tree import SourceTree
from tuitune.ui.toolkit.canvas import BlankContainer
from tuitune.ui.toolkit.screen import LineInput, ignore

_ROOM_FOR_THREE_PANES = 30


class MapView(BlankContainer):
    DEFAULT_CSS = """
    MapView { layout: horizontal; }
    MapView #board { width: 1fr; }
    MapView #board Inspector, MapView #sources { height: 1fr; }
    MapView LineInput { display: none; height: 1; }
    """

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, self.session = context, context.session
        self.state = state = MapState(self.session)
        self.chip, self.inspector = ChipView(state), Inspector(context, state)
        self.sources, self.staged = SourceTree(context, state), StagedPane(context, state)
        self.filter_input = LineInput(placeholder="name, pid or queue", on_change=self._filter)
        self.pane: Widget = self.sources  # has the focus
        self._side_inspector = Inspector(context, state)  # for when the map leaves no room under it
        self._side = BlankContainer(self.filter_input, self.sources, self._side_inspector, self.staged)
        self._is_touched = False
        self._came_from: Widget | None = None
        self._laid_out_for: tuple[object, ...] = ()
        self._last_cpu: int | None = None
        self._watched: set[int] = set()

    def compose(self) -> ComposeResult:
        yield from (BlankContainer(self.chip, self.inspector, id="board"), self._side)

    def update_view(self) -> None:
        self.state.follow_session()
        if self.pane is self.staged and not self.session.staged:
            self.focus_on(self.sources)
        self.chip.alerts = self.sources.alerts = alerts_of(self.context.faults, self.session.drift, self.state.scene)
        self.sources.rebuild()
        self._lay_out()
        self.follow_cursor()
        self.redraw()

    def on_resize(self) -> None:
        self._lay_out()
        self.redraw()
        self.context.status_changed()

    def redraw(self) -> None:
        for pane in (self.chip, self.inspector, self._side_inspector, self.sources, self.staged):
            if pane.display:
                pane.redraw()

    def _lay_out(self) -> None:
        """The map gets the room that it needs, and the inspector the rest."""
        state, screen = self.state, self.app.size
        side = min(max(screen.width * 3 // 8, 30), 46 + max(screen.width - 160, 0) // 4)
        width, height = screen.width - side, self.size.height or screen.height - 4
        self.staged.rebuild(side - 4)
        self.staged.styles.height = min(self.staged.wanted_height, max(height * 2 // 5, 6))
        inputs = (state.domains, tuple(shown_nodes(state.scene)), side, width, height)
        if self._laid_out_for == inputs or width < 20:
            return
        self._laid_out_for = inputs
        used = self._arrange(width, height)
        self.inspector.display = height - used >= 4
        self._side_inspector.display = not self.inspector.display and height >= _ROOM_FOR_THREE_PANES
        self._side_inspector.styles.height = min(height // 3, 16)
        self.chip.styles.height = min(used, height)
        self._side.styles.width = side

    def _arrange(self, width: int, height: int) -> int:
        """Returns the rows that the map takes, with its nodes and its legend."""
        chip, domains = self.chip, self.state.domains
        digits = len(str(max(self.state.scene.topology.online)))
        chip.arrangement = arrange_above_inspector(domains, digits, width, height)
        chip.node_rows = rows_for_nodes(len(chip.unheaded_nodes()), width, height)
        if chip.node_rows:
            chip.arrangement = arrange_above_inspector(domains, digits, width, height - chip.node_rows)
        return chip.arrangement.height + chip.node_rows + 1

    @property
    def has_inspector(self) -> bool:
        return self.inspector.display or self._side_inspector.display

    def inspect(self) -> None:
        self.context.open(InspectorDialog(self.context, self.state))

    @property
    def is_dense(self) -> bool:
        arrangement = self.chip.arrangement
        return self.state.zoom is not None or bool(arrangement and arrangement.cell.density > Density.LABELLED)

    def focus_on(self, pane: Widget) -> None:
        self.screen.set_focus(pane, scroll_visible=False)
        self.pane, self._is_touched = pane, True
        if pane is not self.chip and self.state.target:
            self._last_cpu, self.state.target = self.state.target.cpu, None

    def next_pane(self, step: int) -> None:
        panes: list[Widget] = [self.sources, self.chip, *([self.staged] if self.staged.row_count() else [])]
        pane = panes[(panes.index(self.pane) + step) % len(panes)] if self.pane in panes else self.sources
        if pane is self.chip:
            self.point_at(Target(self._start()), None)
        else:
            self.focus_on(pane)
            self.follow_cursor()
        self.redraw()

    def follow_cursor(self) -> None:
        """Selects what is marked, or else the row under the tree's cursor."""
        state = self.state
        if not state.is_moving and (state.marked or self.pane is not self.chip):
            state.select(list(state.marked.values()) or list(filter(None, [self.sources.current])))
        if state.target:
            cpus = state.target.cpus(state.scene.topology)
        else:
            cpus = frozenset() if (here := state.here) is None else frozenset({here})
        self.context.selection = Selection(state.selectors, cpus, self._is_touched, state.target is not None)
        # A process's threads are read only once somebody is interested in it.
        unread = {pid for one in state.subject if not one.hops or state.is_aiming for pid in one.pids}
        processes = state.scene.inventory.process_by_pid
        if pids := {pid for pid in unread - self._watched if pid in processes and not processes[pid].threads}:
            self._watched |= pids
            watch = partial(self.session.watch, Scope(pids=frozenset(pids)))
            self.context.workers.start(watch, ignore, self.context.complain)

    def point_at(self, target: Target, occupant: Occupant | None) -> None:
        """Puts the map's cursor there, and selects that occupant or else the busiest."""
        state = self.state
        self.focus_on(self.chip)
        state.target = target
        if not state.is_moving:
            occupant = occupant or state.first_occupant
            state.select([state.source_for(occupant)] if occupant else [])
        self.follow_cursor()

    def step(self, right: int, down: int) -> None:
        state = self.state
        state.is_armed, self._is_touched = False, True
        if state.is_moving or self.pane is self.chip:
            self.point_at(self._beside(state.target or Target(self._start()), right, down), None)
        elif self.pane is self.staged:
            self.staged.move_to(self.staged.cursor + down)
        else:
            if right:
                self.sources.unfold(right > 0)
            self.sources.move_to(self.sources.cursor + down)
            self.follow_cursor()
        self.redraw()

    def page(self, pages: int) -> None:
        self.step(0, pages * max(self.sources.size.height, 1))

    def jump(self, index: int) -> None:
        """To the first row or box with 0, and to the last with -1."""
        if self.pane is self.chip:
            reach = self.state.target.reach if self.state.target else "thread"
            self.point_at(Target(self.state.domains[index].cores[0][0], reach), None)
            self.redraw()
        else:
            rows = self.sources.row_count() + self.staged.row_count()
            self.step(0, rows if index else -rows)

    def pick_up(self) -> None:
        """A VM or a NIC starts on the box that suits it, and anything else where it is."""
        state = self.state
        state.is_moving, state.is_armed, self._came_from = True, False, self.pane
        if box := state.move.default_target():
            state.target = Target(box.cores[0][0], "domain")
            state.zoom = None if state.zoom is None else state.target.cpu
            self._lay_out()
        self.point_at(state.target or Target(self._start()), None)
        self.redraw()

    def end_move(self, dropped_at: Target | None = None) -> None:
        state = self.state
        if state.is_moving and self._came_from:
            self.focus_on(self._came_from)
        state.is_moving, state.is_armed, state.pressed_at, self._came_from = False, False, None, None
        state.forget_move()
        if dropped_at:
            self._last_cpu = dropped_at.cpu
        target = dropped_at or state.target or Target(self._start())
        state.target = Target(target.cpu) if self.pane is self.chip else None

    def back(self) -> None:
        state = self.state
        if state.is_aiming:
            self.end_move()
        elif state.marked:
            state.marked.clear()
        elif self.sources.outline.filter:
            self.end_filter(keep=False)
        else:
            state.zoom = None
        self.update_view()

    def mark(self) -> None:
        state, occupant = self.state, self.state.first_occupant
        source = self.sources.current if self.pane is not self.chip else occupant and state.source_for(occupant)
        if source and not state.marked.pop(source.id, None):
            state.marked[source.id] = source
        self.step(0, int(self.pane is self.sources))

    def widen(self) -> None:
        if target := self.state.target:
            self.point_at(target.wider(self.state.scene.topology), None)
            self.redraw()

    def why_off_map(self) -> str | None:
        return None if self.pane is self.chip else "Press tab to go to the map first"

    def next_occupant(self) -> None:
        state = self.state
        if state.target and (occupants := state.scene.occupants(state.scene.topology.core_of[state.target.cpu])):
            now = next((index for index, one in enumerate(occupants) if state.keys.issuperset(one.keys)), -1)
            self.point_at(state.target, occupants[(now + 1) % len(occupants)])
            self.redraw()

    def next_overlay(self) -> None:
        self.state.overlay_index = (self.state.overlay_index + 1) % len(OVERLAYS)
        self.redraw()

    def why_not_zoom(self) -> str | None:
        return None if len(self.state.scene.topology.domains) > 1 else "This machine has only one box"

    def toggle_zoom(self) -> None:
        state = self.state
        state.zoom = (state.target.cpu if state.target else self._start()) if state.zoom is None else None
        self.update_view()

    def toggle_sort(self) -> None:
        self.sources.outline.by_rate ^= True
        self.update_view()

    def start_filter(self) -> None:
        self.filter_input.display = True
        self.filter_input.select_all()
        self.focus_on(self.filter_input)

    def end_filter(self, *, keep: bool) -> None:
        self.filter_input.display = False
        self.focus_on(self.sources)
        if not keep:
            self.filter_input.clear()
        self._filter(self.filter_input.value)

    def _filter(self, text: str) -> None:
        self.sources.filter_by(text.strip())
        self.context.changed()

    def _start(self) -> int:
        """Where the map's cursor appears: on the selection, or where it last was."""
        shown = {cpu for domain in self.state.domains for cpu in domain.cpus}
        return next(cpu for cpu in (self.state.here, self._last_cpu, min(shown)) if cpu is not None and cpu in shown)

    def _beside(self, target: Target, right: int, down: int) -> Target:
        """A wider target takes wider steps. A page is a box, and when zoomed in, the next box comes into view."""
        state, topology = self.state, self.state.scene.topology
        if abs(down) > 1:
            index = topology.domains.index(topology.domain_of[target.cpu]) + (1 if down > 0 else -1)
            cpu = topology.domains[index % len(topology.domains)].cores[0][0]
            state.zoom = None if state.zoom is None else cpu
            self._lay_out()
            return target._replace(cpu=cpu)
        return self.chip.beside(target, right, down)
