"""Puts one entry's originals back, last change first."""

from contextlib import suppress

from tuitune.engine.journal.entry import Entry, State, Step
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import Report, ReportRow, explain
from tuitune.engine.restoring.deferred_moves import finish_irq_moves
from tuitune.engine.restoring.inherited_pins import release_inherited_pins, release_inherited_priorities
from tuitune.engine.restoring.side_effects import adopt_later_changes
from tuitune.model.text import printable
from tuitune.settings.knobs.base import Outcome, UnidentifiedError, Value, VanishedError
from tuitune.settings.knobs.irq_affinity import IrqAffinity
from tuitune.settings.knobs.thread_scheduling import ThreadScheduling
from tuitune.system.base import System

# x86 frees an IRQ's old vector a few jiffies after a move. Until then it defers the next move to the next interrupt.
_VECTOR_CLEANUP_SECONDS = 0.025


def restore_entry(system: System, journal: Journal, entry: Entry, state: State, *, force: bool = False) -> Report:
    """Goes on past any failure. What it could not restore keeps the entry open, with its original."""
    if entry.is_in_force and not force:
        adopt_later_changes(system, journal, entry)
    was_cut_short = entry.is_reverting
    is_retry = was_cut_short or entry.state == "partly reverted"
    undisturbed = _undisturbed(system, entry)
    unsettled = [step for step in entry.steps if not step.is_settled]
    journal.remark(entry, {"event": "reverting"})
    report = Report("Reverted", entry.id, notes=[f"{line}, and held no original" for line in entry.damage])

    def restore(steps: list[Step]) -> None:
        for step in sorted(steps, key=lambda step: (step.knob.revert_turn, -step.number)):
            is_waiting = step.kept_for is not None and not _is_settled(entry, step.kept_for)
            if step.is_settled or is_waiting:
                continue
            outcome, row = restore_step(
                system, step, force=force, is_ours=step.number in undisturbed, was_cut_short=was_cut_short
            )
            journal.remark(entry, {"event": "undone", "step": step.number, "outcome": outcome})
            if row:
                report.rows.append(row)

    # Priorities first, since a real-time thread may starve the daemons and kernel workers that the rest needs.
    restore([step for step in entry.steps if isinstance(step.knob, ThreadScheduling)])
    released = release_inherited_priorities(system, journal, entry, is_retry=is_retry)
    if any(isinstance(step.knob, IrqAffinity) for step in entry.steps):
        system.sleep(_VECTOR_CLEANUP_SECONDS)
    restore([step for step in entry.steps if not isinstance(step.knob, ThreadScheduling)])
    report.rows += finish_irq_moves(system, journal, entry, unsettled)
    released += release_inherited_pins(system, journal, entry, is_retry=is_retry)
    report.rows += released
    if all(step.is_settled for step in entry.steps) and not any(row.outcome == Outcome.REFUSED for row in released):
        journal.close(entry, state)
    else:
        journal.remark(entry, {"event": "state", "state": "partly reverted"})
    return report


def _is_settled(entry: Entry, number: int) -> bool:
    # A crash can leave kept steps on disk without the step that they were kept for.
    return number >= len(entry.steps) or entry.steps[number].is_settled or bool(entry.steps[number].damage)


def _undisturbed(system: System, entry: Entry) -> set[int]:
    """Of the steps whose values the revert of a later one may reset, those that nobody else has changed."""
    last_reset = max((step.kept_for for step in entry.steps if step.kept_for is not None), default=0)
    numbers = set()
    for step in entry.steps[:last_reset]:
        with suppress(OSError, VanishedError):
            if step.kept_for is None and not step.is_settled and step.knob.read(system) == step.found:
                numbers.add(step.number)
    return numbers


def restore_step(
    system: System, step: Step, *, force: bool = False, is_ours: bool = False, was_cut_short: bool = False
) -> tuple[Outcome, ReportRow | None]:
    knob, found = step.knob, step.found

    def result(outcome: Outcome, detail: str = "") -> tuple[Outcome, ReportRow]:
        before, after = knob.show_change(found, step.before)
        return outcome, ReportRow(step.label, printable(before), printable(after), outcome, detail)

    if step.damage:
        advice = "" if force else "; set it back by hand, and close this with `revert --force`"
        return result(Outcome.ABANDONED if force else Outcome.DAMAGED, f"{step.damage}{advice}")
    if step.outcome == Outcome.SKIPPED and step.found == step.before:
        return Outcome.RESTORED, None
    try:
        found = knob.read(system)
        if found == step.before:
            if knob.differs_in_detail(system, step.original):
                knob.restore(system, step.original)
            return Outcome.RESTORED, None
        if not (force or is_ours or step.kept_for is not None or _is_ours(system, step, found, was_cut_short)):
            return result(Outcome.DRIFTED, "someone else has changed it since; `revert --force` overwrites that")
        knob.restore(system, step.original)
        now = knob.read(system)
        is_back = now == step.before or knob.is_kernels_version_of(system, step.before, now)
    except VanishedError:
        return (Outcome.VANISHED, None) if step.kept_for is not None else result(Outcome.VANISHED)
    except UnidentifiedError as error:
        advice = "" if force else "; if it is gone, use `revert --force`"
        return result(Outcome.ABANDONED if force else Outcome.REFUSED, printable(f"{error}{advice}"))
    except OSError as error:
        return result(Outcome.REFUSED, explain(knob, error))
    if step.kept_for is not None and is_back:
        return (Outcome.RESTORED, None) if now == found else result(Outcome.RESTORED)
    reads, was = knob.show_change(now, step.before)
    detail = "" if now == step.before or (is_back and reads == was) else printable(f"it reads {reads}")
    return result(Outcome.RESTORED if is_back else Outcome.REFUSED, detail)


def _is_ours(system: System, step: Step, found: Value, was_cut_short: bool) -> bool:
    if found == step.wanted or (found is not None and found == step.found):
        return True
    if step.knob.is_kernels_version_of(system, step.wanted, found):
        return True
    may_be_halfway = step.outcome in (None, Outcome.REFUSED) or was_cut_short or step.undone == Outcome.REFUSED
    return may_be_halfway and step.knob.is_halfway(step.original, step.wanted, found)
