"""What is in force now, and where the machine has drifted from it."""

from functools import reduce
from typing import NamedTuple

from tuitune.discover.inventory import discover
from tuitune.discover.scope import Scope
from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import ReportRow
from tuitune.engine.resolve import scope_for
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.assignment import combine
from tuitune.model.cpus import parse_cpus
from tuitune.model.devices import Irq
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.text import printable
from tuitune.settings.change import Change
from tuitune.settings.knobs.base import Knob, Outcome
from tuitune.settings.knobs.irqbalance import IrqbalanceBans, IrqbalanceService
from tuitune.settings.knobs.thread_scheduling import ThreadScheduling
from tuitune.system.base import System


class Drift(NamedTuple):
    change: Change  # what would put it right
    cause: str  # the likely one

    @property
    def row(self) -> ReportRow:
        return ReportRow.of_change(self.change)._replace(outcome=Outcome.DRIFTED, detail=self.cause)


def layout_of(entry: Entry) -> Layout:
    return parse_layout(entry.layout, f"apply {entry.id} in the journal")


def applied_layout(system: System, inventory: Inventory | None = None) -> Layout:
    layouts = [layout_of(entry) for entry in Journal(system).open_entries() if entry.is_in_force]
    return combine(layouts, inventory or discover(system, reduce(Scope.union, map(scope_for, layouts), Scope())))


def find_drift(changes: list[Change], inventory: Inventory, entries: list[Entry]) -> list[Drift]:
    """`changes` are from the plan of a layout that ought to be in force already."""
    written = {step.knob: step for entry in entries if entry.is_in_force for step in entry.writes} if changes else {}
    return [
        Drift(change, _likely_cause(change, inventory, written) if written else "")
        for change in changes
        if _has_drifted(change, written.get(change.knob))
    ]


def _has_drifted(change: Change, step: Step | None) -> bool:
    """What the kernel narrowed or would not move at the time has not drifted since."""
    if step is None or step.wanted != change.after:
        return change.knob.has_drifted(change.before, change.after, None)
    if step.outcome in (Outcome.NARROWED, Outcome.SKIPPED) and step.found == change.before:
        return False
    # What a failed write left is not what the apply achieved.
    return change.knob.has_drifted(change.before, change.after, None if step.outcome == Outcome.REFUSED else step.found)


def _likely_cause(change: Change, inventory: Inventory, written: dict[Knob, Step]) -> str:
    if isinstance(change.knob, IrqbalanceBans | IrqbalanceService):
        return "irqbalance was restarted, or the IRQs are new"
    hop = inventory.hops.get(change.hop) if change.hop else None
    if isinstance(hop, Irq):
        daemon = inventory.host.irqbalance
        if daemon and hop.number not in (daemon.banned or ()):
            return "irqbalance moved it"
        if hop.nic:
            return "the driver reset it at a link or channel change, or another program moved it"
    elif hop and hop.cpuset and not parse_cpus(change.after) <= hop.cpuset:
        return printable(f"{hop.cpuset_against(parse_cpus(change.after))} changed")
    is_new = (hop or isinstance(change.knob, ThreadScheduling)) and change.knob not in written
    return "it is new since the apply" if is_new else change.knob.drift_cause
