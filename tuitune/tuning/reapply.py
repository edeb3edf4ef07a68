"""Puts a layout back in force as part of an earlier apply, so that one revert still returns to the first originals."""

from collections.abc import Iterator

from tuitune.model.inventory import Inventory
from tuitune.model.matching import matched_keys
from tuitune.system.base import System
from tuitune.tuning.applied import find_drift, layout_of
from tuitune.tuning.change import Change
from tuitune.tuning.entry import Entry, Step
from tuitune.tuning.executor import Survey
from tuitune.tuning.journal import Journal
from tuitune.tuning.report import Report, Row
from tuitune.tuning.writer import Writer


def reapply(system: System, survey: Survey, entry_id: int) -> Report | None:
    """None once that apply is no longer in force. It mends what it can, and leaves alone what later applies set."""
    system.require_writable()
    journal = Journal(system)
    with journal.locked():
        entries = [entry for entry in journal.open_entries() if entry.is_in_force]
        entry = next((entry for entry in entries if entry.id == entry_id), None)
        if entry is None:
            return None
        selectors = [selector for later in entries if later.id > entry_id for selector in layout_of(later).pins]
        survey.look()
        rows = []
        for batch in survey.batches(lambda plan: None):
            taken = {key for selector in selectors for key in matched_keys(selector, survey.inventory)}
            drifted = [drift.change for drift in find_drift(batch, survey.inventory, entries)]
            drifted = [change for change in drifted if change.hop not in taken]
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
