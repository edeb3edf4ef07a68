"""Puts a layout back in force as part of an earlier apply, so that one revert still returns to the first originals."""

from collections.abc import Callable, Collection, Iterator

from tuitune.engine.applied import find_drift, layout_of
from tuitune.engine.change_writer import ChangeWriter
from tuitune.engine.consent import NO_CONSENT, ROLLBACK_SECONDS, Consent
from tuitune.engine.executor import Resolver
from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.merge import holders_of
from tuitune.engine.journal.store import Journal
from tuitune.engine.move_pace import MovePace
from tuitune.engine.report import Report, ReportRow
from tuitune.engine.transaction import Transaction, refuse_while_unconfirmed
from tuitune.engine.trial_lock import refuse_during_trial
from tuitune.layouts.layout_file import dump_layout
from tuitune.model.errors import TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.matching import matched_keys
from tuitune.model.text import printable
from tuitune.settings.change import Change, highest_realtime
from tuitune.system.base import System


def reapply(system: System, layout: Layout, seen: Collection[int], consent: Consent = NO_CONSENT) -> Report:
    """For an operator who has `seen` these applies in force, which add up to `layout`. Raises InterruptionError."""
    system.require_writable()
    journal, resolver = Journal(system), Resolver(system, layout)
    with journal.locked():
        refuse_during_trial(system)
        entries = [entry for entry in journal.open_entries() if entry.is_in_force]
        if not entries:
            raise TuituneError("nothing is applied")
        if {entry.id for entry in entries} != set(seen):
            raise TuituneError("something was applied or reverted meanwhile, so nothing was reapplied")
        repair = _Repair(system, journal, entries, entries[-1])
        changes = repair.needed(resolver.look().changes, resolver.inventory)
        consent.require_for_changes(changes, resolver.plan.notes)
        if consent.is_timed and any(change.can_lock_out for change in changes):
            return repair.with_timer(resolver, consent)
        # No timer runs, so an interruption that only a later phase shows needs a question and a fresh start.
        allowed = NO_CONSENT if consent.is_timed else consent
        return repair.in_place(resolver, lambda batch: _required(allowed, resolver, batch))


def reapply_unattended(
    system: System, resolver: Resolver, entry_id: int, consent: Consent = NO_CONSENT, pace: MovePace | None = None
) -> Report | None:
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
        while resolver.look().deferred:
            unagreed = [change for change in resolver.plan.changes if not resolver.allows(consent, change)]
            if not unagreed:
                break
            left += repair.needed(unagreed, resolver.inventory)
            resolver = resolver.without(unagreed)

        def agreed(batch: list[Change]) -> list[Change]:
            left.extend(change for change in batch if not resolver.allows(consent, change))
            allowed = [change for change in batch if resolver.allows(consent, change)]
            return list(filter(pace.allows, allowed)) if pace else allowed

        report = repair.in_place(resolver, agreed)
    report.notes = report.notes + [_why_left(change) for change in left]
    return report


def _required(consent: Consent, resolver: Resolver, batch: list[Change]) -> list[Change]:
    resolver.require(consent, batch)
    return batch


def _why_left(change: Change) -> str:
    risk = f"an interruption of traffic on {change.interrupts}" if change.interrupts else "a real-time priority"
    return printable(f"{change.label} has drifted and is left so: {risk} was not agreed to. --yes allows it")


class _Repair:
    """Mends what it can of one apply, and leaves alone what later applies set."""

    def __init__(self, system: System, journal: Journal, in_force: list[Entry], entry: Entry) -> None:
        self._system, self._journal, self._in_force, self._entry = system, journal, in_force, entry
        self._writer = ChangeWriter(system, journal, entry)
        self._later = [later for later in in_force if later.id > entry.id]
        self._later_selectors = [selector for later in self._later for selector in layout_of(later).pins]

    def needed(self, changes: list[Change], inventory: Inventory) -> list[Change]:
        taken = {key for selector in self._later_selectors for key in matched_keys(selector, inventory)}
        drifted = [drift.change for drift in find_drift(changes, inventory, self._in_force)]
        set_later = holders_of(self._later) if drifted else {}
        return [change for change in drifted if change.hop not in taken and change.knob not in set_later]

    def in_place(self, resolver: Resolver, allowed: Callable[[list[Change]], list[Change]]) -> Report:
        rows = []
        for batch in resolver.batches(lambda plan: None):
            changes = allowed(self.needed(batch, resolver.inventory))
            before = {change.knob: ReportRow.of_change(change).before for change in changes}
            steps = self._write(changes, resolver.inventory)
            rows += [ReportRow.of_step(step)._replace(before=before[step.knob]) for step in steps]
        self._writer.finish()
        return Report("Reapplied", self._entry.id, rows, resolver.plan.problems)

    def with_timer(self, resolver: Resolver, consent: Consent) -> Report:
        """In an entry of its own, so that the deadline takes off only this."""
        refuse_while_unconfirmed(self._journal)
        layout, note = dump_layout(Layout()), f"a reapply of apply {self._entry.id}"
        realtime = highest_realtime(self.needed(resolver.plan.changes, resolver.inventory))
        with Transaction(self._system, self._journal, layout, note, ROLLBACK_SECONDS, realtime) as transaction:
            self._journal.record(transaction.entry, {"event": "part of", "apply": self._entry.id})
            rows: list[ReportRow] = []
            for batch in resolver.batches(lambda plan: None):
                changes = _required(consent, resolver, self.needed(batch, resolver.inventory))
                transaction.set_timer(ROLLBACK_SECONDS, highest_realtime(changes))
                rows += map(ReportRow.of_step, transaction.writer.write_together(changes, resolver.inventory))
        return Report("Reapplied", transaction.entry.id, rows, resolver.plan.problems)

    def _write(self, changes: list[Change], inventory: Inventory) -> Iterator[Step]:
        holders = holders_of(self._in_force) if changes else {}
        for change in changes:
            if change.knob in holders:
                holder, step = holders[change.knob]
                yield ChangeWriter(self._system, self._journal, holder).rewrite(step, change, inventory)
        fresh = [change for change in changes if change.knob not in holders]
        yield from self._writer.write_together(fresh, inventory)
