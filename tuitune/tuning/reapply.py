"""Puts a layout back in force as part of an earlier apply, so that one revert still returns to the first originals."""

from collections.abc import Callable, Iterator

from tuitune.discover.inventory import Discoverer
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.system.base import System
from tuitune.tuning.applied import find_drift
from tuitune.tuning.change import Change
from tuitune.tuning.entry import Entry, Step
from tuitune.tuning.executor import Survey
from tuitune.tuning.journal import Journal
from tuitune.tuning.knob import Outcome
from tuitune.tuning.report import Report, Row
from tuitune.tuning.writer import Writer

_WATCH_SECONDS = 1.0
# What is refused is tried again at longer and longer intervals, up to this.
_LONGEST_WAIT_SECONDS = 60.0


def reapply(system: System, layout: Layout, entry_id: int, discoverer: Discoverer | None = None) -> Report | None:
    """None once that apply is no longer in force. It mends what it can, and leaves alone what later applies set."""
    system.require_writable()
    journal, survey = Journal(system), Survey(system, layout, discoverer)
    with journal.locked():
        entries = [entry for entry in journal.open_entries() if entry.is_in_force]
        entry = next((entry for entry in entries if entry.id == entry_id), None)
        if entry is None:
            return None
        survey.look()
        rows = []
        for batch in survey.batches(lambda plan: None):
            drifted = [drift.change for drift in find_drift(batch, survey.inventory, entries)]
            before = {change.knob: Row.of_change(change).before for change in drifted}
            steps = _write(system, journal, entry, entries, drifted, survey.inventory)
            rows += [Row.of_step(step)._replace(before=before[step.knob]) for step in steps]
    return Report("Reapplied", entry.id, rows, survey.plan.problems)


def _write(
    system: System, journal: Journal, entry: Entry, entries: list[Entry], changes: list[Change], inventory: Inventory
) -> Iterator[Step]:
    holders = {step.knob: (holder, step) for holder in entries for step in holder.writes} if changes else {}
    for change in changes:
        holder, step = holders.get(change.knob, (None, None))
        if holder and step and holder.id <= entry.id:
            yield Writer(system, journal, holder).rewrite(step, change)
    fresh = [change for change in changes if change.knob not in holders]
    yield from Writer(system, journal, entry).write_together(fresh, inventory)


def watch(system: System, layout: Layout, entry_id: int, tell: Callable[[Report], None]) -> None:
    """Keeps a layout in force until its apply is reverted."""
    discoverer, wait, told = Discoverer(system), _WATCH_SECONDS, Report("Reapplied", entry_id)
    while report := reapply(system, layout, entry_id, discoverer):
        is_stuck = any(row.outcome == Outcome.REFUSED for row in report.rows)
        if report != told or (report.rows and not is_stuck):
            tell(told := report)
        wait = min(wait * 2, _LONGEST_WAIT_SECONDS) if is_stuck else _WATCH_SECONDS
        _sleep_until_journal_changes(system, wait)


def _sleep_until_journal_changes(system: System, seconds: float) -> None:
    journal = Journal(system)
    stamp, deadline = journal.stamp(), system.now() + seconds
    while system.now() < deadline and journal.stamp() == stamp:
        system.sleep(_WATCH_SECONDS)
