"""What the commands that change the machine say about it. `revert` needs no more, and loads no planner."""

import signal
from contextlib import suppress

from tuitune.cli.output import say, show
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import Report
from tuitune.model.errors import TuituneError
from tuitune.model.text import counted
from tuitune.system.base import System


def finish_despite_hangup() -> None:
    """A change may cut the connection that it came over. SIGTERM rolls back, as Ctrl+C does."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def print_report(report: Report, advice: str = "") -> None:
    # The change is made, so output that cannot be written must not make it look failed, or end a watch.
    with suppress(BrokenPipeError, TuituneError):
        if report.rows:
            show("\n".join(report.lines))
    for note in report.notes:
        say(f"note: {note}")
    say(f"{report.summary} {advice}".rstrip())


def mention_interrupted(system: System) -> None:

    for entry in Journal(system).open_entries():
        if entry.state == "interrupted":
            labels = ", ".join(step.label for step in entry.writes[:3]) + (", …" if len(entry.writes) > 3 else "")
            what = f"{'the revert of ' if entry.is_reverting else ''}apply {entry.id}"
            changes = f"{counted(len(entry.writes), 'change')}{labels and f' ({labels})'}"
            say(f"note: {what} was interrupted with {changes} under way; `tuitune revert` restores them")
