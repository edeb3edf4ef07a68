"""Findings over time: steady from sample to sample, and instant when the operator changes something."""

from threading import Lock
from typing import NamedTuple

from tuitune.advice.finding import Finding, Observation, Observations
from tuitune.advice.request import Goal
from tuitune.advice.rules.table import fold, observe, situation_under
from tuitune.advice.situation import Situation
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.rates import Rates

# In how many samples running a finding must be seen to appear, and be missed to go.
_TO_APPEAR = 3
_TO_GO = 4
# Finding a busy process, its threads and their loads takes this many, and each is shown as it comes.
_FIRST_SAMPLES = 4


class _Inputs(NamedTuple):
    inventory: Inventory
    rates: Rates
    staged: Layout
    applied: Layout
    goal: Goal | None


class Advisor:
    def __init__(self, uid: int = 0) -> None:
        self._uid = uid
        self.goal: Goal | None = None
        self.mended: tuple[Finding, ...] = ()  # what the machine has now, and the staged layout would clear
        self.broken: frozenset[tuple[str, str]] = frozenset()  # the rules and subjects that only it would raise
        self._layouts_goal: Goal | None = None
        self._samples = 0
        self._lock = Lock()
        self._inputs: _Inputs | None = None
        self._situations: tuple[Situation, Situation] | None = None  # as it is, and as staged
        self._present, self._proposed = _Steady(), _Steady()
        self._findings: tuple[Finding, ...] = ()

    def findings(self, inventory: Inventory, rates: Rates, staged: Layout, applied: Layout) -> tuple[Finding, ...]:
        """As the staged layout would leave the machine. New rates count as a new sample."""
        with self._lock:
            self._follow_goal((staged.goal if staged else None) or applied.goal)
            inputs = _Inputs(inventory, rates, staged, applied, self.goal)
            if self._inputs is None or any(new is not old for new, old in zip(inputs, self._inputs, strict=True)):
                self._update(inputs, self._inputs)
                self._inputs = inputs
            return self._findings

    @property
    def as_staged(self) -> Situation | None:
        """What the last findings were made for."""
        return self._situations[1] if self._situations else None

    def _follow_goal(self, goal: Goal | None) -> None:
        """A layout brings its goal along, and the operator may then choose another."""
        if goal != self._layouts_goal:
            self.goal, self._layouts_goal = goal or self.goal, goal

    def _update(self, now: _Inputs, last: _Inputs | None) -> None:
        is_edited = last is None or now.staged is not last.staged
        is_sample = last is None or now.rates is not last.rates
        self._samples += is_sample
        is_early = self._samples <= _FIRST_SAMPLES or not now.rates.seconds
        is_afresh = last is None or is_early or (now.applied, now.goal) != (last.applied, last.goal)
        if self._situations and last and now.inventory is last.inventory and not (is_afresh or is_edited):
            self._situations = self._situations[0].later(now.rates), self._situations[1].later(now.rates)
        else:
            self._situations = _situations(now, self._uid)
        if is_afresh or is_sample:
            self._present.update(observe(self._situations[0]), is_afresh)
        if not now.staged:
            self._proposed.shown = self._present.shown
        elif is_afresh or is_edited or is_sample:
            self._proposed.update(observe(self._situations[1]), is_afresh or is_edited)
        present, proposed = self._present.shown, self._proposed.shown
        self._findings = fold(proposed)
        self.mended = fold({key: each for key, each in present.items() if key not in proposed})
        self.broken = frozenset(proposed.keys() - present.keys())


def _situations(inputs: _Inputs, uid: int) -> tuple[Situation, Situation]:
    inventory, rates, staged, applied, goal = inputs
    try:
        present = situation_under(inventory, rates, goal, Layout(), applied, uid)
        return present, situation_under(inventory, rates, goal, staged, applied, uid)
    except InputError:  # the plan says why
        return (Situation(inventory, rates, goal, uid=uid),) * 2


class _Steady:
    def __init__(self) -> None:
        self.shown: dict[tuple[str, str], Observation] = {}
        self._against: dict[tuple[str, str], int] = {}  # samples running that disagree with what is shown

    def update(self, seen: Observations, at_once: bool) -> None:
        if at_once:
            self.shown, self._against = dict(seen), {}
            return
        shown, against = {}, {}
        for key, observation in {**self.shown, **seen}.items():
            was, is_seen = self.shown.get(key), key in seen
            if was and is_seen and was.severity == observation.severity:
                shown[key] = observation
                continue
            count = self._against.get(key, 0) + 1
            if count < (_TO_APPEAR if is_seen else _TO_GO):
                against[key] = count
                if was:
                    shown[key] = observation._replace(severity=was.severity)
            elif is_seen:
                shown[key] = observation
        self.shown, self._against = shown, against
