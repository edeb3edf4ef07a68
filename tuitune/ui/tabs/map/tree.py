"""The Sources pane."""

from itertools import zip_longest

from rich.cells import cell_len
from rich.style import Style

from tuitune.model.rates import ACTIVE_LOAD, BUSY_IRQ_RATE, STARVED_WAIT
from tuitune.ui.control.context import Context
from tuitune.ui.tabs.map.marks import FLOATING, STAGED, Alerts
from tuitune.ui.tabs.map.outline import Outline, SourceRow, activity_of, is_polled, waits_of
from tuitune.ui.tabs.map.overlays import rate_share
from tuitune.ui.tabs.map.scene import Scene
from tuitune.ui.tabs.map.sources import Source
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.toolkit.lines import PLAIN, Line, clip, clip_middle, first_that_fits, justify, level, width_of
from tuitune.ui.toolkit.rows import RowList
from tuitune.wording.numbers import compact

_FIGURE = 7
_PLACE = 8
_ROOMY = 32
# Short of the full height, so that neighbouring rows do not fuse.
_SPARK_HEIGHT = 0.74


class SourceTree(RowList):
    def __init__(self, context: Context, state: MapState) -> None:
        super().__init__(id="sources", classes="pane")
        self.border_title = "Sources"
        self.context, self.state = context, state
        self.outline = Outline()
        self.rows: list[SourceRow] = []
        self.alerts = Alerts({}, {})
        self._drawn: dict[object, Line] = {}

    @property
    def current(self) -> Source | None:
        return self.rows[self.cursor].source if self.rows else None

    def rebuild(self) -> None:
        """The cursor stays on its source, and during a move the rows stay as they are."""
        self._drawn.clear()
        if self.state.is_moving:
            return
        current, old = self.current, self.rows
        kept = [*self.state.marked.values(), *([current] if current and not self._is_in_fold() else [])]
        self.outline.kept = {source.id for source in kept}
        self.outline.kept_pids = {pid for source in filter(None, (*kept, current)) for pid in source.pids}
        # One more NIC or VM may fold them all, which must not take the selection out of view.
        index = None if self.outline.filter or not old else self.cursor
        while index is not None and (index := self._parent_row(index)) is not None:
            self.outline.toggled.setdefault(old[index].source.id, True)
        self.rows = self.outline.rows(self.state.scene)
        places = {row.source.id: index for index, row in enumerate(self.rows)}
        # One that has gone leaves the cursor on the nearest row above it that has not.
        above = (row.source.id for row in reversed(old[: self.cursor + 1]))
        self.cursor = next((places[id] for id in above if id in places), 0)
        marked = self.state.marked
        marked.update({row.source.id: row.source for row in self.rows if row.source.id in marked})

    def filter_by(self, text: str) -> None:
        """Puts the cursor on the first match. Clearing the filter leaves it where it is."""
        if text == self.outline.filter:
            return
        self.outline.filter = text
        self.set_title(f"Sources · /{text}" if text else "Sources")
        self.rebuild()
        if text:
            self.cursor = next((index for index, row in enumerate(self.rows) if self.outline.matches(row.source)), 0)

    def unfold(self, is_open: bool) -> None:
        """Folding what is not open goes to its parent."""
        if not self.rows:
            return
        row = self.rows[self.cursor]
        if row.is_open is (not is_open):
            self.outline.toggled[row.source.id] = is_open
            self.rebuild()
        elif not is_open and (parent := self._parent_row(self.cursor)) is not None:
            self.cursor = parent

    def is_on_arrow(self, x: int) -> bool:
        row = self.rows[self.cursor]
        return row.is_open is not None and 0 <= x - self._indent(row, self.size.width) < 2

    def row_count(self) -> int:
        return len(self.rows)

    def when_empty(self, width: int) -> list[Line]:
        text = "Nothing matches" if self.outline.filter else "No IRQs or processes are known"
        text = "Reading the machine…" if self.context.sampler.is_discovering else text
        return [[], [(text.center(width), self.palette.muted)]]

    def row(self, index: int, width: int) -> Line:
        source, state = self.rows[index].source, self.state
        inputs = (index, width, source.keys.isdisjoint(state.route.highlighted), source.id in state.marked)
        if inputs not in self._drawn:
            self._drawn[inputs] = self._draw_row(index, width)
        return self._drawn[inputs]

    def _draw_row(self, index: int, width: int) -> Line:
        row = self.rows[index]
        source, palette = row.source, self.palette
        arrow = "  " if row.is_open is None else "▾ " if row.is_open else "▸ "
        start = [(" " * self._indent(row, width), PLAIN), (arrow, palette.muted)]
        if source.id in self.state.marked:
            start[1] = ("● ", palette.accent)
        trouble = self._trouble(row, width)
        marks = [] if trouble and width < _ROOMY else self._marks(row)
        room = width - width_of(start + marks)
        readings = self._readings_of(row, width)
        if trouble:
            readings = [[*trouble, *reading] for reading in readings[-2:]]
        reading = first_that_fits(readings, room - cell_len(source.label))
        room -= width_of(reading)
        name = [((clip_middle if source.kind == "cgroup" else clip)(source.label, room), self._style_of(row))]
        # A container's note may go on to name its one process, and a process's its session.
        notes = (source.note, source.note.split()[0]) if source.pids and source.note else (source.note,)
        if note := next((note for note in notes if cell_len(f"{source.label} {note}") <= room), ""):
            name.append((f" {note}", palette.muted))
        return justify([*start, *name, *marks], reading, width)

    def _indent(self, row: SourceRow, width: int) -> int:
        return row.depth * (2 if width >= 38 else 1)

    def _parent_row(self, child: int) -> int | None:
        depth = self.rows[child].depth
        return next((index for index in reversed(range(child)) if self.rows[index].depth < depth), None)

    def _is_in_fold(self) -> bool:
        parent = self._parent_row(self.cursor)
        return parent is not None and self.rows[parent].source.id.endswith("/quiet")

    def _style_of(self, row: SourceRow) -> Style:
        source, palette = row.source, self.palette
        if source.why_fixed:
            return palette.muted
        if not row.is_open and not source.keys.isdisjoint(self.state.route.highlighted) and source.kind != "group":
            return palette.path
        return palette.strong if row.depth == 0 and source.kind in ("nic", "vm", "cgroup") else PLAIN

    def _marks(self, row: SourceRow) -> Line:
        if row.is_open:
            return []
        keys, alerts = row.source.keys, self.alerts.hops
        found = {alerts[key] for key in alerts.keys() & keys}
        return [(f" {mark.glyph}", mark.style(self.palette)) for mark in sorted(found)[-1:]]

    def _trouble(self, row: SourceRow, width: int) -> Line:
        """Its load alone would make a starved thread look idle, and one with remote memory look well."""
        source, palette = row.source, self.palette
        wait = max(waits_of(source, self.state.scene), default=0)
        if wait >= STARVED_WAIT and not row.is_open:
            return [(f" waits {wait:.0%}", palette.error)]
        if source.kind in ("vm", "cgroup", "process") and not source.keys.isdisjoint(self.alerts.remote):
            return [(" remote memory" if width >= _ROOMY else " remote mem", palette.warning)]
        return []

    def _readings_of(self, row: SourceRow, width: int) -> list[Line]:
        """Sparkline, place and rate, and then what is left of them beside a longer name."""
        source = row.source
        figure = self._figure(source)
        if row.is_open:
            return [[figure]]
        place, style = self._place(source)
        is_roomy = width >= _ROOMY
        place = f"CPU {place}" if is_roomy and place.rstrip(STAGED.glyph).isdigit() else clip(place, _PLACE)
        spark = self._sparkline(source, min(6 + max(width - 42, 0) // 2, 12)) if is_roomy else []
        return [
            [*spark, (f" {place:>{_PLACE if spark else 0}}", style), figure],
            [(f" {place}", style), figure],
            [figure],
        ]

    def _place(self, source: Source) -> tuple[str, Style]:
        scene, palette = self.state.scene, self.palette
        if 2 * sum(hop.movable is False for hop in source.hops) > len(source.hops):
            return ("fixed", palette.faint)
        text = place_of(source, scene)
        if not source.keys.isdisjoint(scene.staged):
            return (text + STAGED.glyph, palette.staged)
        return (text, palette.muted if text[:1] in ("a", "~", "s", "?") else PLAIN)

    def _figure(self, source: Source) -> tuple[str, Style]:
        scene, palette = self.state.scene, self.palette
        activity = activity_of(source, scene)
        if is_polled(source, scene) and source.kind == "queue":
            text, style = "poll", palette.warning
        elif not scene.rates.seconds:
            text, style = "", PLAIN
        elif activity < (0.5 if source.counts_interrupts else 0.005) and not waits_of(source, scene):
            text, style = "·", palette.faint
        elif source.counts_interrupts:
            text, style = compact(activity), PLAIN if activity >= 1000 else palette.muted
        else:
            text, style = f"{activity:.0%}", PLAIN if activity >= ACTIVE_LOAD else palette.muted
        return (f"{text:>{_FIGURE}}", style)

    def _sparkline(self, source: Source, width: int) -> Line:
        """A bar marks the last apply or revert."""
        scene, palette = self.state.scene, self.palette
        active = [key for key in source.keys if scene.activity(key)] if len(source.keys) > 1 else source.keys
        histories = (self.context.session.history.of(key)[: -width - 1 : -1] for key in active)
        values = [sum(sample) for sample in zip_longest(*histories, fillvalue=0.0)][::-1]
        peak = max(values, default=0)
        if peak < (BUSY_IRQ_RATE if source.counts_interrupts else ACTIVE_LOAD):
            return []
        if source.counts_interrupts:
            share = rate_share(peak)
            full = peak / max(min(share, 1), 0.2)
        else:
            full = len(active) if peak > 1 + ACTIVE_LOAD and active else 1
            share = peak / full
        style = palette.glow(share)
        text = "".join(level(min(value / full, 1) * _SPARK_HEIGHT) for value in values).rjust(width)
        since = self.context.impact.samples_since
        if since is None or since >= width:
            return [(f" {text}", style)]
        cut = width - since
        return [(f" {text[1:cut]}", palette.muted), ("│", palette.staged), (text[cut:], style)]


def place_of(source: Source, scene: Scene) -> str:
    """Its CPUs, or with ~ the one where it happens to be."""
    masks = {scene.allowed(hop) for hop in source.hops}
    if not masks:
        return ""
    cpus = {scene.cpu_of(hop.key) for hop in source.hops} if len(source.hops) <= 2 else {None}
    if None in masks:
        return "?"
    whole = frozenset[int]().union(*filter(None, masks))
    if len(cpus) == 1 and None not in cpus and not scene.index.is_one_core(whole):
        return f"{'' if source.counts_interrupts else FLOATING.glyph}{cpus.pop()}"
    text = scene.topology.describe(whole)
    is_wide = text == "any" or len(text) > _PLACE
    return "spread" if is_wide and all(map(scene.index.is_one_core, masks)) else text
