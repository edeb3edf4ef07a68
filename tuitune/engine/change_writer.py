"""Writes changes, each after its original is on disk, and reads them back."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.store import Journal
from tuitune.engine.realtime import outranking
from tuitune.engine.report import explain, shown
from tuitune.engine.restoring.side_effects import note_how_left, reinstate, save_side_effects
from tuitune.model.errors import TuituneError
from tuitune.model.inventory import Inventory
from tuitune.settings.change import Change, highest_realtime
from tuitune.settings.knobs.base import Outcome, VanishedError
from tuitune.settings.knobs.irq_affinity import IrqAffinity
from tuitune.system.base import System

_PENDING = "takes effect at its next interrupt"


class ChangeWriter:
    def __init__(self, system: System, journal: Journal, entry: Entry) -> None:
        self._system = system
        self._journal = journal
        self._entry = entry
        self._kept: list[Step] = []

    def write_together(self, changes: Iterable[Change], inventory: Inventory) -> Iterator[Step]:
        """One sync covers all their originals, so none of them may affect another."""
        first, changes = len(self._entry.steps), list(changes)
        steps: list[Step] = []
        for change in changes:
            steps += self._steps_for(change, first + len(steps), inventory)
        self._outrank(changes)
        if steps:
            self._journal.record(self._entry, *(step.as_event() for step in steps))
        kept: list[Step] = []
        for step in self._entry.steps[first:]:
            if step.kept_for is not None:
                kept.append(step)
                continue
            self._write(step)
            if step.outcome != Outcome.REFUSED:
                reinstate(self._system, step, kept)
            self._kept += kept
            kept = []
            yield step

    def rewrite(self, step: Step, change: Change, inventory: Inventory) -> Step:
        """Writes a knob again whose original the entry already has."""
        kept = save_side_effects(self._system, change, inventory, first=0)
        self._outrank([change])
        self._journal.record(self._entry, {"event": "rewrite", "step": step.number, "wanted": change.after})
        self._write(step)
        reinstate(self._system, step, kept)
        return step

    def finish(self) -> None:
        """After the last write."""
        note_how_left(self._system, self._journal, self._entry, self._kept)

    def _outrank(self, changes: list[Change]) -> None:
        """Or the first of these threads might keep tuitune from the other writes, and from freeing the lock."""
        if priority := highest_realtime(changes):
            self._journal.until_unlocked(outranking(self._system, priority))

    def _steps_for(self, change: Change, number: int, inventory: Inventory) -> list[Step]:
        kept = save_side_effects(self._system, change, inventory, number)
        try:
            original = change.knob.original(self._system)
        except VanishedError:
            return []
        except OSError as error:
            raise TuituneError(f"{change.label} cannot be read: {explain(change.knob, error)}") from None
        own = Step(number + len(kept), change.knob, change.label, original, change.after, interrupts=change.interrupts)
        return [*kept, own]

    def _write(self, step: Step) -> None:
        knob, found, detail = step.knob, None, ""
        try:
            knob.write(self._system, step.wanted)
            found = knob.read(self._system)
            outcome = knob.judge(self._system, step.wanted, found)
            if outcome == Outcome.PENDING and isinstance(knob, IrqAffinity):
                detail = _PENDING
            elif found != step.wanted:
                detail = f"it reads {shown(knob, found)}"
        except VanishedError:
            outcome = Outcome.VANISHED
        except OSError as error:
            outcome, detail = Outcome.SKIPPED if knob.is_immovable(error) else Outcome.REFUSED, explain(knob, error)
            # A write of several operations may have got halfway.
            with suppress(OSError, VanishedError):
                found = knob.read(self._system)
        self._journal.remark(self._entry, replace(step, outcome=outcome, found=found, detail=detail).outcome_event())
