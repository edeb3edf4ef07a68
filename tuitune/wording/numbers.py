"""Numbers for a narrow column."""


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
