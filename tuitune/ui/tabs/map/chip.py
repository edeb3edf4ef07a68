"""The widget that shows the machine."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from textual.geometry import Offset, Size

from tuitune.model.cpus import CpuSet
from tuitune.model.inventory import HopKey
from tuitune.ui.tabs.map.geometry import Arrangement, Density, Target
from tuitune.ui.tabs.map.marks import FLOATING, MARKS, PATH, STAGED, Alerts, Mark, traits_of
from tuitune.ui.tabs.map.overlays import OverlayChoice, choose_overlay, overlay_legend, paint_overlay
from tuitune.ui.tabs.map.painter import Backdrop, Light, Painter
from tuitune.ui.tabs.map.route import MOST_LIT, Cost
from tuitune.ui.tabs.map.scene import Fixtures, Occupant
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line, width_of

# With more selected than this, only the busy ones stand out.
_FEW_SELECTED = 4


@lru_cache(maxsize=1)
def traits_in(fixtures: Fixtures) -> dict[int, list[Mark]]:
    return traits_of(fixtures.inventory)


class ChipView(Canvas, can_focus=True):
    def __init__(self, state: MapState) -> None:
        super().__init__(id="chip")
        self.state = state
        self.arrangement: Arrangement | None = None
        self.alerts = Alerts({}, {})
        self._top = 0
        self._painter: Painter | None = None
        self._painted_for: tuple[object, ...] = ()
        self._legends: dict[object, Line] = {}

    def draw(self, width: int, height: int) -> list[Line]:
        if self.arrangement is None:
            return []
        state, room = self.state, height - 1
        choice = choose_overlay(state, self.session)
        inputs = (id(self.arrangement), state.scene, choice, self.alerts, self.palette)
        if self._painter is None or inputs != self._painted_for:
            overlay, traits = paint_overlay(choice, state), traits_in(state.scene.fixtures)
            self._painter = Painter(Backdrop(self.arrangement, state.scene, overlay, self.alerts, traits, self.palette))
            self._painted_for = inputs
            self._legends.clear()
        if state.target and state.target.cpu in self.arrangement.positions:
            y = self.arrangement.positions[state.target.cpu][1]
            self._top = max(min(self._top, y), y - room + 1)
        self._top = max(min(self._top, self.arrangement.height - room), 0)
        lines = self._painter.lines(self._lights(), width)[self._top : self._top + room]
        return [*lines, self._kept_legend(choice, self.arrangement, Size(width, height))]

    def scroll_rows(self, rows: int) -> None:
        self._top += rows
        self.redraw()

    def target_at(self, point: Offset) -> Target | None:
        """`point` is on the screen."""
        region = self.region
        x, y = point - region.offset
        if self.arrangement is None or not region.contains_point(point) or y == region.height - 1:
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

    def _lights(self) -> dict[CpuSet, Light]:
        state, scene = self.state, self.state.scene
        domain_of, stops = scene.topology.domain_of, {stop.key for stop in state.route.stops}
        # A busy NIC's idle queues would light every core.
        shown = {key for key in state.keys if scene.is_busy(key)}
        if len(state.keys) <= MOST_LIT:
            shown.update(key for key in state.keys if key[0] == "thread")
        hops: dict[CpuSet, set[tuple[int, HopKey]]] = {}
        for key in (state.route.lit - state.keys) | stops | (shown or state.keys):
            if (cpu := scene.cpu_of(key)) is not None:
                hops.setdefault(domain_of[cpu].cpus, set()).add((cpu, key))
        costs = self._costs()
        aimed_at = state.target.cpus(scene.topology) if state.target else frozenset[int]()
        return {
            box: Light(
                frozenset(hops.get(box, ())),
                state.keys.intersection([key for _, key in hops.get(box, ())]),
                len(state.keys) <= _FEW_SELECTED,
                tuple([item for item in costs.items() if item[0] in box]),
                aimed_at & box,
            )
            for box in {*hops, *(domain_of[cpu].cpus for cpu in aimed_at)}
        }

    def _costs(self) -> dict[int, Cost]:
        """Of each step along the path, and of the move under the pointer."""
        state = self.state
        steps = () if state.is_moving else pairwise(state.route.stops)
        costs = {to.cpu: state.cost(to.cpu, start.cpu) for start, to in steps}
        if state.is_aiming and state.target and state.neighbours:
            costs[state.target.cpu] = max(state.cost_at(state.target, stop.cpu) for stop in state.neighbours)
        return costs

    def _kept_legend(self, choice: OverlayChoice, arrangement: Arrangement, size: Size) -> Line:
        if (look := (size, self.state.here is None)) not in self._legends:
            self._legends[look] = self._legend(choice, arrangement, *size)
        return self._legends[look]

    def _legend(self, choice: OverlayChoice, arrangement: Arrangement, width: int, height: int) -> Line:
        palette, density = self.palette, arrangement.cell.density
        with_glyphs = density >= Density.NUMBERED
        line = [(" ", PLAIN), *overlay_legend(choice, palette, with_glyphs=with_glyphs)]
        if choice.name != "latency" and not self.state.scene.rates.seconds:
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
        used = {marks[0] for marks in traits_in(scene.fixtures).values()} | set(self.alerts.cpus.values())
        used |= {PATH} if self.state.here is not None else set()
        used |= {STAGED} if scene.staged else set()
        used |= {FLOATING} if density == Density.LABELLED and scene.rates.threads else set()
        return [mark for mark in reversed(MARKS) if mark in used]
