"""One result: ours as a multiple of a peer's, from the same run."""

from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    at_most: float | None = None  # the target for the ratio, or without a peer for `ours`
    at_least: float = 0.0
    paired_ratio: float | None = None  # where the two took turns: the median of the turns' ratios

    @property
    def value(self) -> float:
        return self.ours if self.theirs is None else self.paired_ratio or self.ours / self.theirs

    @property
    def is_missed(self) -> bool:
        return self.at_most is not None and not self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        beside = "" if self.theirs is None else f"{self.value:.3g}× {self.peer} ({self._amount(self.theirs)})"
        bounds = f"{self.at_least:g} to" if self.at_least else "at most"
        target = "" if self.at_most is None else f"{bounds} {self.at_most:.3g}{'×' if beside else ''}"
        return (
            f"{self.what:52} {self._amount(self.ours):>16}  {beside:46} {target}{'  MISSED' * self.is_missed}".rstrip()
        )

    def _amount(self, value: float) -> str:
        return f"{value:,.0f} {self.unit}" if abs(value) >= 100 else f"{value:.3g} {self.unit}"
