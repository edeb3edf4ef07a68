"""Writes changes, each after its original is on disk, and reads them back."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from tuitune.model.errors import TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.naming import label_for
from tuitune.system.base import System
from tuitune.tuning.change import Change
from tuitune.tuning.entry import Entry, Step
from tuitune.tuning.irq_affinity import IrqAffinity
from tuitune.tuning.journal import Journal
from tuitune.tuning.knob import Knob, Outcome, VanishedError
from tuitune.tuning.report import explain, shown

_PENDING = "takes effect at its next interrupt"


class Writer:
    def __init__(self, system: System, journal: Journal, entry: Entry) -> None:
        self._system = system
        self._journal = journal
        self._entry = entry

    def write_together(self, changes: Iterable[Change], inventory: Inventory) -> Iterator[Step]:
        """One sync covers all their originals, so none of them may affect another."""
        first = len(self._entry.steps)
        steps: list[Step] = []
        for change in changes:
            steps += self._steps_for(change, first + len(steps), inventory)
        if steps:
            self._journal.record(self._entry, *(step.as_event() for step in steps))
        kept: list[Step] = []
        for step in self._entry.steps[first:]:
            if step.kept_for is not None:
                kept.append(step)
                continue
            self._write(step)
            if step.outcome != Outcome.REFUSED:
                self._put_back_irq_pins(kept)
            kept = []
            yield step

    def rewrite(self, step: Step, change: Change) -> Step:
        """Writes a knob again whose original the entry already has."""
        self._journal.record(self._entry, {"event": "rewrite", "step": step.number, "wanted": change.after})
        self._write(step)
        return step

    def _steps_for(self, change: Change, number: int, inventory: Inventory) -> list[Step]:
        kept: list[Step] = []
        # A revert goes through them backwards, and IRQ pins must come back last.
        for knob, label in (*_irqs_of(change.interrupts, inventory), *reversed(change.keeps)):
            with suppress(VanishedError):
                kept.append(Step(number + len(kept), knob, label, knob.original(self._system), None))
        for step in kept:
            step.kept_for = number + len(kept)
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
        event = {"event": "outcome", "step": step.number, "outcome": outcome, "found": found, "detail": detail}
        self._journal.remark(self._entry, event)

    def _put_back_irq_pins(self, kept: list[Step]) -> None:
        """Some drivers reset their IRQs' masks whenever they restart."""
        for step in kept:
            with suppress(OSError, VanishedError):
                if isinstance(step.knob, IrqAffinity) and step.knob.read(self._system) != step.before:
                    step.knob.restore(self._system, step.original)


def _irqs_of(port: str | None, inventory: Inventory) -> list[tuple[Knob, str]]:
    irqs = [irq for irq in inventory.irqs if irq.nic == port and irq.movable is not False] if port else []
    return [(IrqAffinity.of(irq), label_for(irq, inventory)) for irq in irqs]
