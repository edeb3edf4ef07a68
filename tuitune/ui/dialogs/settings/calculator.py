"""The coalescing calculator, beside the rates that it predicts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tuitune.model.devices import Irq, Nic
from tuitune.model.drivers import usecs_mode
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.model.rates import Rates
from tuitune.settings.calculator import Window, coalescing_window, irq_ceiling, saving_delay
from tuitune.ui.toolkit.lines import PLAIN, Line, first_that_fits
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.numbers import compact

_LABEL_WIDTH = 12
_LONGEST_SCALE = 40


class Calculation(NamedTuple):
    """For one direction of a port, with the values that it will have."""

    port: Nic
    direction: str
    mtu: int
    ring: int
    usecs: int
    is_adaptive: bool
    window: Window
    suggested_us: int | None


def calculate(
    port: Nic, direction: str, values: Mapping[str, SettingValue | None], busiest_rate: float
) -> Calculation | None:
    """`values` are staged or being typed. Without a link there is no speed to calculate with."""

    def number(name: str, now: int | None) -> int:
        value = values.get(name)
        return value if isinstance(value, int) else now or 0

    mtu = number("mtu", port.mtu)
    ring, usecs, adaptive = (
        number(name, port.ethtool.get(name))
        for name in (f"{direction}-ring", f"{direction}-usecs", f"adaptive-{direction}")
    )
    if not (port.speed and mtu and ring and f"{direction}-usecs" in port.ethtool):
        return None
    window = coalescing_window(port.speed, mtu, ring)
    suggested = saving_delay(window, port, direction, busiest_rate)
    return Calculation(port, direction, mtu, ring, usecs, bool(adaptive), window, suggested)


def timed_irqs(ports: Sequence[str], direction: str, inventory: Inventory) -> list[Irq]:
    """Where each direction has IRQs of its own, the other's are under another timer."""
    irqs = (irq for port in ports for queue in inventory.queues.get(port, {}).values() for irq in queue)
    return [irq for irq in irqs if irq.direction in (None, direction)]


def _micros(usecs: float) -> str:
    return f"{usecs:.0f}" if usecs >= 99.95 else f"{usecs:.3g}" if usecs >= 10 else f"{usecs:.2g}"


def _labelled(label: str, palette: Palette, *spans: Line) -> Line:
    return [(label.ljust(_LABEL_WIDTH), palette.muted), *(span for line in spans for span in line)]


def draw_calculation(found: Calculation, width: int, palette: Palette) -> list[Line]:
    window, muted = found.window, palette.muted
    title = f" Coalescing at {(found.port.speed or 0) / 1000:g} Gb/s · MTU {found.mtu} · ring {found.ring} "
    frame, drain = (f"{_micros(window.frame_us)} µs", PLAIN), (f"{_micros(window.drain_us)} µs", PLAIN)
    times = [
        _labelled("Full frame", palette, [frame, (f" · {words} ", muted), drain])
        for words in ("minimum frames use up the ring in", "ring drains in")
    ]
    return [
        [("─", palette.faint), (title, palette.strong), ("─" * (width - len(title) - 1), palette.faint)],
        first_that_fits(times, width),
        _labelled("Window", palette, _window(found, width - _LABEL_WIDTH, palette)),
        first_that_fits(
            [_labelled(f"{found.direction}-usecs", palette, line) for line in _ceiling(found, palette)], width
        ),
    ]


def _is_a_time(found: Calculation) -> bool:
    return not found.is_adaptive and usecs_mode(found.port.driver, found.usecs) is None


def _window(found: Calculation, width: int, palette: Palette) -> Line:
    window = found.window
    if not window.is_open:
        return [("none: the ring is too small for this MTU", palette.warning)]
    span = f"{_micros(window.shortest_us)}–{_micros(window.longest_us)} µs "
    key, offer = ("  w", f" stages {found.suggested_us}") if found.suggested_us else ("", "  no saving")
    cells = min(width - len(span) - len(key + offer) - 1, _LONGEST_SCALE)
    step = window.longest_us * 1.25 / max(cells, 1)
    inside = range(int(window.shortest_us / step), int(window.longest_us / step) + 1)
    scale: Line = [("━", palette.good) if cell in inside else ("─", palette.faint) for cell in range(cells)]
    if scale and _is_a_time(found):
        scale[min(int(found.usecs / step), cells - 1)] = ("●", palette.strong)
    return [(f"{span} ", palette.good), *scale, (key, palette.accent), (offer, palette.muted)]


def _ceiling(found: Calculation, palette: Palette) -> list[Line]:
    """The longest wording first."""
    if not _is_a_time(found) or not found.usecs:
        mode = "adaptive" if found.is_adaptive else usecs_mode(found.port.driver, found.usecs) or "no delay"
        return [[(mode, PLAIN), (", so no fixed ceiling", palette.muted)], [(mode, PLAIN)]]
    window = found.window
    if found.usecs > window.longest_us:
        verdicts, style = ("the ring may run out first", "too long"), palette.warning
    elif found.usecs >= window.shortest_us:
        verdicts, style = ("inside the window", "inside"), palette.good
    elif found.usecs < window.frame_us:
        verdicts, style = ("an interrupt for every frame", "each frame"), PLAIN
    else:
        verdicts, style = ("less than two full frames", "short"), PLAIN
    ceiling = f"{found.usecs} → at most {compact(irq_ceiling(found.usecs))} irq/s"
    return [
        [(ceiling, PLAIN), (f"{unit} · ", palette.muted), (verdict, style)]
        for unit, verdict in ((" a queue", verdicts[0]), (" a queue", verdicts[1]), ("", verdicts[1]))
    ]


def draw_rates(
    label: str, ports: Sequence[str], direction: str, inventory: Inventory, rates: Rates, width: int, palette: Palette
) -> Line:
    irqs = timed_irqs(ports, direction, inventory)
    directions = {each for irq in irqs for each in ([irq.direction] if irq.direction else ["rx", "tx"])}
    counts = [rates.irqs.get(irq.number, 0) for irq in irqs]
    if not rates.seconds or not any(counts):
        return _labelled(label, palette, [("no interrupts" if rates.seconds else "no rates", palette.muted)])
    traffic = [rates.nics[port] for port in ports if port in rates.nics]
    packets = sum(port.rx_packets if each == "rx" else port.tx_packets for port in traffic for each in directions)
    busiest, each = (compact(max(counts)), PLAIN), (f"{packets / sum(counts):.1f}", PLAIN)
    wordings = ((" irq/s on the busiest queue · ", " packets an interrupt"), (" irq/s a queue · ", " packets/irq"))
    lines = [
        _labelled(label, palette, [busiest, (rate, palette.muted), each, (unit, palette.muted)])
        for rate, unit in wordings
    ]
    return first_that_fits(lines, width)
