"""How far a measurement, a trial or a move of memory is."""

from math import ceil
from typing import NamedTuple

from tuitune.settings.move_progress import MoveProgress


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


def move_progress(move: MoveProgress, how_to_cancel: str = "") -> Progress:
    left = move.seconds / move.done * (move.total - move.done) if move.done else None
    doing = f"{move.doing} · {how_to_cancel}" if move.can_cancel and how_to_cancel else move.doing
    return Progress(move.done >> 20, move.total >> 20, "MiB", left, doing)


def _duration(seconds: float) -> str:
    return f"{ceil(seconds)} s" if seconds < 100 else f"{seconds / 60:.0f} min"
