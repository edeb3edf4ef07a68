"""What an apply or a revert did, for the operator."""

import errno
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tuitune.engine.journal.entry import Step
from tuitune.model.text import counted, printable
from tuitune.settings.change import Change
from tuitune.settings.knobs.base import UNSUPPORTED, Knob, Outcome, Value

_ANY_REFUSAL = {
    errno.EROFS: "/proc or /sys is mounted read-only here",
    errno.EACCES: "it needs root",
    errno.EPERM: "it needs root",
    errno.EOPNOTSUPP: UNSUPPORTED,
}
_WIDEST_ALIGNED_VALUE = 24


class ReportRow(NamedTuple):
    """Safe to print."""

    label: str
    before: str
    after: str
    outcome: Outcome | None = None
    detail: str = ""

    @classmethod
    def of_change(cls, change: Change) -> "ReportRow":
        return cls(change.label, shown(change.knob, change.before), shown(change.knob, change.after))

    @classmethod
    def of_step(cls, step: Step) -> "ReportRow":
        before, after = shown(step.knob, step.before), shown(step.knob, step.wanted)
        return cls(step.label, before, after, step.outcome, step.detail)

    @classmethod
    def of_history(cls, step: Step) -> "ReportRow":
        """With what a revert has made of it since."""
        row = cls.of_step(step)
        if step.damage:
            return row._replace(outcome=step.undone or Outcome.DAMAGED, detail=step.damage)
        if step.undone is None or step.outcome in (Outcome.REFUSED, Outcome.SKIPPED, Outcome.VANISHED):
            return row
        return row._replace(outcome=step.undone, detail="" if step.is_settled else "not reverted")

    @property
    def is_failure(self) -> bool:
        return self.outcome in (Outcome.REFUSED, Outcome.DRIFTED, Outcome.DAMAGED)

    @property
    def remark(self) -> str:
        return ": ".join(filter(None, (self.outcome, self.detail)))


@dataclass
class Report:
    verb: str
    entry_id: int | None = None
    rows: list[ReportRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not any(row.is_failure for row in self.rows)

    @property
    def lines(self) -> list[str]:
        return table(self.rows)

    @property
    def summary(self) -> str:
        outcomes = Counter(row.outcome for row in self.rows)
        if not outcomes:
            return f"Nothing to {'revert' if self.verb == 'Reverted' and self.entry_id is None else 'change'}."
        done = outcomes.pop(Outcome.EFFECTIVE, 0) + outcomes.pop(Outcome.RESTORED, 0)
        done += outcomes[Outcome.PENDING] + outcomes[Outcome.NARROWED]
        others = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        return f"{self.verb} {counted(done, 'change')}{f' ({others})' if others else ''}."


def shown(knob: Knob, value: Value) -> str:
    return "?" if value is None else printable(knob.show(value))


def explain(knob: Knob, error: OSError) -> str:
    return printable(knob.explain(error) or _ANY_REFUSAL.get(error.errno or 0) or error.strerror or str(error))


def table(rows: Iterable[ReportRow]) -> list[str]:
    rows = list(rows)
    label = max((len(row.label) for row in rows), default=0)
    before, after = _column_width(row.before for row in rows), _column_width(row.after for row in rows)
    return [f"{row.label:{label}}  {row.before:>{before}} → {row.after:{after}}  {row.remark}".rstrip() for row in rows]


def _column_width(values: Iterable[str]) -> int:
    return max((len(value) for value in values if len(value) <= _WIDEST_ALIGNED_VALUE), default=0)
