"""One move by hand: where it should start, what is wrong with a target, and what a drop there pins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuitune.advice.load.peaks import at_recent_peak
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.drops import default_target, misfit, plan_drop
from tuitune.model.cpus import CpuSet
from tuitune.model.layout import Placement
from tuitune.model.selectors import Selector
from tuitune.model.topology import Domain
from tuitune.sampling.history import History


class Move:
    """It keeps the load that it began with, so that a target does not fit in one second and not in the next."""

    def __init__(self, selectors: Sequence[Selector], situation: Situation, history: History) -> None:
        self._selectors = selectors
        self._situation = replace(situation, rates=at_recent_peak(situation.rates, history))
        self._misfits: dict[CpuSet, str | None] = {}

    def default_target(self) -> Domain | None:
        return default_target(self._situation, self._selectors)

    def misfit(self, cpus: CpuSet) -> str | None:
        if cpus not in self._misfits:
            self._misfits[cpus] = misfit(self._situation, self._selectors, cpus)
        return self._misfits[cpus]

    def pins(self, cpus: CpuSet) -> Mapping[Selector, Placement]:
        return plan_drop(self._situation, self._selectors, cpus).pins
