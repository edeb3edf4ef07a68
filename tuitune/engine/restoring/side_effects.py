"""Values that an apply does not set, but that one of its writes may reset. They are saved as steps `kept_for` it."""

from collections.abc import Iterable
from contextlib import suppress

from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import explain
from tuitune.model.errors import TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.naming import label_for
from tuitune.model.tasks import NAPI_PREFIX, Thread
from tuitune.model.text import printable
from tuitune.settings.change import Change
from tuitune.settings.knobs.base import Kept, Knob, Outcome, VanishedError
from tuitune.settings.knobs.irq_affinity import IrqAffinity
from tuitune.settings.knobs.net.port_threads import napi_threads_with
from tuitune.settings.knobs.thread_affinity import ThreadAffinity
from tuitune.system.base import System


def save_side_effects(system: System, change: Change, inventory: Inventory, first: int) -> list[Step]:
    """Steps numbered from `first`, kept for the one that follows them."""
    steps: list[Step] = []
    knob, label = change.knob, change.label
    try:
        resettable = (*knob.side_effects(system, change.after), *_irqs_of(change.interrupts, inventory))
        labels = dict((*change.keeps, *resettable, *_replacements_of(system, change, inventory)))
        # A revert goes through them backwards.
        for knob, label in reversed(labels.items()):
            with suppress(VanishedError):
                steps.append(Step(first + len(steps), knob, printable(label), knob.original(system), None))
    except VanishedError:
        return []
    except OSError as error:
        raise TuituneError(f"{printable(label)} cannot be read: {explain(knob, error)}") from None
    for step in steps:
        step.kept_for = first + len(steps)
    return steps


def reinstate(system: System, written: Step, kept: list[Step]) -> None:
    """After the write, so that what was tuned by hand stays in force where it can."""
    # What is kept for a NAPI thread's pin holds that very mask.
    if type(written.knob) is ThreadAffinity:
        return
    for step in reversed(kept):
        with suppress(OSError, VanishedError):
            if step.knob.read(system) != step.before:
                step.knob.reinstate(system, step.original)


def note_how_left(system: System, journal: Journal, entry: Entry, kept: Iterable[Step]) -> None:
    """At the end of an apply, so that a revert can tell what others have changed since."""
    for step in kept:
        with suppress(OSError, VanishedError):
            step.found, step.outcome = step.knob.read(system), Outcome.EFFECTIVE
            journal.remark(entry, step.outcome_event())


def adopt_later_changes(system: System, journal: Journal, entry: Entry) -> None:
    """Before a revert's first write. What others have set since the apply is to come through the revert's resets."""
    written = {step.knob for step in entry.writes}
    for step in (step for step in entry.steps if step.kept_for is not None):
        # Version 1 of the journal does not say how a value was left, but that release put IRQs back at once.
        is_untouched_irq = isinstance(step.knob, IrqAffinity) and step.knob not in written
        if step.outcome is None and not is_untouched_irq:
            continue
        left = step.found if step.outcome else step.before
        with suppress(OSError, VanishedError):
            if (original := step.knob.with_later_changes(system, step.original, left)) != step.original:
                journal.remark(entry, {"event": "amend", "step": step.number, "original": original})


def _replacements_of(system: System, change: Change, inventory: Inventory) -> Kept:
    hop = inventory.hops.get(change.hop) if change.hop else None
    return napi_threads_with(system, hop.tid) if isinstance(hop, Thread) and hop.name.startswith(NAPI_PREFIX) else []


def _irqs_of(port: str | None, inventory: Inventory) -> list[tuple[Knob, str]]:
    irqs = [irq for irq in inventory.irqs if irq.nic == port and irq.movable is not False] if port else []
    return [(IrqAffinity.of(irq), label_for(irq, inventory)) for irq in irqs]
