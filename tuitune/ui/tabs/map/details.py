"""The selection in one line, for the status row."""

from collections.abc import Iterable
from itertools import pairwise

from rich.style import Style

from tuitune.model.devices import Irq
from tuitune.model.text import counted, printable
from tuitune.ui.tabs.map.geometry import Target
from tuitune.ui.tabs.map.marks import traits_of
from tuitune.ui.tabs.map.route import CrossingCost, PathHop
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.tabs.map.vitals import vitals
from tuitune.ui.toolkit.lines import PLAIN, Line, first_that_fits, width_of
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.cpu_rates import frequency, local_interrupts, steal
from tuitune.wording.numbers import compact

_FEWEST_FIGURES = 2


def _facts(title: str, facts: Iterable[str], palette: Palette) -> Line:
    return [
        (title, palette.strong),
        *(span for fact in facts if fact for span in ((" · ", palette.faint), (fact, PLAIN))),
    ]


def style_of(cost: CrossingCost, palette: Palette) -> Style:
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
            line += [(", " if line else ": ", palette.muted), (cost.text, style_of(cost, palette))]
            line.append((f" {'from' if cost.text.endswith('ns') else 'to'} {name or state.name_of(hop.key)}", PLAIN))
            line.append((f" (now {now.text})" if now else "", palette.muted))
        return line

    start = [(verb, palette.muted), (state.title, palette.strong), *place]
    if misfit := state.misfit:
        warning = [(" ✗ ", palette.error), (misfit, palette.error)]
        lines = [start + costs(False), start + costs(True), start, place[1:]]
        return first_that_fits([line + warning for line in lines], width)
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
                (cost.text, style_of(cost, palette)),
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


def trouble_line(state: MapState, palette: Palette, width: int) -> Line:
    """Why the selection is slow, where that is waiting or remote memory."""
    troubles = [fact for fact in vitals(state) if fact.is_alarming]
    if not troubles:
        return []
    texts = [printable(f"{'memory ' * (fact.label == 'Memory')}{fact.text}") for fact in troubles]
    choices = (" · ".join(part for text in texts for part in text.split(" · ")[:count]) for count in (3, 2, 1))
    lines = [[(f"{state.title}: ", palette.strong), (text, palette.warning)] for text in choices]
    hint = [("  i", palette.accent), (" more", palette.muted)]
    return first_that_fits([*(line + hint for line in lines), lines[-1]], width)


def cpu_figures(state: MapState, target: Target) -> list[str]:
    """The most telling first."""
    rates = state.scene.rates
    seen = [rates.cpus[cpu] for cpu in target.cpus(state.scene.topology) if cpu in rates.cpus and rates.seconds]
    if not seen:
        return []
    load, softirq = (sum(getattr(one, name) or 0 for one in seen) / len(seen) for name in ("load", "softirq_load"))
    drops = sum(one.drops for one in seen)
    figures = [
        "" if seen[0].load is None else f"{load:.0%} busy, {softirq:.0%} softirq",
        f"{compact(drops)} drops/s" if drops else "",
        f"{compact(sum(one.irqs for one in seen))} irq/s",
        steal(seen),
        *local_interrupts(seen),
        frequency(seen),
    ]
    return list(filter(None, figures))


def cpu_line(state: MapState, target: Target, palette: Palette, width: int) -> Line:
    scene, figures = state.scene, cpu_figures(state, target)
    place = [] if target.reach == "domain" else [scene.topology.domain_of[target.cpu].label]
    rest = [mark.word for mark in traits_of(scene.index).get(target.cpu, ())]
    occupants = scene.occupants(target.cpus(scene.topology))
    rest.append(", ".join(f"{one.owner} {one.part}".strip() + " waits" * one.starved for one in occupants))
    counts = range(max(len(figures), _FEWEST_FIGURES), _FEWEST_FIGURES - 1, -1)
    title = state.name_target(target)
    return first_that_fits([_facts(title, [*place, *figures[:count], *rest], palette) for count in counts], width)
