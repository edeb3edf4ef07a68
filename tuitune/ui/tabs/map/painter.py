"""Draws the boxes. Each is cached until something in it changes, so a key costs the same on any size of machine."""

from collections.abc import Mapping
from typing import NamedTuple

from rich.style import Style

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.inventory import HopKey
from tuitune.model.text import binary_size
from tuitune.ui.tabs.map.cells import CpuAppearance, label_text, thread_row
from tuitune.ui.tabs.map.geometry import BARE_INSET, Arrangement, Box, Density, name_nodes
from tuitune.ui.tabs.map.marks import Alerts, traits_of
from tuitune.ui.tabs.map.memory import NodeRows, shown_nodes
from tuitune.ui.tabs.map.overlays import LatencyOverlay, Overlay
from tuitune.ui.tabs.map.route import CrossingCost
from tuitune.ui.tabs.map.scene import Occupant, Scene
from tuitune.ui.toolkit.lines import PLAIN, Line, first_that_fits, fit, framed, pad
from tuitune.ui.toolkit.palette import Palette


class Highlight(NamedTuple):
    """What the selection and the pointer add to one box."""

    hops: frozenset[tuple[int, HopKey]] = frozenset()  # with their CPUs
    selected: frozenset[HopKey] = frozenset()
    is_selection_small: bool = False
    costs: tuple[tuple[int, CrossingCost], ...] = ()
    targeted: CpuSet = frozenset()
    is_misfit: bool = False  # what is being moved does not fit on `targeted`


_NO_HIGHLIGHT = Highlight()
_HIGHLIGHTS_KEPT = 16


class Painter:
    def __init__(
        self, arrangement: Arrangement, scene: Scene, overlay: Overlay, alerts: Alerts, palette: Palette
    ) -> None:
        self.labels: dict[int, list[Occupant]] = {}  # as drawn, by each core's first CPU
        self._arrangement, self._cell = arrangement, arrangement.cell
        self._scene, self._alerts, self._palette = scene, alerts, palette
        if isinstance(overlay, LatencyOverlay):
            self._costs = overlay.costs(scene)
            self._heat: Mapping[int, float] = {cpu: cost.share for cpu, cost in self._costs.items()}
        else:
            self._costs, self._heat = {}, overlay.heat(scene)
        self._digits = len(str(max(scene.topology.online)))
        self._plain_cores: dict[tuple[int, ...], list[Line]] = {}
        self._threads: dict[tuple[int, bool, bool, CrossingCost | None], Line] = {}
        self._captions: dict[CpuSet, tuple[Line, Line]] = {}
        self._boxes: dict[CpuSet, dict[Highlight, list[Line]]] = {}

    def lines(self, highlights: Mapping[CpuSet, Highlight], nodes: NodeRows, width: int) -> list[Line]:
        """`highlights` are by the CPUs of their box."""
        arrangement, palette = self._arrangement, self._palette
        lines: list[Line] = [[] for _ in range(arrangement.height)]
        shown = shown_nodes(self._scene)
        for heading in arrangement.headings:
            cpus = format_cpus(heading.cpus)
            if heading.node is not None and heading.node in shown:
                lines[heading.y] = nodes.heading(shown[heading.node], heading.text, cpus, width)
            else:
                lines[heading.y] = fit([(f" {heading.text}", palette.strong), (f"  CPUs {cpus}", palette.muted)], width)
        for box in arrangement.boxes:
            for y, line in enumerate(self._cached_box(box, highlights.get(box.domain.cpus, _NO_HIGHLIGHT)), box.y):
                lines[y] += line
        return lines

    def _cached_box(self, box: Box, highlight: Highlight) -> list[Line]:
        cache = self._boxes.setdefault(box.domain.cpus, {})
        if highlight not in cache:
            # `labels` follows the last drawing, so an earlier one with labels cannot come back.
            if len(cache) >= (1 if self._cell.label_rows else _HIGHLIGHTS_KEPT):
                cache.clear()
            cache[highlight] = self._box(box, highlight)
        return cache[highlight]

    def _box(self, box: Box, highlight: Highlight) -> list[Line]:
        palette, cell = self._palette, self._cell
        # Among many small boxes, only those where a step of the path ends are outlined.
        is_outlined = highlight.hops if cell.density < Density.TILES else highlight.costs
        aimed = palette.error if highlight.is_misfit else palette.accent
        border = aimed if highlight.targeted else palette.path if is_outlined else palette.faint
        if cell.density == Density.BARE:
            rows = self._cores(box, highlight, 0, box.width - BARE_INSET)
            number = box.domain.label.rpartition(" ")[2]
            names = [number, *[""] * box.height]
            rows += [fit([], box.width - BARE_INSET)] * (box.height - len(rows))
            style = palette.muted if border is palette.faint else border
            return [[(f"{name[-2:]:>2} ", style), *row] for name, row in zip(names, rows, strict=False)]
        rows = self._cores(box, highlight, box.inset - 1, box.width - 2)
        if box.domain.cpus not in self._captions:
            self._captions[box.domain.cpus] = (self._title(box), self._summary(box) if cell.summary_rows else [])
        title, summary = self._captions[box.domain.cpus]
        if cell.summary_rows:
            rows.append(fit([(" " * max(box.inset - 1, 1), PLAIN), *summary], box.width - 2))
        shows_costs = cell.density > Density.DETAILED and highlight.costs
        costs = (
            [(", ".join(dict.fromkeys(cost.text for _, cost in highlight.costs)), palette.path)] if shows_costs else []
        )
        return framed(rows, box.width, box.height, border, title, costs)

    def _title(self, box: Box) -> Line:
        domain, palette = box.domain, self._palette
        size = f"L3 {binary_size(domain.l3_bytes)}" if domain.l3_bytes else ""
        if domain.label.startswith("L3"):
            size = size.removeprefix("L3 ")
        is_headed = any("node" in heading.text for heading in self._arrangement.headings)
        nodes = "" if is_headed or domain.l3 is None else name_nodes(domain)
        if self._cell.density <= Density.NUMBERED:
            choices = ["".join(f" · {fact}" for fact in facts if fact) for facts in ((size, nodes), (size or nodes,))]
        else:
            cpus = f" {format_cpus(domain.cpus)}"
            choices = [f"{cpus} · {nodes}"] * bool(nodes) + [cpus]
        titles = [[(domain.label, palette.strong), (facts, palette.muted)] for facts in (*choices, "")]
        return first_that_fits(titles, box.width - 4)

    def _cores(self, box: Box, highlight: Highlight, inset: int, width: int) -> list[Line]:
        cell, cores = self._cell, box.domain.cores
        on_path: dict[int, list[HopKey]] = {}
        for cpu, key in highlight.hops:
            on_path.setdefault(cpu, []).append(key)
        used = inset + box.columns * (cell.width + cell.gap) - cell.gap
        blank = [(" " * cell.width, PLAIN)]
        rows: list[Line] = []
        for start in range(0, len(cores), box.columns):
            if start and cell.gap_rows:
                rows.append([(" " * width, PLAIN)])
            drawn = [self._core(core, box.threads, highlight, on_path) for core in cores[start : start + box.columns]]
            drawn += [[blank] * len(drawn[0])] * (box.columns - len(drawn))
            for parts in zip(*drawn, strict=True):
                row = [(" " * inset, PLAIN)]
                for part in parts:
                    row += (*part, (" " * cell.gap, PLAIN))
                row[-1] = (" " * (width - used), PLAIN)
                rows.append(row)
        return rows

    def _core(
        self, core: tuple[int, ...], threads: int, highlight: Highlight, on_path: Mapping[int, list[HopKey]]
    ) -> list[Line]:
        if not (on_path.keys().isdisjoint(core) and highlight.targeted.isdisjoint(core)):
            if self._cell.label_rows:
                # Drawing it again later puts its entry in `labels` back.
                self._plain_cores.pop(core, None)
            return self._draw_core(core, threads, highlight, on_path)
        if core not in self._plain_cores:
            self._plain_cores[core] = self._draw_core(core, threads, _NO_HIGHLIGHT, {})
        return self._plain_cores[core]

    def _draw_core(
        self, core: tuple[int, ...], threads: int, highlight: Highlight, on_path: Mapping[int, list[HopKey]]
    ) -> list[Line]:
        cell, palette = self._cell, self._palette
        rows = [self._thread(cpu, highlight, cpu in on_path) for cpu in core]
        if not cell.label_rows:
            return rows + [[(" " * cell.width, PLAIN)]] * (threads - len(core))
        room = cell.label_rows + threads - len(core)
        background = palette.cursor if highlight.targeted.issuperset(core) else palette.tile
        labels = self._labels(core, {key for cpu in core for key in on_path.get(cpu, ())}, highlight, room)
        labels += [("", PLAIN)] * (room - len(labels))
        return rows + [[(pad(text, cell.width), background + style)] for text, style in labels]

    def _thread(self, cpu: int, highlight: Highlight, is_on_path: bool) -> Line:
        state = (cpu, is_on_path, cpu in highlight.targeted, dict(highlight.costs).get(cpu))
        if state not in self._threads:
            self._threads[state] = thread_row(self._appearance(*state), self._cell, self._digits, self._palette)
        return self._threads[state]

    def _appearance(self, cpu: int, is_on_path: bool, is_targeted: bool, cost: CrossingCost | None) -> CpuAppearance:
        scene, traits = self._scene, traits_of(self._scene.index)
        return CpuAppearance(
            cpu,
            scene.rates.cpus.get(cpu) if scene.rates.seconds else None,
            self._heat.get(cpu),
            cost or self._costs.get(cpu),
            cost is not None,
            self._alerts.cpus.get(cpu),
            traits[cpu][0] if cpu in traits else None,
            is_on_path,
            is_targeted,
        )

    def _labels(
        self, core: tuple[int, ...], on_path: set[HopKey], highlight: Highlight, room: int
    ) -> list[tuple[str, Style]]:
        occupants = self._scene.occupants(core, on_path)
        if len(occupants) > room:
            occupants.sort(
                key=lambda one: ((on_path & highlight.selected).isdisjoint(one.keys), on_path.isdisjoint(one.keys))
            )
        shown = self.labels[core[0]] = occupants[:room]
        hidden = sum(one.busy or one.staged for one in occupants[room:])
        return [
            (
                label_text(one, self._cell.width, hidden if one is shown[-1] else 0),
                self._style_of(one, on_path, highlight),
            )
            for one in shown
        ]

    def _style_of(self, occupant: Occupant, on_path: set[HopKey], highlight: Highlight) -> Style:
        palette = self._palette
        if (occupant.busy or highlight.is_selection_small) and highlight.selected.issuperset(occupant.keys):
            return palette.badge(
                palette.error if occupant.starved else palette.staged if occupant.staged else palette.path
            )
        if occupant.starved:
            return palette.error
        if occupant.staged:
            return palette.staged
        if not on_path.isdisjoint(occupant.keys):
            return palette.path
        if occupant.busy:
            return PLAIN
        return palette.faint if occupant.is_irq and self._scene.rates.seconds else palette.muted

    def _summary(self, box: Box) -> Line:
        """The owners of what is busy or staged in the box."""
        scene, palette = self._scene, self._palette
        keys = [key for cpu in box.domain.cpus for key in scene.drawn_on.get(cpu, ())]
        staged = sum(key in scene.staged for key in keys)
        owners = {scene.name(key, alone=False)[0] for key in keys if key[0] == "thread" and scene.is_busy(key)}
        line = [(f"{staged}* ", palette.staged)] if staged else []
        return [*line, (" ".join(sorted(owners)), palette.muted)]
