"""What interrupts CPUs besides devices, and how fast they run."""

from collections.abc import Sequence
from statistics import fmean

from tuitune.model.rates import CpuRates
from tuitune.wording.numbers import compact


def gigahertz(mhz: float) -> str:
    """To one decimal, so that a screen need not be redrawn for each flutter."""
    return f"{mhz / 1000:.1f}"


def local_interrupts(seen: Sequence[CpuRates]) -> list[str]:
    counts = {"timers": [own.timers for own in seen], "IPIs": [own.ipis for own in seen]}
    return [f"{compact(sum(filter(None, rates)))} {noun}/s" for noun, rates in counts.items() if None not in rates]


def steal(seen: Sequence[CpuRates]) -> str:
    shares = [own.steal for own in seen if own.steal is not None]
    return f"{fmean(shares):.0%} steal" if shares else ""


def frequency(seen: Sequence[CpuRates]) -> str:
    clocks = [own.mhz for own in seen if own.mhz]
    return f"{gigahertz(fmean(clocks))} GHz" if clocks else ""
