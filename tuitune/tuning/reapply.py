"""Puts a layout back in force as part of an earlier apply, so that one revert still returns to the first originals."""

from collections.abc import Callable, Collection, Iterator

from tuitune.model.errors import TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.matching import matched_keys
from tuitune.model.text import printable
from tuitune.system.base import System
from tuitune.tuning.applied import find_drift, layout_of
from tuitune.tuning.change import Change
from tuitune.tuning.consent import NO_CONSENT, ROLLBACK_SECONDS, Consent
from tuitune.tuning.entry import Entry, Step
from tuitune.tuning.executor import Survey
from tuitune.tuning.journal import Journal
from tuitune.tuning.layout_file import dump_layout
from tuitune.tuning.merge import holders_of
from tuitune.tuning.report import Report, Row
from tuitune.tuning.transaction import Transaction, refuse_while_unconfirmed
from tuitune.tuning.trial_lock import refuse_during_trial
from tuitune.tuning.writer import Writer


def reapply(system: System, layout: Layout, seen: Collection[int], consent: Consent = NO_CONSENT) -> Report:
    """For an operator who has `seen` these applies in force, which add up to `layout`. Raises InterruptionError."""
    system.require_writable()
    journal, survey = Journal(system), Survey(system, layout)
    with journal.locked():
        refuse_during_trial(system)
        entries = [entry for entry in journal.open_entries() if entry.is_in_force]
        if not entries:
            raise TuituneError("nothing is applied")
        if {entry.id for entry in entries} != set(seen):
            raise TuituneError("something was applied or reverted meanwhile, so nothing was reapplied")
        repair = _Repair(system, journal, entries, entries[-1])
        changes = repair.needed(survey.look().changes, survey.inventory)
        consent.require_for_changes(changes, survey.plan.notes)
        if consent.is_timed and any(change.interrupts for change in changes):
            return repair.with_timer(survey, consent)
        # No timer runs, so an interruption that only a later phase shows needs a question and a fresh start.
        allowed = NO_CONSENT if consent.is_timed else consent
        return repair.in_place(survey, lambda batch: _required(allowed, survey, batch))


def reapply_unattended(system: System, survey: Survey, entry_id: int, consent: Consent = NO_CONSENT) -> Report | None:
    """For a watch, which can neither ask nor confirm: it leaves out, and names, the interruptions not agreed to.

    None once that apply is no longer in force.
    """
    system.require_writable()
    journal = Journal(system)
    with journal.locked():
        entries = [entry for entry in journal.open_entries() if entry.is_in_force]
        entry = next((entry for entry in entries if entry.id == entry_id), None)
        if entry is None:
            return None
        repair = _Repair(system, journal, entries, entry)
        left: list[Change] = []
        # A port's pins would wait for a channel change that never comes, so the layout is planned without it.
        while survey.look().deferred:
            unagreed = [change for change in survey.plan.changes if not survey.allows(consent, change)]
            if not unagreed:
                break
            left += repair.needed(unagreed, survey.inventory)
            survey = survey.without(unagreed)

        def agreed(batch: list[Change]) -> list[Change]:
            left.extend(change for change in batch if not survey.allows(consent, change))
            return [change for change in batch if survey.allows(consent, change)]

        report = repair.in_place(survey, agreed)
    report.notes = report.notes + [_why_left(change) for change in left]
    return report


def _required(consent: Consent, survey: Survey, batch: list[Change]) -> list[Change]:
    survey.require(consent, batch)
    return batch


def _why_left(change: Change) -> str:
    return printable(
        f"{change.label} has drifted and is left so: an interruption of traffic on {change.interrupts} was not "
        "agreed to. --yes allows it"
    )


class _Repair:
    """Mends what it can of one apply, and leaves alone what later applies set."""

    def __init__(self, system: System, journal: Journal, in_force: list[Entry], entry: Entry) -> None:
        self._system, self._journal, self._in_force, self._entry = system, journal, in_force, entry
        self._writer = Writer(system, journal, entry)
        self._later = [later for later in in_force if later.id > entry.id]
        self._later_selectors = [selector for later in self._later for selector in layout_of(later).pins]

    def needed(self, changes: list[Change], inventory: Inventory) -> list[Change]:
        taken = {key for selector in self._later_selectors for key in matched_keys(selector, inventory)}
        drifted = [drift.change for drift in find_drift(changes, inventory, self._in_force)]
        set_later = holders_of(self._later) if drifted else {}
        return [change for change in drifted if change.hop not in taken and change.knob not in set_later]

    def in_place(self, survey: Survey, allowed: Callable[[list[Change]], list[Change]]) -> Report:
        rows = []
        for batch in survey.batches(lambda plan: None):
            changes = allowed(self.needed(batch, survey.inventory))
            before = {change.knob: Row.of_change(change).before for change in changes}
            steps = self._write(changes, survey.inventory)
            rows += [Row.of_step(step)._replace(before=before[step.knob]) for step in steps]
        self._writer.finish()
        return Report("Reapplied", self._entry.id, rows, survey.plan.problems)

    def with_timer(self, survey: Survey, consent: Consent) -> Report:
        """In an entry of its own, so that the deadline takes off only this."""
        refuse_while_unconfirmed(self._journal)
        layout, note = dump_layout(Layout()), f"a reapply of apply {self._entry.id}"
        with Transaction(self._system, self._journal, layout, note, ROLLBACK_SECONDS) as transaction:
            self._journal.record(transaction.entry, {"event": "part of", "apply": self._entry.id})
            rows: list[Row] = []
            for batch in survey.batches(lambda plan: None):
                changes = _required(consent, survey, self.needed(batch, survey.inventory))
                rows += map(Row.of_step, transaction.writer.write_together(changes, survey.inventory))
        return Report("Reapplied", transaction.entry.id, rows, survey.plan.problems)

    def _write(self, changes: list[Change], inventory: Inventory) -> Iterator[Step]:
        holders = holders_of(self._in_force) if changes else {}
        for change in changes:
            if change.knob in holders:
                holder, step = holders[change.knob]
                yield Writer(self._system, self._journal, holder).rewrite(step, change, inventory)
        fresh = [change for change in changes if change.knob not in holders]
        yield from self._writer.write_together(fresh, inventory)
