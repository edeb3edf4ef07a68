"""What the colours on the map mean: interrupt rate, load, or latency from the selection."""

from collections.abc import Mapping
from math import log
from typing import NamedTuple

from tuitune.latency.matrix import LatencyMatrix
from tuitune.model.topology import Distance
from tuitune.session import Session
from tuitune.ui.tabs.map.cells import bar_glyph
from tuitune.ui.tabs.map.route import Cost, cost_of, scale_of
from tuitune.ui.tabs.map.scene import BUSY_LOAD, FULL_RATE, Scene
from tuitune.ui.tabs.map.state import MapState, OverlayName
from tuitune.ui.toolkit.lines import PLAIN, Line
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.numbers import compact

_LEAST_RATE = 200


class OverlayChoice(NamedTuple):
    name: OverlayName
    anchors: tuple[int, ...] = ()  # the CPUs that latency is counted from
    matrix: LatencyMatrix | None = None


class Overlay(NamedTuple):
    heat: Mapping[int, float]  # by CPU, from 0 to 1; an idle one is left out
    costs: Mapping[int, Cost]


def choose_overlay(state: MapState, session: Session) -> OverlayChoice:
    """A move is coloured by the latency to the neighbours on its path."""
    if state.is_moving and state.neighbours:
        return OverlayChoice("latency", tuple(dict.fromkeys(stop.cpu for stop in state.neighbours)), session.latency)
    if state.overlay != "latency":
        return OverlayChoice(state.overlay)
    anchor = state.target.cpu if state.target and not state.is_aiming else state.here
    return OverlayChoice("latency", (min(state.scene.topology.online) if anchor is None else anchor,), session.latency)


def paint_overlay(choice: OverlayChoice, state: MapState) -> Overlay:
    if choice.name == "latency":
        cpus = state.scene.topology.by_id
        costs = {cpu: max(state.cost(cpu, anchor) for anchor in choice.anchors) for cpu in cpus}
        return Overlay({cpu: cost.share for cpu, cost in costs.items()}, costs)
    return Overlay(_load(state.scene) if choice.name == "load" else _interrupts(state.scene), {})


def rate_share(rate: float) -> float:
    return log(max(rate, _LEAST_RATE) / _LEAST_RATE, FULL_RATE / _LEAST_RATE)


def _load(scene: Scene) -> dict[int, float]:
    return {cpu: seen.load for cpu, seen in scene.rates.cpus.items() if seen.load and seen.load >= BUSY_LOAD}


def _interrupts(scene: Scene) -> dict[int, float]:
    heat = {cpu: rate_share(seen.irqs) for cpu, seen in scene.rates.cpus.items() if seen.irqs >= _LEAST_RATE}
    # A queue that NAPI keeps polling raises few interrupts, and is as busy as can be.
    polled = (scene.rates.irq_cpu.get(number) for number in scene.rates.polled)
    return heat | {cpu: 1.0 for cpu in polled if cpu is not None}


def overlay_legend(choice: OverlayChoice, palette: Palette, *, with_glyphs: bool) -> Line:
    def swatch(share: float, width: int) -> Line:
        return [
            (bar_glyph(share) * width, palette.heat_ink(share)) if with_glyphs else (" " * width, palette.heat(share))
        ]

    def ramp(title: str, low: str, high: str) -> Line:
        steps = len(palette.scale)
        swatches = [span for step in range(steps) for span in swatch((step + 0.5) / steps, 2)]
        return [(f"{title} ", PLAIN), (f"{low} ", palette.muted), *swatches, (f" {high}", palette.muted)]

    if choice.name == "interrupts":
        return ramp("irq/s", compact(_LEAST_RATE), compact(FULL_RATE))
    if choice.name == "load":
        return ramp("load", f"{BUSY_LOAD:.0%}", "100%")
    title = f"from CPU {','.join(map(str, choice.anchors))}:"
    if matrix := choice.matrix:
        scale = scale_of(matrix)
        origin = "" if matrix.origin == "measured" else f", {matrix.origin}"
        return ramp(title, f"{scale.low:.0f}", f"{scale.high:.0f} ns {matrix.method or ''}".strip() + origin)
    costs = [cost_of(distance) for distance in Distance if distance > Distance.SAME_CPU]
    steps = (
        span for cost in costs for span in ((" ", PLAIN), *swatch(cost.share, 1), (f" {cost.short}", palette.muted))
    )
    return [(title, PLAIN), *steps]
