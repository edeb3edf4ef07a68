"""The ways an apply ends: reverted, confirmed, or rolled back at its deadline."""

from contextlib import suppress

from tuitune.engine.consent import Consent
from tuitune.engine.journal.entry import Entry
from tuitune.engine.journal.merge import merge_reapply
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.report import Report
from tuitune.engine.restoring.restorer import restore_entry
from tuitune.model.errors import InputError, TuituneError
from tuitune.settings.knobs.base import Knob, Outcome
from tuitune.system.base import System


def entries_to_revert(
    entries: list[Entry], *, back_to: int | None = None, everything: bool = False, force: bool = False
) -> list[Entry]:
    """Newest first. `back_to` takes that apply and all later ones."""
    if back_to is not None and back_to not in (entry.id for entry in entries):
        raise InputError(f"apply {back_to} is not in force; `tuitune history` lists those that are")
    if everything or back_to is not None:
        return [entry for entry in reversed(entries) if entry.id >= (back_to or 0)]
    # What was left to someone else must not block the way to older applies.
    unforced = [entry for entry in entries if not _awaits_force(entry)]
    return (entries if force else unforced or entries)[-1:]


def revert(
    system: System,
    *,
    back_to: int | None = None,
    everything: bool = False,
    force: bool = False,
    consent: Consent | None = None,
) -> Report:
    """Raises RevertError where `consent` falls short. Without one it never asks, as a way out must not."""
    system.require_writable()
    journal, report = Journal(system), Report("Reverted")
    with journal.locked():
        entries = journal.open_entries()
        chosen = entries_to_revert(entries, back_to=back_to, everything=everything, force=force)
        if consent is not None:
            consent.require_for_revert(chosen)
        if chosen and len(chosen) == len(entries) and chosen[0].state == "unconfirmed":
            # By itself a reapply goes back to the drifted values, which the applies under it would then leave alone.
            with suppress(JournalError):
                merge_reapply(journal, chosen[0], entries)
        for entry in (entry for entry in chosen if entry.is_open):
            unsettled = [step for step in entry.writes if not step.is_settled and step.outcome != Outcome.SKIPPED]
            part = restore_entry(system, journal, entry, "reverted", force=force)
            report.rows += part.rows
            report.notes += part.notes
            report.entry_id = entry.id
            restored = {step.knob for step in unsettled if step.undone == Outcome.RESTORED}
            _settle_leftovers(journal, restored, [later for later in entries if later.id > entry.id])
    return report


def confirm(system: System, entry_id: int | None = None) -> Entry:
    """Keeps that apply, or without `entry_id` whichever is waiting. Returns the one that a revert will take off."""
    system.require_writable()
    journal = Journal(system)
    with journal.locked():
        entries = journal.open_entries()
        for entry in entries:
            if entry.state == "unconfirmed" and entry_id in (None, entry.id):
                if entry.deadline is not None and entry.deadline <= system.now():
                    # Its guard may have taken the priorities back already, without the lock.
                    restore_entry(system, journal, entry, "timed out")
                    break
                if parent := merge_reapply(journal, entry, entries):
                    return parent
                journal.record(entry, {"event": "state", "state": "applied"})
                return entry
        last = [entry for entry in journal.entries() if entry_id in (None, entry.id)][-1:]
    too_late = f"; apply {last[0].id} was rolled back at its deadline" if last and last[0].state == "timed out" else ""
    if entry_id is None:
        raise TuituneError(f"nothing is waiting to be confirmed{too_late}")
    why = "it was rolled back at its deadline" if too_late else f"it is {last[0].state if last else 'gone'}"
    raise TuituneError(f"apply {entry_id} is no longer waiting to be confirmed: {why}")


def postpone(system: System, entry_id: int, seconds: float) -> bool:
    """Gives an unconfirmed apply this long from now. Returns False if that is too late."""
    journal = Journal(system)
    with journal.locked():
        entry = journal.peek(entry_id)
        if entry is None or entry.deadline is None or entry.deadline <= system.now():
            return False
        journal.remark(entry, {"event": "state", "state": entry.state, "deadline": system.now() + seconds})
    return True


def roll_back_overdue(system: System, entry_id: int, *, early: bool = False) -> Report | None:
    """Rolls back a timed apply whose deadline has passed, or whose apply or revert was killed."""
    journal = Journal(system)
    with journal.locked():
        for entry in journal.open_entries():
            is_overdue = entry.deadline is not None and (early or entry.deadline <= system.now())
            if entry.id == entry_id and (is_overdue or entry.state == "interrupted"):
                return restore_entry(system, journal, entry, "timed out")
    return None


def _awaits_force(entry: Entry) -> bool:
    return entry.state == "partly reverted" and not any(step.undone == Outcome.REFUSED for step in entry.steps)


def _settle_leftovers(journal: Journal, restored: set[Knob], later: list[Entry]) -> None:
    """Once an older original is back, forcing a newer one over it would lose it."""
    for entry in later:
        if entry.state == "partly reverted":
            superseded = {step.number for step in entry.writes if step.knob in restored}
            for step in entry.steps:
                if not step.is_settled and (step.number in superseded or step.kept_for in superseded):
                    journal.remark(entry, {"event": "undone", "step": step.number, "outcome": Outcome.RESTORED})
            if all(step.is_settled for step in entry.steps):
                journal.close(entry, "reverted")
