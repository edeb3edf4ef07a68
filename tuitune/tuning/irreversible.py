"""What an apply would destroy for good, found before its first write."""

from collections.abc import Iterator

from tuitune.model.text import printable
from tuitune.system.base import System
from tuitune.tuning.change import Plan
from tuitune.tuning.knob import VanishedError
from tuitune.tuning.report import explain


def irreversible_changes(system: System, plan: Plan) -> Iterator[str]:
    for change in plan.changes:
        try:
            if reason := change.knob.why_irreversible(system, change.after):
                yield printable(f"{change.label} could not be reverted: {reason}")
        except VanishedError:
            continue
        except OSError as error:
            yield f"{change.label} cannot be read: {explain(change.knob, error)}"
