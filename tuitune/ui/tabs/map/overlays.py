"""What the colours on the map mean: a figure of each CPU, or latency from the selection."""

from collections.abc import Callable, Mapping
from math import log
from typing import NamedTuple

from tuitune.latency.matrix import LatencyMatrix
from tuitune.model.rates import ACTIVE_LOAD
from tuitune.model.topology import Distance
from tuitune.ui.tabs.map.cells import bar_glyph
from tuitune.ui.tabs.map.route import CrossingCost, cost_between, cost_of, scale_of
from tuitune.ui.tabs.map.scene import FULL_RATE, Scene
from tuitune.ui.toolkit.lines import PLAIN, Line
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.numbers import compact

_LEAST_RATE = 200


class RateOverlay(NamedTuple):
    title: str
    low: str
    high: str
    heat: Callable[[Scene], Mapping[int, float]]  # by CPU, from 0 to 1; an idle one is left out

    def legend(self, palette: Palette, with_glyphs: bool) -> Line:
        return _ramp(self.title, self.low, self.high, palette, with_glyphs)


class LatencyOverlay(NamedTuple):
    anchors: tuple[int, ...] = ()  # the CPUs that it is counted from
    matrix: LatencyMatrix | None = None

    def costs(self, scene: Scene) -> dict[int, CrossingCost]:
        return {
            cpu: max(cost_between(cpu, anchor, scene.topology, self.matrix) for anchor in self.anchors)
            for cpu in scene.topology.by_id
        }

    def legend(self, palette: Palette, with_glyphs: bool) -> Line:
        title = f"from CPU {','.join(map(str, self.anchors))}:"
        if matrix := self.matrix:
            scale = scale_of(matrix)
            origin = "" if matrix.origin == "measured" else f", {matrix.origin}"
            high = f"{scale.high:.0f} ns {matrix.method or ''}".strip() + origin
            return _ramp(title, f"{scale.low:.0f}", high, palette, with_glyphs)
        line = [(title, PLAIN)]
        for cost in (cost_of(distance) for distance in Distance if distance > Distance.SAME_CPU):
            line += [(" ", PLAIN), *_swatch(cost.share, 1, palette, with_glyphs), (f" {cost.short}", palette.muted)]
        return line


def rate_share(rate: float) -> float:
    return log(max(rate, _LEAST_RATE) / _LEAST_RATE, FULL_RATE / _LEAST_RATE)


def _load(scene: Scene) -> dict[int, float]:
    return {cpu: seen.load for cpu, seen in scene.rates.cpus.items() if seen.load and seen.load >= ACTIVE_LOAD}


def _waiting(scene: Scene) -> dict[int, float]:
    """The longest wait of a thread that queues there."""
    by_length = sorted(scene.waits, key=scene.waits.__getitem__)
    return {scene.rates.threads[key[1]].cpu: scene.waits[key] for key in by_length}


def _interrupts(scene: Scene) -> dict[int, float]:
    heat = {cpu: rate_share(seen.irqs) for cpu, seen in scene.rates.cpus.items() if seen.irqs >= _LEAST_RATE}
    # A queue that NAPI keeps polling raises few interrupts, and is as busy as can be.
    polled = (scene.rates.irq_cpu.get(number) for number in scene.rates.polled)
    return heat | {cpu: 1.0 for cpu in polled if cpu is not None}


Overlay = RateOverlay | LatencyOverlay
OVERLAYS: tuple[Overlay, ...] = (
    RateOverlay("irq/s", compact(_LEAST_RATE), compact(FULL_RATE), _interrupts),
    RateOverlay("load", f"{ACTIVE_LOAD:.0%}", "100%", _load),
    RateOverlay("waiting", f"{ACTIVE_LOAD:.0%}", "100% of a thread's time", _waiting),
    LatencyOverlay(),
)


def _swatch(share: float, width: int, palette: Palette, with_glyphs: bool) -> Line:
    return [(bar_glyph(share) * width, palette.heat_text(share)) if with_glyphs else (" " * width, palette.heat(share))]


def _ramp(title: str, low: str, high: str, palette: Palette, with_glyphs: bool) -> Line:
    steps = len(palette.scale)
    swatches = [span for step in range(steps) for span in _swatch((step + 0.5) / steps, 2, palette, with_glyphs)]
    return [(f"{title} ", PLAIN), (f"{low} ", palette.muted), *swatches, (f" {high}", palette.muted)]
