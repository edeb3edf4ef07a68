"""Apply, revert and confirm as the operator meets them: the question first, the write in a thread, then the report."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from time import monotonic
from typing import TypeVar

from tuitune.engine.consent import NO_CONSENT, ROLLBACK_SECONDS, Consent, InterruptionError, RevertError
from tuitune.engine.executor import IrqbalanceError, check
from tuitune.engine.realtime import describe_realtime
from tuitune.engine.report import Report, ReportRow, table
from tuitune.engine.resolve import scope_for
from tuitune.engine.revert import entries_to_revert
from tuitune.model.errors import TuituneError
from tuitune.settings.change import Phase
from tuitune.settings.knobs.base import Outcome
from tuitune.settings.knobs.irqbalance import STOP_ADVICE, STOP_IRQBALANCE
from tuitune.settings.move_progress import MoveProgress, Observer
from tuitune.ui.control.context import Context
from tuitune.ui.control.workers import Operation, OperationKind
from tuitune.wording.progress import move_progress

Result = TypeVar("Result")
Write = Callable[[Consent], Report]

_NOTABLE_OUTCOMES = (Outcome.NARROWED, Outcome.REFUSED, Outcome.DRIFTED, Outcome.DAMAGED)
_MOST_ROWS_OF_ONE_OWNER = 6
_SECONDS_BETWEEN_FRAMES = 0.25


def _condensed(rows: Iterable[ReportRow]) -> Iterator[ReportRow]:
    """A long run of one owner's changes, such as a port's queues, becomes one row."""
    for owner, group in groupby(rows, key=lambda row: row.label.partition(" ")[0]):
        run = list(group)
        if len(run) <= _MOST_ROWS_OF_ONE_OWNER:
            yield from run
        else:
            values = ({row.before for row in run}, {row.after for row in run})
            before, after = (each.pop() if len(each) == 1 else "mixed" for each in values)
            yield ReportRow(f"{owner} ×{len(run)}", before, after)


class Applier:
    """The engine says when a question is due. This asks it, and then calls the engine again with the answer."""

    def __init__(self, context: Context) -> None:
        self._context, self._session = context, context.session
        self._unconfirmed: int | None = None
        context.on_sample.append(self._notice_rollback)

    def why_not(self) -> str | None:
        if reason := self._session.system.why_read_only:
            return f"Nothing can be changed: {reason}"
        operation = self._context.workers.operation
        return operation.why_wait if operation else None

    def why_not_apply(self) -> str | None:
        if self._session.seconds_to_confirm is not None:
            return "Keep the last apply with y, or revert it with r, first"
        return self.why_not() or (None if self._session.staged else "Nothing is staged: drag something onto a core")

    def why_not_revert(self) -> str | None:
        return self.why_not() or (None if self._session.entries else "Nothing is applied")

    def why_not_confirm(self) -> str | None:
        return self.why_not() or ("No apply is waiting" if self._session.seconds_to_confirm is None else None)

    def why_not_reapply(self) -> str | None:
        return self.why_not() or (None if self._session.drift else "Nothing has drifted")

    def why_not_cancel(self) -> str | None:
        operation = self._context.workers.operation
        return None if operation and operation.can_cancel else "Memory that is going back cannot be stopped"

    def why_not_irqbalance(self) -> str | None:
        return None if self._session.inventory.host.irqbalance else "irqbalance is not running"

    def why_not_undo(self) -> str | None:
        return None if self._session.can_undo or not self.why_not_revert() else "Nothing to undo"

    def why_not_redo(self) -> str | None:
        return None if self._session.can_redo else "Nothing to redo"

    def apply(self) -> None:
        if reason := self.why_not_apply():
            self._context.refuse(reason)
        elif self._session.plan.absent:
            # What was staged a moment ago may not have been discovered yet.
            discover = partial(self._session.watch, scope_for(self._session.staged))
            self._run(OperationKind.CHECK, discover, lambda _: self._check_and_apply())
        else:
            self._check_and_apply()

    def revert(self) -> None:
        """Without a question only for the last apply on the screen, and only if it was made here."""
        seen = {entry.id for entry in entries_to_revert(self._session.entries)}
        self._revert(self._session.revert, Consent(applies=self._session.tuner.own_applies & seen))

    def revert_everything(self) -> None:
        self._revert(partial(self._session.revert, everything=True))

    def revert_to(self, entry_id: int) -> None:
        """Reverts that apply and every later one."""
        self._revert(partial(self._session.revert, back_to=entry_id))

    def undo(self) -> None:
        if self._session.can_undo:
            self._session.undo()
            self._context.changed()
        else:
            self._revert(self._session.revert, preface="Nothing staged to undo. ")

    def redo(self) -> None:
        self._session.redo()
        self._context.changed()

    def confirm(self) -> None:
        if (seen := self._session.unconfirmed) is not None:
            confirm = partial(self._session.confirm, seen)
            self._run(OperationKind.CONFIRM, confirm, lambda _: self._context.tell("Kept.", self._context.palette.good))

    def reapply(self) -> None:
        self._change(OperationKind.REAPPLY, partial(self._session.reapply, seen=self._session.in_force))

    def cancel(self) -> None:
        """Ends a move of memory, and the apply rolls back."""
        if operation := self._context.workers.operation:
            operation.cancelled.set()
            self._session.tuner.cancel_move()

    def stop_irqbalance(self) -> None:
        self._context.stage(STOP_IRQBALANCE, "stop irqbalance")

    def _notice_rollback(self) -> None:
        """Says so when an apply that was waiting has gone, which the guard process does by itself."""
        session = self._session
        if self._unconfirmed in session.rolled_back and not self._context.workers.operation:
            self._context.impact.mark("Rolled back")
            self._context.tell("The last apply was not kept, so it is rolled back.", self._context.palette.warning)
        if not any(entry.id == self._unconfirmed and entry.state != "applied" for entry in session.entries):
            self._unconfirmed = session.unconfirmed

    def _check_and_apply(self) -> None:
        plan = self._session.plan
        try:
            check(plan, skip_absent=True)
        except TuituneError as error:
            self._fail(error)
            return
        apply = partial(self._change, OperationKind.APPLY, partial(self._session.apply, skip_absent=bool(plan.absent)))
        if plan.absent:
            self._context.ask("Apply without these?", plan.absent, "Apply the rest", apply)
        else:
            apply()

    def _change(self, kind: OperationKind, write: Write, consent: Consent = NO_CONSENT) -> None:
        def ask(error: TuituneError) -> None:
            if not isinstance(error, InterruptionError):
                self._fail(error)
                return
            rows = table(map(ReportRow.of_change, error.changes))
            lines = [f"It rolls back after {ROLLBACK_SECONDS} s unless you keep it with y.", "", *rows, *error.notes]
            again = partial(self._change, kind, write, error.consent)
            verb = kind.name.capitalize()
            title = f"{verb} and interrupt traffic?" if error.ports else f"{verb} real-time priorities?"
            warning = [describe_realtime(self._session.system), ""] if error.realtime else []
            self._ask_about(error.ports, title, [*warning, *lines], verb, again)

        self._run(kind, partial(write, consent), self._show, ask)

    def _revert(self, revert: Write, consent: Consent = NO_CONSENT, preface: str = "") -> None:
        def ask(error: TuituneError) -> None:
            if not isinstance(error, RevertError):
                self._fail(error)
                return
            entries, own = error.entries, self._session.tuner.own_applies
            rows = [ReportRow.of_step(step) for entry in entries for step in entry.writes if not step.is_settled]
            lines = table(_condensed(ReportRow(row.label, row.after, row.before) for row in rows))
            if others := [str(entry.id) for entry in reversed(entries) if entry.id not in own]:
                subject = f"Apply {others[0]} was" if len(others) == 1 else f"Applies {', '.join(others)} were"
                lines = [f"{subject} not made from this screen.", "", *lines]
            what = f"the apply of {entries[0].when[11:]}" if len(entries) == 1 else f"{len(entries)} applies"
            again = partial(self._revert, revert, error.consent)
            self._ask_about(error.ports, f"{preface}Revert {what}?", lines, "Revert", again)

        self._run(OperationKind.REVERT, partial(revert, consent), partial(self._show_revert, consent), ask)

    def _ask_about(self, ports: list[str], title: str, lines: list[str], verb: str, then: Callable[[], None]) -> None:
        def ask(interruptions: dict[str, str]) -> None:
            warnings = [f"This {description}" for description in interruptions.values()]
            self._context.ask(title, [*warnings, *[""] * bool(warnings), *lines], verb, then)

        describe = partial(self._session.tuner.describe_interruptions, ports, self._session.inventory)
        self._run(OperationKind.CHECK, describe, ask)

    def _show_revert(self, consent: Consent, report: Report) -> None:
        force = partial(self._session.revert, back_to=report.entry_id, force=True)
        self._show(report, partial(self._revert, force, consent))

    def _show(self, report: Report, overwrite: Callable[[], None] | None = None) -> None:
        context = self._context
        if report.rows:
            context.impact.mark(report.verb)
        remarks = table(row for row in report.rows if row.outcome in _NOTABLE_OUTCOMES)
        if overwrite and any(row.outcome == Outcome.DRIFTED for row in report.rows):
            lines = [*remarks, "", "Someone else has changed these since."]
            context.ask(report.summary, lines, "Overwrite them", overwrite)
        elif remarks:
            context.notice(report.summary, [*remarks, *report.notes])
        again = " a applies what is staged." if self._session.staged else ""
        way_back = "" if not report.rows else again if report.verb == "Reverted" else " r reverts."
        style = context.palette.good if report.ok else context.palette.error
        context.tell(" ".join([report.summary + way_back, *report.notes]), style)

    def _run(
        self,
        kind: OperationKind,
        work: Callable[[], Result],
        then: Callable[[Result], object],
        otherwise: Callable[[TuituneError], object] | None = None,
    ) -> None:
        def finish(result: Result) -> None:
            self._end()
            then(result)

        def follow() -> Result:
            with self._session.tuner.following_moves(self._observer(operation)):
                return work()

        moves_memory = any(change.phase is Phase.MEMORY for change in self._session.plan.changes)
        operation = Operation(kind, can_cancel=kind is OperationKind.APPLY and moves_memory)
        self._context.workers.start_exclusive(operation, follow, finish, otherwise or self._fail)
        self._context.status_changed()

    def _observer(self, operation: Operation) -> Observer:
        """Quitting cancels a move too, since it would go on for minutes with nothing on the screen."""
        shown_at = 0.0

        def observe(move: MoveProgress) -> None:
            nonlocal shown_at
            if operation.cancelled.is_set() or not self._context.app.is_running:
                self._session.tuner.cancel_move()
            operation.can_cancel = move.can_cancel
            if monotonic() - shown_at >= _SECONDS_BETWEEN_FRAMES:
                shown_at = monotonic()
                self._context.workers.report(operation, move_progress(move))

        return observe

    def _end(self) -> None:
        self._unconfirmed = None
        self._notice_rollback()
        self._context.sampler.reschedule()

    def _fail(self, error: TuituneError) -> None:
        self._end()
        if isinstance(error, IrqbalanceError):
            lines = [
                str(error).removesuffix(STOP_ADVICE),
                "",
                "Stopping it is a step of this apply: a revert starts it again.",
            ]
            self._context.ask("Stop irqbalance?", lines, "Stop it and apply", self._apply_without_irqbalance)
        else:
            self._context.complain(error)

    def _apply_without_irqbalance(self) -> None:
        self.stop_irqbalance()
        self.apply()
