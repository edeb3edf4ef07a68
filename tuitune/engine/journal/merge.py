"""A timed reapply has an entry of its own, with the drifted values as originals. Once kept, it joins its apply."""

from dataclasses import replace

from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.lines import Event
from tuitune.engine.journal.store import Journal
from tuitune.settings.knobs.base import Knob


def holders_of(entries: list[Entry]) -> dict[Knob, tuple[Entry, Step]]:
    """The newest of these applies that has written each knob."""
    return {step.knob: (entry, step) for entry in entries for step in entry.writes}


def merge_reapply(journal: Journal, reapply: Entry, entries: list[Entry]) -> Entry | None:
    """Returns the apply that it has joined. It is closed last, so a crash halfway still rolls it back."""
    earlier = [entry for entry in entries if entry.is_in_force and entry.id < reapply.id]
    parent = next((entry for entry in earlier if entry.id == reapply.part_of), None)
    if parent is None or reapply.is_damaged:
        return None
    holders = holders_of(earlier)
    rewritten = {step.number for step in reapply.writes if step.knob in holders}
    events: dict[int, list[Event]] = {entry.id: [] for entry in earlier}
    for step in reapply.writes:
        if step.number in rewritten:
            holder, first = holders[step.knob]
            rewrite = {"event": "rewrite", "step": first.number, "wanted": step.wanted}
            events[holder.id] += [rewrite, replace(step, number=first.number).outcome_event()]
    events[parent.id] += reapply.step_events(rewritten, first=len(parent.steps))
    for entry in earlier:
        if events[entry.id]:
            journal.record(entry, *events[entry.id])
    journal.close(reapply, "merged")
    return parent
