"""Numbers for a narrow column."""

from collections.abc import Sequence

TIME_UNITS = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))


def compact(number: float) -> str:
    """At most five characters: 310, 96.2k, 1.20M."""
    if number < 999.5:
        return f"{number:.0f}"
    for suffix in "kMGT":  # noqa: B007
        number /= 1000
        if number < 999.5:
            break
    decimals = 2 if number < 9.995 else 1 if number < 99.95 else 0
    return f"{number:.{decimals}f}{suffix}"


def scaled(value: float, steps: Sequence[tuple[float, str]], space: str = " ") -> str:
    """Three digits, in the largest of these units that it reaches."""
    size, unit = next((step for step in steps if abs(value) >= step[0] * 0.9995), steps[-1])
    amount = abs(value / size)
    digits = ".0f" if amount >= 99.95 else ".1f" if amount >= 9.995 else ".2f" if amount >= 0.9995 else ".3g"
    return f"{value / size:{digits}}{space}{unit}"


def duration(seconds: float) -> str:
    return scaled(seconds, TIME_UNITS)
