"""What a trial found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median, quantiles
from typing import Any, Literal, NamedTuple

from tuitune.trial.budget import Budget
from tuitune.trial.candidates import Candidate, count_comparisons
from tuitune.trial.comparison import RISK, Comparison, compare
from tuitune.trial.metrics import Metric, Readings

PRESENT = "present"

# The readings of one round, by candidate. The present state's are under None.
Round = Mapping[Candidate | None, Readings]
# Every comparison was settled, the rounds or the time ran out, or the operator stopped it.
Ending = Literal["settled", "rounds", "time", "stopped"]


class Series(NamedTuple):
    name: str
    runs: list[float]
    worst: float
    comparison: Comparison | None = None  # None for the present state
    steps: tuple["Series", ...] = ()  # each compared with the one before it

    @property
    def median(self) -> float:
        return median(self.runs)

    @property
    def spread(self) -> float | None:
        """The interquartile range, as a share of the median."""
        if len(self.runs) < 2 or not self.median:
            return None
        low, _, high = quantiles(self.runs, method="inclusive")
        return (high - low) / abs(self.median)


@dataclass(frozen=True)
class Results:
    command: str
    candidates: Sequence[Candidate]
    rounds: Sequence[Round]  # only whole ones, and at least one
    trivial: float
    risk: float = RISK  # of any false verdict at this look
    ending: Ending = "rounds"

    @property
    def risk_of_each(self) -> float:
        """The intervals of all comparisons hold together, so more layouts bring no more false verdicts."""
        return self.risk / count_comparisons(self.candidates)

    @property
    def is_settled(self) -> bool:
        every = (each for series in self.layouts for each in (series, *series.steps))
        return all(each.comparison and each.comparison.is_settled for each in every)

    @cached_property
    def metrics(self) -> list[Metric]:
        """Those that every run gave, with the deciding one first."""
        every_run = [readings for round_ in self.rounds for readings in round_.values()]
        return [metric for metric in every_run[0] if all(metric in readings for readings in every_run)]

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    @cached_property
    def present(self) -> Series:
        return self._series(PRESENT, None, self.metric)

    @cached_property
    def layouts(self) -> list[Series]:
        return self.by(self.metric)

    @property
    def winner(self) -> Candidate | None:
        """The best median among those that are `better`. Their changes would not do: from zero, all are 100%."""
        medians = {
            candidate: series.median
            for candidate, series in zip(self.candidates, self.layouts, strict=True)
            if series.comparison and series.comparison.verdict == "better"
        }
        best = max if self.metric.higher_is_better else min
        return best(medians, key=medians.__getitem__) if medians else None

    def by(self, metric: Metric) -> list[Series]:
        found = []
        for candidate in self.candidates:
            steps = tuple(
                self._compared(step.adds, step, before, metric)
                for step, before in zip(candidate.steps, (None, *candidate.steps), strict=False)
            )
            found.append(self._compared(candidate.name, candidate, None, metric)._replace(steps=steps))
        return found

    def as_data(self) -> dict[str, Any]:
        results = [
            {**_as_data(series), "steps": list(map(_as_data, series.steps)), "also": []} for series in self.layouts
        ]
        for metric in self.metrics[1:]:
            for result, series in zip(results, self.by(metric), strict=True):
                assert series.comparison
                result["also"].append({"metric": metric.name, "median": series.median, **series.comparison._asdict()})
        return {
            "command": self.command,
            "metric": self.metric.name,
            "unit": self.metric.unit or None,
            "better": "higher" if self.metric.higher_is_better else "lower",
            "rounds": len(self.rounds),
            "ending": self.ending,
            "present": _as_data(self.present),
            "results": results,
        }

    def _runs(self, key: Candidate | None, metric: Metric) -> list[float]:
        return [round_[key][metric] for round_ in self.rounds]

    def _series(self, name: str, key: Candidate | None, metric: Metric) -> Series:
        runs = self._runs(key, metric)
        return Series(name, runs, min(runs) if metric.higher_is_better else max(runs))

    def _compared(self, name: str, key: Candidate, reference: Candidate | None, metric: Metric) -> Series:
        series = self._series(name, key, metric)
        comparison = compare(
            self._runs(reference, metric),
            series.runs,
            higher_is_better=metric.higher_is_better,
            trivial=self.trivial,
            risk=self.risk_of_each,
        )
        return series._replace(comparison=comparison)


def conclude(so_far: Results, budget: Budget, seconds: float) -> Results | None:
    """After each round. None means that the trial goes on."""
    rounds = len(so_far.rounds)
    if rounds >= budget.rounds or budget.is_out_of_time(rounds, seconds):
        ending: Ending = "rounds" if rounds >= budget.rounds else "time"
        return replace(so_far, risk=budget.risk(rounds, is_last=True), ending=ending)
    if rounds not in budget.looks:
        return None
    results = replace(so_far, risk=budget.risk(rounds, is_last=False), ending="settled")
    return results if results.is_settled else None


def _as_data(series: Series) -> dict[str, Any]:
    runs = {"median": series.median, "worst": series.worst, "spread": series.spread, "runs": series.runs}
    return {"layout": series.name, **series.comparison._asdict(), **runs} if series.comparison else runs
