"""A new entry in the journal, which is rolled back if its writes fail, or later if it is timed and not confirmed."""

import os
from types import TracebackType

from tuitune.engine import guard
from tuitune.engine.change_writer import ChangeWriter
from tuitune.engine.consent import InterruptionError
from tuitune.engine.journal.store import Journal
from tuitune.engine.realtime import outranking
from tuitune.engine.report import table
from tuitune.engine.restoring.restorer import restore_entry
from tuitune.model.errors import TuituneError
from tuitune.system.base import System

_PRIORITY_GUARD = "tuitune.engine.priority_guard"


def refuse_while_unconfirmed(journal: Journal) -> None:
    for entry in journal.open_entries():
        if entry.state == "unconfirmed":
            raise TuituneError(f"apply {entry.id} is waiting to be confirmed; confirm or revert it first")


class Transaction:
    """The journal must be locked throughout."""

    def __init__(
        self, system: System, journal: Journal, layout: str, note: str, seconds: float | None, realtime: int = 0
    ) -> None:
        """`realtime` is the highest real-time priority that it will give."""
        self._system, self._journal = system, journal
        self.seconds: float | None = None
        self._guarded_against = 0
        if realtime:
            with outranking(system, realtime):
                pass  # better refused now than rolled back at the end
        if seconds is not None:
            self._start_guard(journal.next_id(), seconds, realtime)
        self.entry = journal.begin(layout, note)
        self.writer = ChangeWriter(system, journal, self.entry)

    def set_timer(self, seconds: float, realtime: int = 0) -> None:
        """Unless it has one already, whose guard can run against this priority."""
        if self.seconds is None or realtime > self._guarded_against:
            self._start_guard(self.entry.id, self.seconds or seconds, realtime)

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            self._roll_back(error)
            return
        state = "applied" if self.seconds is None else "unconfirmed"
        try:
            self.writer.finish()
            deadline = None if self.seconds is None else self._system.now() + self.seconds
            self._journal.record(self.entry, {"event": "state", "state": state, "deadline": deadline})
        except BaseException as failure:
            self._roll_back(failure)
            raise

    def _roll_back(self, error: BaseException) -> None:
        """Adds to the error what came of it."""
        report = restore_entry(self._system, self._journal, self.entry, "rolled back")
        if report.ok:
            aftermath = "What had been done was rolled back." if report.rows else "Nothing was changed."
        else:
            left = table(row for row in report.rows if row.is_failure)
            aftermath = "\n".join(["These could not be rolled back; `tuitune revert` tries again:", *left])
            if isinstance(error, InterruptionError):
                # A question would hide this.
                raise TuituneError(f"{error}\n{aftermath}") from None
        if isinstance(error, TuituneError):
            error.args = (f"{error}\n{aftermath}",)
        else:
            error.add_note(aftermath)

    def _start_guard(self, entry_id: int, seconds: float, realtime: int) -> None:
        module, against = (_PRIORITY_GUARD, [str(realtime)]) if realtime else (guard.__name__, [])
        try:
            self._system.control.detach(module, [os.fspath(self._system.state_dir), str(entry_id), *against])
        except OSError as error:
            raise TuituneError(f"the rollback timer did not start, so nothing was changed: {error.strerror}") from None
        self.seconds, self._guarded_against = seconds, realtime
