"""One hardware thread's row, and one label, at each density."""

from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.style import Style

from tuitune.model.rates import ACTIVE_LOAD, CpuRates
from tuitune.ui.tabs.map.geometry import CellFormat, Density
from tuitune.ui.tabs.map.marks import FLOATING, PATH, STAGED, STARVED, Mark
from tuitune.ui.tabs.map.route import CrossingCost
from tuitune.ui.tabs.map.scene import Occupant
from tuitune.ui.toolkit.lines import PLAIN, Line, Span, clip, fit, level, meter, over, under
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.numbers import compact

_ROOMY = 21
_FIGURE = 6
_ROOM_FOR_A_WORD = 14


class CpuAppearance(NamedTuple):
    """All that decides how a hardware thread is drawn."""

    number: int
    rates: CpuRates | None
    heat: float | None
    cost: CrossingCost | None  # shown in place of the rate
    is_cost_of_path: bool
    alert: Mark | None
    trait: Mark | None
    is_on_path: bool
    is_targeted: bool


def thread_row(cpu: CpuAppearance, cell: CellFormat, digits: int, palette: Palette) -> Line:
    if cell.density >= Density.TILES:
        return _tile(cpu, cell.width, palette)
    alert = cpu.alert or (PATH if cpu.is_on_path else None)
    heat = None if cpu.heat is None or cpu.is_targeted else palette.heat(cpu.heat)
    number = (
        f"{cpu.number:>{digits}}",
        heat or (palette.strong if cpu.is_targeted else palette.path if cpu.is_on_path else palette.muted),
    )
    load = cpu.rates.load if cpu.rates else None
    if cell.density == Density.NUMBERED:
        line = [_mark(alert or cpu.trait, heat, palette), number]
        line += [(" " * (cell.width > digits + 2), heat or PLAIN), _heat_bar(cpu.heat, 1, palette)]
    else:
        lead = [_mark(alert, heat, palette), number, _mark(cpu.trait, heat, palette)]
        line = [*lead, *_readings(cpu, load, cell.width - digits - 2, cell.width >= _ROOMY, palette)]
    return (
        over(fit(line, cell.width), palette.cursor) if cpu.is_targeted else under(fit(line, cell.width), palette.tile)
    )


def _mark(mark: Mark | None, heat: Style | None, palette: Palette) -> Span:
    return (mark.glyph if mark else " ", heat or (mark.style(palette) if mark else PLAIN))


def _load_glyph(load: float | None, palette: Palette) -> Span:
    return (level(load), palette.glow(load)) if load and load >= ACTIVE_LOAD else (" ", PLAIN)


def _readings(cpu: CpuAppearance, load: float | None, width: int, is_roomy: bool, palette: Palette) -> Line:
    margin = " " * (width > _FIGURE + 2)
    figure = _figure(cpu, is_roomy, palette)
    figure = (f"{figure[0]:>{_FIGURE}}{margin}", figure[1])
    room = width - len(figure[0])
    if load is None:
        return [(" " * room, PLAIN), figure]
    if room < 4:
        return [*fit([(" " * (room > 1), PLAIN), _load_glyph(load, palette)], room), figure]
    if room < 10:
        return [(" ", PLAIN), *meter(load, room - 1, palette), figure]
    percent = (f"{load:5.0%}", palette.glow(load)) if load >= ACTIVE_LOAD else (" " * 5, PLAIN)
    return [(" ", PLAIN), *meter(load, room - 6, palette), percent, figure]


def _figure(cpu: CpuAppearance, is_roomy: bool, palette: Palette) -> Span:
    if cpu.cost:
        text = f" {cpu.cost.text}" if is_roomy else cpu.cost.short
        return (text, palette.path if cpu.is_cost_of_path else PLAIN)
    if cpu.rates is None:
        return ("", PLAIN)
    if cpu.rates.irqs < 0.5:
        return ("·", palette.faint)
    return (compact(cpu.rates.irqs), PLAIN if cpu.rates.irqs >= 1000 else palette.muted)


def _tile(cpu: CpuAppearance, width: int, palette: Palette) -> Line:
    """A bar as high as the overlay's value. A mark takes its last column, or the place of an idle CPU's dot."""
    mark = PATH if cpu.is_on_path and cpu.alert is not STARVED else cpu.alert or cpu.trait
    has_room = width > 1 or cpu.heat is None or mark in (PATH, STARVED)
    return _marked(_heat_bar(cpu.heat, width, palette), mark if has_room else None, cpu.is_targeted, palette)


@lru_cache(maxsize=512)
def _marked(bar: Span, mark: Mark | None, is_targeted: bool, palette: Palette) -> Line:
    line = [(bar[0][:-1], bar[1]), (mark.glyph, mark.style(palette))] if mark else [bar]
    if is_targeted:
        return [(text, palette.cursor + palette.strong) for text, _ in line]
    return under(line, palette.tile)


def _heat_bar(heat: float | None, width: int, palette: Palette) -> Span:
    return ("·".ljust(width), palette.faint) if heat is None else (bar_glyph(heat) * width, palette.heat_text(heat))


def bar_glyph(share: float) -> str:
    """From low enough to see to not quite touching the row above."""
    return level(0.15 + 0.7 * min(share, 1))


def label_text(occupant: Occupant, width: int, hidden: int) -> str:
    """The owner's name gives way first: an interface's from its start, since ports differ at the end."""
    prefix = FLOATING.glyph if occupant.floating else " "
    suffix = STAGED.glyph * occupant.staged + (f" +{hidden}" if hidden else "")
    if occupant.starved:
        suffix = (" waits" if width >= _ROOM_FOR_A_WORD else f" {STARVED.glyph}") + suffix
    owner, part = occupant.owner, f" {occupant.part}" if occupant.part else ""
    if cell_len(f"{prefix}{owner}{part}{suffix}") > width:
        part = part.replace("IOThread", "IO").replace("vCPU ", "v").replace("emulator", "emu")
    room = max(width - cell_len(f"{prefix}{part}{suffix}"), 2)
    owner = clip(owner[::-1], room)[::-1] if occupant.is_irq and part else clip(owner, room)
    return clip(f"{prefix}{owner}{part}{suffix}", width)
