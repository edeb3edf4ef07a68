"""Keeps a layout in force. A discovery costs too much for every second, so it waits for a sign of change."""

from collections.abc import Callable
from contextlib import suppress

from tuitune.discover.changes import ChangeDetector
from tuitune.engine.consent import NO_CONSENT, Consent
from tuitune.engine.executor import Resolver
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.move_pace import MovePace
from tuitune.engine.reapply import reapply_unattended
from tuitune.engine.report import Report
from tuitune.engine.resolve import scope_for
from tuitune.engine.restoring.inherited_pins import spent_steps
from tuitune.model.errors import TuituneError
from tuitune.model.layout import Layout
from tuitune.settings.knobs.base import Outcome
from tuitune.system.base import System

_TICK_SECONDS = 1.0
# Nothing announces another program's write, so a discovery comes anyway: less often on a larger machine.
_THINGS_A_SECOND = 100
# What is refused is tried again at longer and longer intervals, up to this.
_LONGEST_WAIT_SECONDS = 60.0
_JOURNAL_SLACK_BYTES = 256 << 10


def watch(
    system: System, layout: Layout, entry_id: int, tell: Callable[[Report], None], consent: Consent = NO_CONSENT
) -> None:
    """Returns once that apply is reverted. It interrupts traffic only where `consent` allows."""
    resolver, scope, journal = Resolver(system, layout), scope_for(layout), Journal(system)
    detector = ChangeDetector(system.files, with_counters=False)
    pace = MovePace(system)
    told, backoff, compact_at = Report("Reapplied", entry_id), 0.0, _JOURNAL_SLACK_BYTES
    detector.remember(scope)
    resolver.look()
    while report := _try_reapply(system, resolver, entry_id, consent, pace):
        is_stuck = any(row.outcome == Outcome.REFUSED for row in report.rows)
        if report.rows and journal.size() > compact_at:
            _compact(system, journal)
            compact_at = 2 * journal.size() + _JOURNAL_SLACK_BYTES
        stamp = journal.stamp()
        if (report.rows or report.notes) and (report != told or (report.rows and not is_stuck)):
            tell(report)
        told = report
        backoff = min(2 * backoff + _TICK_SECONDS, _LONGEST_WAIT_SECONDS) if is_stuck else 0.0
        inventory = resolver.inventory
        due = system.now() + max(backoff, (len(inventory.hops) + len(inventory.processes)) / _THINGS_A_SECOND)
        system.sleep(_TICK_SECONDS)
        while not (detector.named_tasks_changed(scope, inventory) or detector.hardware_changed(inventory)):
            if system.now() >= due or journal.stamp() != stamp:
                break
            system.sleep(_TICK_SECONDS)
        detector.remember(scope)


def _try_reapply(system: System, resolver: Resolver, entry_id: int, consent: Consent, pace: MovePace) -> Report | None:
    try:
        return reapply_unattended(system, resolver, entry_id, consent, pace)
    except TuituneError as error:
        # A full disk, a held lock or a silent daemon may pass.
        return Report("Reapplied", entry_id, notes=[str(error)])


def _compact(system: System, journal: Journal) -> None:
    """Short-lived threads and a fight with another program would grow the journal without end."""
    with suppress(JournalError), journal.locked():
        for entry in journal.open_entries():
            if entry.is_in_force:
                journal.compact(entry, spent_steps(system, entry))
