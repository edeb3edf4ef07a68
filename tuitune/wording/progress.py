"""How far a measurement or a trial is."""

from math import ceil
from typing import NamedTuple


class Progress(NamedTuple):
    done: int
    total: int
    unit: str
    seconds_left: float | None = None
    doing: str | None = None

    def __str__(self) -> str:
        left = None if self.seconds_left is None else f"{_duration(self.seconds_left)} left"
        return " · ".join(filter(None, (f"{self.done:,} of {self.total:,} {self.unit}", left, self.doing)))

    @property
    def share(self) -> float:
        return self.done / max(self.total, 1)


def _duration(seconds: float) -> str:
    return f"{ceil(seconds)} s" if seconds < 100 else f"{seconds / 60:.0f} min"
