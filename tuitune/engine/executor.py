"""Applies a layout, all or nothing."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tuitune.discover.inventory import Discoverer
from tuitune.discover.tasks.threads import has_unknown_threads
from tuitune.engine.consent import NO_CONSENT, ROLLBACK_SECONDS, Consent
from tuitune.engine.irreversible import irreversible_changes
from tuitune.engine.journal.entry import Step
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import Report, ReportRow
from tuitune.engine.resolve import make_plan, scope_for, scope_with_memory
from tuitune.engine.transaction import Transaction, refuse_while_unconfirmed
from tuitune.engine.trial_lock import TrialLock, refuse_during_trial
from tuitune.layouts.layout_file import dump_layout
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.selectors import Selector
from tuitune.settings.change import Change, Phase, Plan, highest_realtime
from tuitune.settings.knobs.base import Outcome
from tuitune.settings.knobs.irqbalance import STOP_ADVICE, IrqbalanceBans
from tuitune.settings.knobs.thread_affinity import ThreadAffinity
from tuitune.settings.knobs.thread_scheduling import ThreadScheduling
from tuitune.system.base import System

_PROBLEMS_SHOWN = 10
_NEW_THREAD_ROUNDS = 3


class IrqbalanceError(TuituneError):
    """The pins would not hold, and stopping irqbalance would mend that."""


def check(plan: Plan, *, skip_absent: bool) -> None:
    """Raises what stands in the way of a plan."""
    reasons = plan.problems if skip_absent else plan.problems + plan.absent
    if not reasons:
        return
    more = [f"and {len(reasons) - _PROBLEMS_SHOWN} more"] if len(reasons) > _PROBLEMS_SHOWN else []
    message = "\n".join(reasons[:_PROBLEMS_SHOWN] + more)
    if plan.is_misspelt:
        raise InputError(message)
    raise (IrqbalanceError if plan.needs_irqbalance_stopped and len(reasons) == 1 else TuituneError)(message)


def apply_layout(
    system: System,
    layout: Layout,
    *,
    consent: Consent = NO_CONSENT,
    skip_absent: bool = False,
    confirm_within: float | None = None,
    always_record: bool = False,
    note: str = "",
    trial: TrialLock | None = None,
) -> Report:
    """Raises InterruptionError where `consent` falls short.

    `always_record` makes an entry even when nothing differs, so that there is one to amend or revert.
    """
    system.require_writable()
    journal, resolver = Journal(system), Resolver(system, layout)
    with journal.locked():
        if trial is None:
            refuse_during_trial(system)
        refuse_while_unconfirmed(journal)
        check(resolver.look(), skip_absent=skip_absent)
        if not resolver.plan.changes and not always_record:
            return Report("Applied", notes=resolver.notes)
        consent.require_for_changes(resolver.plan.changes, resolver.plan.notes)
        if confirm_within is None and consent.is_timed and any(each.can_lock_out for each in resolver.plan.changes):
            confirm_within = ROLLBACK_SECONDS
        realtime = highest_realtime(resolver.plan.changes)
        with Transaction(system, journal, dump_layout(layout), note, confirm_within, realtime) as transaction:
            _write_all(transaction, resolver, consent, skip_absent)
            _catch_new_threads(transaction, resolver, consent)
    entry = transaction.entry
    return Report("Applied", entry.id, [ReportRow.of_step(step) for step in entry.writes], resolver.notes)


class Resolver:
    """A layout's plan, made again whenever a change reshapes the machine."""

    inventory: Inventory
    plan: Plan

    def __init__(self, system: System, layout: Layout) -> None:
        self._system = system
        self._layout = layout
        self._discoverer = Discoverer(system)
        self._scope = scope_with_memory(layout, system.files)
        self._notes: dict[str, None] = {}
        self._ports_with_new_vfs: set[str | None] = set()

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *self.plan.unmatched_links]

    def look(self, *, for_anyone: bool = False) -> Plan:
        """`for_anyone` is for a preview, which needs no privileges."""
        self.inventory = self._discoverer.discover(self._scope)
        self._scope = scope_for(self._layout)  # what the pins leave behind is said once
        self.plan = make_plan(self._layout, self.inventory, uid=self._system.uid)
        self.plan.problems += irreversible_changes(self._system, self.plan)
        if for_anyone and self.plan.needs_root:
            self.plan.problems.remove(self.plan.needs_root)
            self.plan.notes.append(self.plan.needs_root)
        self._notes |= dict.fromkeys(self.plan.notes + [f"skipped: {absent}" for absent in self.plan.absent])
        return self.plan

    def without(self, changes: list[Change]) -> "Resolver":
        """A resolver of the layout without the settings that these changes come from."""
        sources = {change.source for change in changes}
        settings = {key: value for key, value in self._layout.settings.items() if key not in sources}
        assert len(settings) < len(self._layout.settings)
        return Resolver(self._system, replace(self._layout, settings=settings))

    def allows(self, consent: Consent, change: Change) -> bool:
        return self._with_new_vfs(consent).allows(change)

    def require(self, consent: Consent, changes: list[Change]) -> None:
        self._with_new_vfs(consent).require_for_changes(changes, self.plan.notes)

    def _with_new_vfs(self, consent: Consent) -> Consent:
        """A VF that was made a moment ago carries nothing yet, and had no name when the operator was asked."""
        ports = [
            nic for nic in self.inventory.nics if nic.name in self._ports_with_new_vfs and consent.covers(nic.name)
        ]
        return consent.with_ports(vf.nic for port in ports if port.sriov for vf in port.sriov.functions if vf.nic)

    def has_missed_threads(self) -> bool:
        """Whether a process whose threads the plan sets has started a thread since the last look."""
        knobs = (change.knob for change in self.plan.changes)
        pids = {knob.pid for knob in knobs if isinstance(knob, ThreadAffinity | ThreadScheduling)}
        return has_unknown_threads(self._system.files, pids, self.inventory.hops)

    def batches(self, check_plan: Callable[[Plan], None]) -> Iterator[list[Change]]:
        """Pins come in one batch, and so do priorities, and memory, which processes may share.

        Settings come singly, since one may alter the original of the next.
        """
        for phase in Phase:
            changes = [change for change in self.plan.changes if change.phase == phase]
            yield from [changes] if phase >= Phase.PINS else ([change] for change in changes)
            if phase == Phase.FUNCTIONS:
                self._ports_with_new_vfs = {change.interrupts for change in changes}
            if phase != Phase.PINS and any(change.reshapes or change.interrupts for change in changes):
                check_plan(self.look())
        self._ports_with_new_vfs = set()


def _write_all(transaction: Transaction, resolver: Resolver, consent: Consent, skip_absent: bool) -> None:
    for batch in resolver.batches(lambda plan: check(plan, skip_absent=skip_absent)):
        _clear_to_write(transaction, resolver, consent, batch)
        sources = {change.knob: change.source for change in batch}
        members = resolver.plan.movable_members.copy()
        for step in transaction.writer.write_together(batch, resolver.inventory):
            source = sources[step.knob]
            if step.outcome == Outcome.SKIPPED and isinstance(source, Selector):
                members[source] -= 1
                if not members[source]:
                    raise _refusal(step)
            if step.outcome == Outcome.REFUSED:
                raise _refusal(step)
    if resolver.plan.deferred:
        raise TuituneError(f"the earlier changes did not bring about what this needs: {resolver.plan.deferred[0]}")


def _clear_to_write(transaction: Transaction, resolver: Resolver, consent: Consent, batch: list[Change]) -> None:
    """A plan made after an earlier phase may risk what the first did not."""
    resolver.require(consent, batch)
    if (consent.is_timed or transaction.seconds) and any(change.can_lock_out for change in batch):
        transaction.set_timer(ROLLBACK_SECONDS, highest_realtime(batch))


def _catch_new_threads(transaction: Transaction, resolver: Resolver, consent: Consent) -> None:
    """A thread that starts between the look and its creator's change has the old mask and priority."""
    for _ in range(_NEW_THREAD_ROUNDS):
        if not resolver.has_missed_threads():
            return
        written = {step.knob for step in transaction.entry.writes}
        changes = [each for each in resolver.look().changes if type(each.knob) in (ThreadAffinity, ThreadScheduling)]
        missed = [change for change in changes if change.knob not in written]
        _clear_to_write(transaction, resolver, consent, missed)
        for step in transaction.writer.write_together(missed, resolver.inventory):
            if step.outcome == Outcome.REFUSED:
                raise _refusal(step)


def _refusal(step: Step) -> TuituneError:
    if isinstance(step.knob, IrqbalanceBans):
        return IrqbalanceError(f"irqbalance did not take a list of {len(step.wanted)} bans; {STOP_ADVICE}")
    return TuituneError(f"{step.label} cannot be set to {ReportRow.of_step(step).after}: {step.detail}")
