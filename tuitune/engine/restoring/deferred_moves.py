"""Without interrupt remapping, x86 moves an IRQ only when it fires, and a quiet one misses its turn in a revert."""

from contextlib import suppress

from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import ReportRow, explain
from tuitune.settings.knobs.base import Outcome, VanishedError
from tuitune.settings.knobs.irq_affinity import IrqAffinity
from tuitune.system.base import System

# The watchdogs of Intel's drivers fire every queue's IRQ each two seconds.
_WAIT_SECONDS = 2.5
_POLL_SECONDS = 0.02
_SILENT = "it has its mask back, but changes CPU only at an interrupt, and none came"


def finish_irq_moves(system: System, journal: Journal, entry: Entry, steps: list[Step]) -> list[ReportRow]:
    """Gives the IRQs of these steps that have their old mask but not their old CPU one longer wait, together."""
    firsts = {step.knob: step for step in reversed(steps) if isinstance(step.knob, IrqAffinity)}
    away = [step for step in firsts.values() if step.undone == Outcome.RESTORED and _is_away(system, step, step.before)]
    sent = []
    for step in away:
        # Open again, in case this process is killed while the mask is that one CPU.
        journal.remark(entry, {"event": "undone", "step": step.number, "outcome": Outcome.REFUSED})
        with suppress(OSError, VanishedError):
            step.knob.write(system, step.original["effective"])
            sent.append(step)
    deadline = system.now() + _WAIT_SECONDS
    while sent and system.now() < deadline:
        system.sleep(_POLL_SECONDS)
        sent = [step for step in sent if _is_away(system, step, step.original["effective"])]
    rows = [ReportRow(step.label, step.before, step.before, Outcome.SKIPPED, _SILENT) for step in sent]
    for step in away:
        try:
            with suppress(VanishedError):
                step.knob.write(system, step.before)
        except OSError as error:
            detail = explain(step.knob, error)
            rows.append(ReportRow(step.label, step.original["effective"], step.before, Outcome.REFUSED, detail))
        else:
            journal.remark(entry, {"event": "undone", "step": step.number, "outcome": Outcome.RESTORED})
    return rows


def _is_away(system: System, step: Step, mask: str) -> bool:
    knob = step.knob
    assert isinstance(knob, IrqAffinity)
    with suppress(OSError, VanishedError):
        return knob.differs_in_detail(system, step.original) and knob.read(system) == mask and knob.has_handler(system)
    return False
