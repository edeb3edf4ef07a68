"""What an apply would destroy for good, found before its first write."""

from collections.abc import Iterator

from tuitune.engine.report import explain
from tuitune.model.text import printable
from tuitune.settings.change import Plan
from tuitune.settings.knobs.base import VanishedError
from tuitune.system.base import System


def irreversible_changes(system: System, plan: Plan) -> Iterator[str]:
    for change in plan.changes:
        try:
            if reason := change.knob.why_irreversible(system, change.after):
                yield printable(f"{change.label} could not be reverted: {reason}")
        except VanishedError:
            continue
        except OSError as error:
            yield f"{change.label} cannot be read: {explain(change.knob, error)}"
