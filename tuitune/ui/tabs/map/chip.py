"""The widget that shows the machine."""

from collections.abc import Sequence
from itertools import pairwise

from textual.geometry import Offset, Size

from tuitune.model.cpus import CpuSet
from tuitune.model.inventory import HopKey
from tuitune.model.memory import Node
from tuitune.ui.tabs.map.geometry import Arrangement, Density, Target
from tuitune.ui.tabs.map.marks import FLOATING, MARKS, PATH, STAGED, Alerts, Mark, traits_of
from tuitune.ui.tabs.map.memory import NodeRows, shown_nodes
from tuitune.ui.tabs.map.overlays import Overlay, RateOverlay
from tuitune.ui.tabs.map.painter import Highlight, Painter
from tuitune.ui.tabs.map.route import MOST_HIGHLIGHTED, CrossingCost
from tuitune.ui.tabs.map.scene import Occupant
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line, width_of

# With more selected than this, only the busy ones stand out.
_FEW_SELECTED = 4


class ChipView(Canvas, can_focus=True):
    def __init__(self, state: MapState) -> None:
        super().__init__(id="chip")
        self.state = state
        self.arrangement: Arrangement | None = None
        self.alerts = Alerts({}, {})
        self.node_rows = 0  # under the boxes, for the nodes that head none
        self._top = 0
        self._painter: Painter | None = None
        self._painted_for: tuple[object, ...] = ()
        self._legends: dict[object, Line] = {}

    def draw(self, width: int, height: int) -> list[Line]:
        if self.arrangement is None:
            return []
        state, room = self.state, height - 1 - self.node_rows
        overlay = state.overlay
        inputs = (id(self.arrangement), state.scene, overlay, self.alerts, self.palette)
        if self._painter is None or inputs != self._painted_for:
            self._painter = Painter(self.arrangement, state.scene, overlay, self.alerts, self.palette)
            self._painted_for = inputs
            self._legends.clear()
        if state.target and state.target.cpu in self.arrangement.positions:
            y = self.arrangement.positions[state.target.cpu][1]
            self._top = max(min(self._top, y), y - room + 1)
        self._top = max(min(self._top, self.arrangement.height - room), 0)
        nodes = NodeRows(state.scene, state.footprint if shown_nodes(state.scene) else None, self.palette)
        lines = self._painter.lines(self._highlights(), nodes, width)[self._top : self._top + room]
        if self.node_rows and (unheaded := self.unheaded_nodes()):
            lines += nodes.table(unheaded, width, self.node_rows)
        return [*lines, self._cached_legend(overlay, self.arrangement, Size(width, height - self.node_rows))]

    def unheaded_nodes(self) -> list[Node]:
        headed = {heading.node for heading in self.arrangement.headings} if self.arrangement else set()
        return [node for node in shown_nodes(self.state.scene).values() if node.id not in headed]

    def scroll_rows(self, rows: int) -> None:
        self._top += rows
        self.redraw()

    def target_at(self, point: Offset) -> Target | None:
        """`point` is on the screen."""
        region = self.region
        x, y = point - region.offset
        if self.arrangement is None or not region.contains_point(point) or y >= region.height - 1 - self.node_rows:
            return None
        return self.arrangement.target_at(x, y + self._top)

    def beside(self, target: Target, right: int, down: int) -> Target:
        """The first CPU that way which is outside the target, if there is one."""
        inside, found = target.cpus(self.state.scene.topology), target.cpu
        while self.arrangement and found in inside:
            if (next_cpu := self.arrangement.neighbour(found, right, down)) is None:
                return target
            found = next_cpu
        return target._replace(cpu=found)

    def label_at(self, point: Offset) -> Occupant | None:
        target = self.target_at(point)
        if target is None or target.reach != "core" or self.arrangement is None or self._painter is None:
            return None
        core = self.state.scene.topology.core_of[target.cpu]
        row = point.y - self.region.y + self._top - self.arrangement.positions[core[-1]][1] - 1
        return next(iter(self._painter.labels.get(core[0], [])[row:]), None)

    def _highlights(self) -> dict[CpuSet, Highlight]:
        state, scene = self.state, self.state.scene
        domain_of, on_route = scene.topology.domain_of, {hop.key for hop in state.route.hops}
        # A busy NIC's idle queues would highlight every core.
        shown = {key for key in state.keys if scene.is_busy(key)}
        if len(state.keys) <= MOST_HIGHLIGHTED:
            shown.update(key for key in state.keys if key[0] == "thread")
        hops: dict[CpuSet, set[tuple[int, HopKey]]] = {}
        for key in (state.route.highlighted - state.keys) | on_route | (shown or state.keys):
            if (cpu := scene.cpu_of(key)) is not None:
                hops.setdefault(domain_of[cpu].cpus, set()).add((cpu, key))
        costs = self._costs()
        targeted = state.target.cpus(scene.topology) if state.target else frozenset[int]()
        return {
            box: Highlight(
                frozenset(hops.get(box, ())),
                state.keys.intersection([key for _, key in hops.get(box, ())]),
                len(state.keys) <= _FEW_SELECTED,
                tuple([item for item in costs.items() if item[0] in box]),
                targeted & box,
                not targeted.isdisjoint(box) and state.misfit is not None,
            )
            for box in {*hops, *(domain_of[cpu].cpus for cpu in targeted)}
        }

    def _costs(self) -> dict[int, CrossingCost]:
        """Of each step along the path, and of the move under the pointer."""
        state = self.state
        steps = () if state.is_moving else pairwise(state.route.hops)
        costs = {to.cpu: state.cost(to.cpu, start.cpu) for start, to in steps}
        if state.is_aiming and state.target and state.neighbours:
            costs[state.target.cpu] = max(state.cost_at(state.target, hop.cpu) for hop in state.neighbours)
        return costs

    def _cached_legend(self, overlay: Overlay, arrangement: Arrangement, size: Size) -> Line:
        if (inputs := (size, self.state.here is None)) not in self._legends:
            self._legends[inputs] = self._legend(overlay, arrangement, *size)
        return self._legends[inputs]

    def _legend(self, overlay: Overlay, arrangement: Arrangement, width: int, height: int) -> Line:
        palette, density = self.palette, arrangement.cell.density
        with_glyphs = density >= Density.NUMBERED
        line = [(" ", PLAIN), *overlay.legend(palette, with_glyphs)]
        if isinstance(overlay, RateOverlay) and not self.state.scene.rates.seconds:
            line = [(" No rates", palette.muted)]
        if arrangement.height >= height:
            line.append(("  ↕ scrolls", palette.warning))
        for mark in self._marks_in_use(density):
            entry = [(f"  {mark.glyph}", mark.style(palette)), (f" {mark.word}", palette.muted)]
            if width_of(line + entry) < width:
                line += entry
        return line

    def _marks_in_use(self, density: Density) -> Sequence[Mark]:
        scene = self.state.scene
        used = {marks[0] for marks in traits_of(scene.index).values()} | set(self.alerts.cpus.values())
        used |= {PATH} if self.state.here is not None else set()
        used |= {STAGED} if scene.staged else set()
        used |= {FLOATING} if density == Density.LABELLED and scene.rates.threads else set()
        return [mark for mark in reversed(MARKS) if mark in used]
