"""Turns a run into numbers, in the way that the operator asked for or that its output suggests."""

import re
from collections import deque
from math import isfinite
from typing import NamedTuple

from tuitune.model.errors import InputError, TuituneError, did_you_mean
from tuitune.trial.metrics import METRICS, WALL_TIME, Metric, Readings
from tuitune.trial.readers import PROGRAMS, read_output
from tuitune.trial.workload import Run, WorkloadCommand

_GROUPED_DIGITS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")


class Judge(NamedTuple):
    metric: Metric | None = None  # None leaves it to the output
    pattern: re.Pattern[str] | None = None

    @property
    def needs_output(self) -> bool:
        return self.metric != WALL_TIME

    def read(self, run: Run, workload: WorkloadCommand) -> Readings:
        """With the deciding metric first."""
        if self.metric == WALL_TIME:
            return {WALL_TIME: run.seconds}
        if self.metric and self.pattern:
            return {self.metric: _last_number(self.pattern, run)}
        readings = read_output(run.output)
        if self.metric is None:
            program = next((name for name in PROGRAMS if name in workload.names), None)
            if not readings and {"tuitune", "noise"} <= set(workload.names):
                raise TuituneError(f"give `tuitune noise` the option --json{run.last_words}")
            # These run for a set time, so their wall time would say nothing.
            if program and not readings:
                raise TuituneError(
                    f"the command printed no {program} result; use its usual or its JSON output, "
                    f"or judge by time or a regular expression{run.last_words}"
                )
            return readings or {WALL_TIME: run.seconds}
        if self.metric not in readings:
            offered = ", ".join(metric.name for metric in (*readings, WALL_TIME))
            raise TuituneError(f"the command's output has no {self.metric.title}; it offers {offered}{run.last_words}")
        return {self.metric: readings[self.metric], **readings}


def make_judge(metric: str | None = None, regex: str | None = None, better: str | None = None) -> Judge:
    if regex is None:
        if better:
            raise InputError("--better goes with --regex; tuitune knows which way its own metrics are better")
        if metric is not None and metric.lower() not in METRICS:
            hint = did_you_mean(metric, METRICS) or f"; choose from {', '.join(METRICS)}"
            raise InputError(f"there is no metric {metric!r}{hint}")
        return Judge(None if metric is None else METRICS[metric.lower()])
    if metric:
        raise InputError("give --metric or --regex, not both")
    if not better:
        raise InputError("say which way the number is better: --better lower or --better higher")
    try:
        pattern = re.compile(regex, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{regex!r} is not a regular expression: {error}") from None
    if pattern.groups > 1:
        raise InputError("the regular expression needs one group, around the number; write the others as (?:...)")
    return Judge(Metric("regex", f"/{regex}/", higher_is_better=better == "higher"), pattern)


def _last_number(pattern: re.Pattern[str], run: Run) -> float:
    last = deque(pattern.finditer(run.output), maxlen=1) or deque(pattern.finditer(run.errors), maxlen=1)
    if not last:
        raise TuituneError(f"/{pattern.pattern}/ matches nothing in the command's output{run.last_words}")
    text = (last[0][pattern.groups] or "").strip()
    try:
        value = float(text.replace(",", "") if _GROUPED_DIGITS.fullmatch(text) else text)
    except ValueError:
        value = float("nan")
    if not (isfinite(value) and (value == 0 or 1e-100 < abs(value) < 1e100)):
        raise TuituneError(f"/{pattern.pattern}/ gives {text[:40]!r}, which is not a number; put a group around one")
    return value
