"""The selection in words: one line for the status row, and more for the pane under the map."""

from collections.abc import Iterable
from itertools import pairwise

from rich.style import Style

from tuitune.advice.finding import Finding
from tuitune.model.devices import Irq
from tuitune.model.text import counted, printable
from tuitune.ui.control.context import Context
from tuitune.ui.tabs.map.geometry import Target
from tuitune.ui.tabs.map.marks import DRIFT, FINDING, PATH, traits_of
from tuitune.ui.tabs.map.route import Cost, PathHop
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line, first_that_fits, fit, pad, width_of
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.numbers import compact


def _facts(title: str, facts: Iterable[str], palette: Palette) -> Line:
    return [
        (title, palette.strong),
        *(span for fact in facts if fact for span in ((" · ", palette.faint), (fact, PLAIN))),
    ]


def _style_of(cost: Cost, palette: Palette) -> Style:
    return palette.warning if cost.shares_a_core else palette.glow(cost.share)


def move_line(state: MapState, palette: Palette, width: int) -> Line:
    """The cost at the pointer beside the present one."""
    verb = "Moving " if state.is_moving else "Click to move "
    if state.target is None:
        return [(verb, palette.muted), (state.title, palette.strong), (" to a CPU, a core or an L3 box", palette.muted)]
    target, here = state.target, state.here
    place = [(" to ", palette.muted), (state.name_target(target), palette.accent)]

    def costs(is_brief: bool) -> Line:
        line: Line = []
        for hop in state.neighbours:
            name = state.scene.name(hop.key)[1] if is_brief else ""
            cost = state.cost_at(target, hop.cpu)
            now = None if here is None else state.cost(here, hop.cpu)
            line += [(", " if line else ": ", palette.muted), (cost.text, _style_of(cost, palette))]
            line.append((f" {'from' if cost.text.endswith('ns') else 'to'} {name or state.name_of(hop.key)}", PLAIN))
            line.append((f" (now {now.text})" if now else "", palette.muted))
        return line

    start = [(verb, palette.muted), (state.title, palette.strong), *place]
    return first_that_fits([start + costs(False), start + costs(True), place[1:] + costs(True)], width)


def path_line(state: MapState, palette: Palette, width: int) -> Line:
    def chain(is_brief: bool) -> Line:
        def describe(hop: PathHop) -> Line:
            name = (state.scene.name(hop.key)[1] if is_brief else "") or state.name_of(hop.key)
            style = palette.path + palette.strong.without_color if hop.key in state.keys else palette.path
            return [
                (name, style),
                (f" {'' if is_brief else 'CPU '}{hop.cpu}".replace(" ", "@", is_brief), palette.muted),
            ]

        line = describe(state.route.hops[0])
        for start, to in pairwise(state.route.hops):
            cost = state.cost(start.cpu, to.cpu)
            line += [
                (" ─ ", palette.muted),
                (cost.text, _style_of(cost, palette)),
                (" → ", palette.muted),
                *describe(to),
            ]
        return line

    if len(state.route.hops) < 2:
        return []
    others = f", and {counted(state.route.other_paths, 'more path')}" if state.route.other_paths else ""
    via = [(f"  via {printable(state.route.via)}{others}", palette.muted)]
    full = chain(False)
    return first_that_fits([full + via, full], width) if width_of(full) <= width else chain(True)


def subject_line(state: MapState, palette: Palette) -> Line:
    if not state.subject:
        return []
    scene = state.scene
    hops = [scene.inventory.hops[key] for key in state.keys]
    facts = []
    if len(hops) == 1:
        hop, cpu = hops[0], state.here
        facts.append(f"IRQ {hop.number}" if isinstance(hop, Irq) else f"thread {hop.tid}")
        facts.append(f"allowed {scene.topology.describe(hop.allowed)}")
        if hop.key in scene.staged:
            facts.append(f"staged for {scene.topology.describe(scene.allowed(hop))}")
        elif cpu is not None:
            facts.append(f"on CPU {cpu}")
    elif hops:
        irqs = sum(isinstance(hop, Irq) for hop in hops)
        facts += [counted(count, noun) for count, noun in ((irqs, "IRQ"), (len(hops) - irqs, "thread")) if count]
    if reason := state.why_not_move():
        return [(reason, palette.warning)]
    if fixed := sum(hop.movable is False for hop in hops):
        facts.append(f"{fixed} cannot move")
    return _facts(
        state.title, [*facts, printable(str(state.selectors[0])) if len(state.selectors) == 1 else ""], palette
    )


def cpu_line(state: MapState, target: Target, palette: Palette) -> Line:
    scene = state.scene
    cpus = target.cpus(scene.topology)
    seen = [scene.rates.cpus[cpu] for cpu in cpus if cpu in scene.rates.cpus and scene.rates.seconds]
    facts = [] if target.reach == "domain" else [scene.topology.domain_of[target.cpu].label]
    if seen and seen[0].load is not None:
        load, softirq = (sum(getattr(one, name) or 0 for one in seen) / len(seen) for name in ("load", "softirq_load"))
        facts.append(f"{load:.0%} busy, {softirq:.0%} softirq")
    if seen:
        facts.append(f"{compact(sum(one.irqs for one in seen))} irq/s")
    if drops := sum(one.drops for one in seen):
        facts.append(f"{compact(drops)} drops/s")
    facts += [mark.word for mark in traits_of(scene.index).get(target.cpu, ())]
    facts.append(", ".join(f"{one.owner} {one.part}".strip() for one in scene.occupants(cpus)))
    return _facts(state.name_target(target), facts, palette)


class Inspector(Canvas):
    """Takes whatever room the map leaves."""

    def __init__(self, context: Context, state: MapState) -> None:
        super().__init__(id="inspector", classes="pane")
        self.context, self.state = context, state
        self.border_title = "Selection"

    def draw(self, width: int, height: int) -> list[Line]:
        state, palette = self.state, self.palette
        lines = [subject_line(state, palette) or [("Select something to see its path", palette.muted)]]
        lines += [
            [(f"{DRIFT.glyph} ", palette.error), (f"{drift.change.label}: {drift.cause}", PLAIN)]
            for drift in self.context.session.drift
            if drift.change.hop in state.keys
        ]
        faults = sorted(self.context.faults, key=lambda finding: state.keys.isdisjoint(finding.hops))
        if len(state.route.hops) > 1 and height >= len(lines) + len(state.route.hops) + 1 + bool(faults):
            lines += [*self._hops(), []]
        lines += [self._finding(finding) for finding in faults]
        return [fit(line, width) for line in lines[:height]]

    def _hops(self) -> list[Line]:
        state, palette, scene = self.state, self.palette, self.state.scene
        hops = state.route.hops
        names = [state.name_of(hop.key) for hop in hops]
        name_width = max(map(len, names))
        lines: list[Line] = []
        for name, hop, previous in zip(names, hops, (None, *hops), strict=False):
            activity = scene.activity(hop.key)
            figure = f"{compact(activity)}/s" if hop.key[0] == "irq" else f"{activity:.0%}"
            place = f"CPU {hop.cpu:<4}{scene.topology.domain_of[hop.cpu].label:8}"
            line = [
                (f"{PATH.glyph} {pad(name, name_width)}", palette.path),
                (f"{figure:>9}  ", PLAIN),
                (place, palette.muted),
            ]
            if previous:
                cost = state.cost(hop.cpu, previous.cpu)
                line.append((f"↳ {cost.text}", _style_of(cost, palette)))
            lines.append(line)
        return lines

    def _finding(self, finding: Finding) -> Line:
        """Brighter where it concerns the selection."""
        palette = self.palette
        style = palette.muted if self.state.keys.isdisjoint(finding.hops) else PLAIN
        return [
            (f"{FINDING.glyph} ", palette.warning),
            (finding.title, style),
            (f" · {finding.subject}", palette.muted),
        ]
