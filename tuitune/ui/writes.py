"""Apply, revert and confirm as the operator meets them: the question first, the write in a thread, then the report."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, TypeVar

from tuitune.model.errors import TuituneError
from tuitune.model.text import counted
from tuitune.tuning.change import Plan
from tuitune.tuning.entry import Entry
from tuitune.tuning.executor import ROLLBACK_SECONDS, IrqbalanceError, check
from tuitune.tuning.irqbalance import STOP_ADVICE, STOP_IRQBALANCE
from tuitune.tuning.knob import Outcome
from tuitune.tuning.planner import scope_for
from tuitune.tuning.report import Report, Row, table
from tuitune.tuning.revert import entries_to_revert

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp

Result = TypeVar("Result")

_WORTH_A_LOOK = (Outcome.NARROWED, Outcome.REFUSED, Outcome.DRIFTED, Outcome.DAMAGED)
_MOST_ROWS_OF_ONE_OWNER = 6


def _condensed(rows: Iterable[Row]) -> Iterator[Row]:
    """A long run of one owner's changes, such as a port's queues, becomes one row."""
    for owner, group in groupby(rows, key=lambda row: row.label.partition(" ")[0]):
        run = list(group)
        if len(run) <= _MOST_ROWS_OF_ONE_OWNER:
            yield from run
        else:
            values = ({row.before for row in run}, {row.after for row in run})
            before, after = (each.pop() if len(each) == 1 else "mixed" for each in values)
            yield Row(f"{owner} ×{len(run)}", before, after)


class Writes:
    def __init__(self, app: "TuituneApp") -> None:
        self.doing: str | None = None
        self._waiting: int | None = None
        self._app = app
        self._session = app.session

    def why_not(self) -> str | None:
        if reason := self._session.system.why_read_only:
            return f"Nothing can be changed: {reason}"
        return f"Wait: {self.doing.lower()}" if self.doing else None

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

    def why_not_stop_irqbalance(self) -> str | None:
        return None if self._session.inventory.host.irqbalance else "irqbalance is not running"

    def why_not_undo(self) -> str | None:
        return None if self._session.can_undo or not self.why_not_revert() else "Nothing to undo"

    def apply(self) -> None:
        if self._session.plan.absent:
            # What was staged a moment ago may not have been discovered yet.
            self._work("Checking", partial(self._session.watch, scope_for(self._session.staged)), lambda _: self._vet())
        else:
            self._vet()

    def revert(self) -> None:
        self._revert(self._session.revert, entries_to_revert(self._session.entries), must_ask=False)

    def revert_everything(self) -> None:
        self._revert(partial(self._session.revert, everything=True), self._session.entries[::-1])

    def revert_to(self, entry_id: int) -> None:
        """Reverts that apply and every later one."""
        entries = entries_to_revert(self._session.entries, back_to=entry_id)
        self._revert(partial(self._session.revert, back_to=entry_id), entries)

    def undo(self) -> None:
        if self._session.can_undo:
            self._session.undo()
            self._app.changed()
        else:
            self._revert(self._session.revert, entries_to_revert(self._session.entries), "Nothing staged to undo. ")

    def redo(self) -> None:
        self._session.redo()
        self._app.changed()

    def confirm(self) -> None:
        self._work("Confirming", self._session.confirm, lambda _: self._app.tell("Kept.", self._app.palette.good))

    def reapply(self) -> None:
        write = partial(self._write, "Reapplying", self._session.reapply)
        ports = [drift.change.interrupts for drift in self._session.drift if drift.change.interrupts]
        if not ports:
            write()
            return
        rows = table(drift.row for drift in self._session.drift)
        self._ask_about(ports, "Reapply and interrupt traffic?", rows, "Reapply", write)

    def notice_rollback(self) -> None:
        """Says so when an apply that was waiting has gone, which the guard process does by itself."""
        states = {entry.id: entry.state for entry in self._session.entries}
        if self._waiting is not None and self._waiting not in states and not self.doing:
            self._app.impact.mark("Rolled back")
            self._app.tell("The last apply was not kept, so it is rolled back.", self._app.palette.warning)
        if self._waiting not in states or states[self._waiting] == "applied":
            self._waiting = next((number for number, state in states.items() if state == "unconfirmed"), None)

    def stage_stopping_irqbalance(self) -> None:
        self._app.stage(STOP_IRQBALANCE, "stop irqbalance")

    def _vet(self) -> None:
        plan = self._session.plan
        try:
            check(plan, skip_absent=True)
        except TuituneError as error:
            self._fail(error)
            return
        if plan.absent:
            self._app.ask("Apply without these?", plan.absent, "Apply the rest", partial(self._apply, plan))
        else:
            self._apply(plan)

    def _apply(self, plan: Plan) -> None:
        apply = partial(self._session.apply, skip_absent=bool(plan.absent))
        if not plan.interrupted_ports:
            self._write("Applying", apply)
            return
        rows = table(Row.of_change(change) for change in plan.changes if change.interrupts)
        lines = [f"It rolls back after {ROLLBACK_SECONDS} s unless you keep it with y.", "", *rows, *plan.notes]
        write = partial(self._write, "Applying", partial(apply, confirm_within=ROLLBACK_SECONDS))
        self._ask_about(plan.interrupted_ports, "Apply and interrupt traffic?", lines, "Apply", write)

    def _revert(
        self, revert: Callable[[], Report], entries: list[Entry], preface: str = "", *, must_ask: bool = True
    ) -> None:
        write = partial(self._write, "Reverting", revert)
        ports = [port for entry in entries for port in entry.interrupted_ports]
        if not ports and not must_ask:
            write()
            return
        rows = [Row.of_step(step) for entry in entries for step in entry.writes if not step.is_settled]
        lines = table(_condensed(Row(row.label, row.after, row.before) for row in rows))
        what = (
            counted(len(entries), "apply", "applies") if len(entries) != 1 else f"the apply of {entries[0].when[11:]}"
        )
        self._ask_about(ports, f"{preface}Revert {what}?", lines, "Revert", write)

    def _ask_about(self, ports: list[str], title: str, lines: list[str], verb: str, then: Callable[[], None]) -> None:
        def warnings() -> list[str]:
            return [*map(self._interruption_of, dict.fromkeys(ports)), *[""] * bool(ports)]

        self._work("Checking", warnings, lambda found: self._app.ask(title, [*found, *lines], verb, then))

    def _interruption_of(self, port: str) -> str:
        from tuitune.tuning.settings.traffic import describe_interruption

        return f"This {describe_interruption(self._session.system, self._session.inventory, port)}"

    def _write(self, doing: str, write: Callable[[], Report]) -> None:
        self._work(doing, write, self._show)

    def _show(self, report: Report) -> None:
        app = self._app
        if report.rows:
            app.impact.mark(report.verb)
        remarks = table(row for row in report.rows if row.outcome in _WORTH_A_LOOK)
        if report.verb == "Reverted" and any(row.outcome == Outcome.DRIFTED for row in report.rows):
            force = partial(
                self._write, "Reverting", partial(self._session.revert, back_to=report.entry_id, force=True)
            )
            app.ask(report.summary, [*remarks, "", "Someone else has changed these since."], "Overwrite them", force)
        elif remarks:
            app.notice(report.summary, [*remarks, *report.notes])
        again = " a applies what is staged." if self._session.staged else ""
        way_back = "" if not report.rows else again if report.verb == "Reverted" else " r reverts."
        app.tell(
            " ".join([report.summary + way_back, *report.notes]), app.palette.good if report.ok else app.palette.error
        )

    def _work(self, doing: str, work: Callable[[], Result], then: Callable[[Result], object]) -> None:
        def finish(result: Result) -> None:
            self._end()
            then(result)

        self.doing = doing
        self._app.redraw_bars()
        self._app.in_background(work, finish, self._fail, must_finish=True)

    def _end(self) -> None:
        self.doing = self._waiting = None
        self.notice_rollback()
        self._app.sampler.reschedule()

    def _fail(self, error: TuituneError) -> None:
        self._end()
        if isinstance(error, IrqbalanceError):
            lines = [
                str(error).removesuffix(STOP_ADVICE),
                "",
                "Stopping it is a step of this apply: a revert starts it again.",
            ]
            self._app.ask("Stop irqbalance?", lines, "Stop it and apply", self._apply_without_irqbalance)
        else:
            self._app.complain(str(error))

    def _apply_without_irqbalance(self) -> None:
        self.stage_stopping_irqbalance()
        self.apply()
