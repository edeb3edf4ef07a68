"""One operator's work on one machine."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, reduce
from threading import RLock
from typing import TYPE_CHECKING, Generic, TypeVar

from tuitune.advice.finding import Finding
from tuitune.discover.inventory import discover
from tuitune.discover.scope import OVERVIEW, Scope
from tuitune.engine.applied import Drift, layout_of
from tuitune.engine.consent import NO_CONSENT, Consent
from tuitune.engine.journal.entry import Entry
from tuitune.engine.report import Report
from tuitune.engine.resolve import make_plan, scope_for
from tuitune.engine.revert import roll_back_overdue
from tuitune.latency.matrix import LatencyMatrix
from tuitune.model.assignment import Assignment, assign, overlay
from tuitune.model.cpus import CpuSet
from tuitune.model.errors import InputError
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.rates import Rates
from tuitune.model.selectors import Selector
from tuitune.sampling.monitor import Monitor
from tuitune.session.applied_state import AppliedState
from tuitune.session.staging import Staging
from tuitune.session.tuner import Tuner
from tuitune.settings.change import Plan
from tuitune.system.base import System

if TYPE_CHECKING:
    from tuitune.advice.situation import Situation
    from tuitune.noise.earlier import Earlier
    from tuitune.noise.result import Noise
    from tuitune.session.advice import Advisor
    from tuitune.session.drops import Move

Result = TypeVar("Result")


class _Memo(Generic[Result]):
    """Remembers one result for as long as its arguments are the same objects."""

    def __init__(self, compute: Callable[[Layout, Inventory], Result]) -> None:
        self._compute = compute
        self._last: tuple[Layout, Inventory, Result] | None = None

    def __call__(self, layout: Layout, inventory: Inventory) -> Result:
        last = self._last
        if last is None or last[0] is not layout or last[1] is not inventory:
            last = self._last = (layout, inventory, self._compute(layout, inventory))
        return last[2]


class Session:
    """Creating one, `tick`, `watch`, `apply`, `revert`, `confirm` and `reapply` block, so they belong in a worker
    thread; they take turns by themselves. Everything else is instant. Values are replaced and never changed, so any
    thread may read them, and each stays the same object for as long as it holds.
    """

    inventory: Inventory
    rates: Rates

    def __init__(self, system: System, scope: Scope = OVERVIEW) -> None:
        """A narrower `scope` opens sooner, and `watch` adds the rest."""
        self.system = system
        self.tuner = Tuner(system)
        self._state = AppliedState(system)
        self.journal = self._state.journal
        self._monitor = Monitor(system, scope)
        self.history = self._monitor.history
        self._staging = Staging(Layout())
        self._turn = RLock()
        self._watched = scope
        self._has_overview = OVERVIEW.parts in scope.parts
        self._plan = _Memo(lambda layout, inventory: make_plan(layout, inventory, uid=system.uid))
        self._assignments = _Memo(_assign_or_nothing)
        self.tick()

    @cached_property
    def advice(self) -> "Advisor":
        """Imported on first use, since the rules would delay the first frame."""
        from tuitune.session.advice import Advisor

        return Advisor(self.system.uid)

    @cached_property
    def latency(self) -> LatencyMatrix | None:
        """Likewise, since the cache loads OpenSSL for its hash."""
        from tuitune.latency.cache import load_cached

        return load_cached(self.system, self.inventory.topology)

    @property
    def entries(self) -> list[Entry]:
        """The applies that can be reverted, oldest first."""
        return self._state.entries

    @property
    def applied(self) -> Layout:
        return self._state.applied

    @property
    def drift(self) -> list[Drift]:
        return self._state.drift

    @property
    def journal_problem(self) -> str | None:
        return self._state.problem

    @property
    def staged(self) -> Layout:
        return self._staging.layout

    @property
    def plan(self) -> Plan:
        """What applying the staged layout would do now."""
        return self._plan(self.staged, self.inventory)

    @property
    def assignments(self) -> dict[HopKey, Assignment]:
        """Where the staged layout puts each IRQ and thread that it names."""
        return self._assignments(self.staged, self.inventory)

    @property
    def layout(self) -> Layout:
        """What is applied with what is staged on top: what an export should hold."""
        return overlay(self.applied, self.staged, self.inventory)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Worst first, for the machine as the staged layout would leave it. None until the overview is watched."""
        if not self._has_overview:
            return ()
        return self.advice.findings(self.inventory, self.rates, self.staged, self.applied)

    @property
    def situation(self) -> "Situation | None":
        """The machine as the staged layout would leave it, with its load. None until the overview is watched."""
        self.findings  # noqa: B018  # which brings it up to date
        return self.advice.as_staged if self._has_overview else None

    @property
    def can_undo(self) -> bool:
        return self._staging.can_undo

    @property
    def can_redo(self) -> bool:
        return self._staging.can_redo

    @property
    def interrupted(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state == "interrupted"]

    @property
    def in_force(self) -> list[int]:
        return [entry.id for entry in self.entries if entry.is_in_force]

    @property
    def unconfirmed(self) -> int | None:
        return next((entry.id for entry in self.entries if entry.state == "unconfirmed"), None)

    @property
    def rolled_back(self) -> frozenset[int]:
        """The applies that were waiting to be confirmed, and have been taken off since."""
        return self._state.rolled_back

    @property
    def seconds_to_confirm(self) -> float | None:
        """How long until an unconfirmed apply rolls back."""
        deadlines = [entry.deadline for entry in self.entries if entry.deadline is not None]
        return max(0.0, deadlines[0] - self.system.now()) if deadlines else None

    def begin_move(self, selectors: Sequence[Selector]) -> "Move":
        """The planner is imported on first use, like the rules."""
        from tuitune.advice.situation import Situation
        from tuitune.session.drops import Move

        return Move(selectors, self.situation or Situation(self.inventory, self.rates), self.history)

    def watch_noise(
        self, cpus: CpuSet, *, probe: bool, should_stop: Callable[[], bool]
    ) -> "tuple[Noise, Earlier | None]":
        """Blocks for some seconds, in which the samples go on. A simulated machine takes one caller at a time."""
        from tuitune.noise.earlier import swap_for_earlier
        from tuitune.noise.measurement import SCOPE, measure_noise

        with nullcontext() if self.system.provenance == "live" else self._turn:
            noise = measure_noise(self.system, discover(self.system, SCOPE), cpus, probe=probe, should_stop=should_stop)
        return noise, None if should_stop() else swap_for_earlier(self.system, noise, self.in_force)

    def stage(self, layout: Layout) -> None:
        """Lays it over what is staged, as one edit. What it names is discovered at the next tick."""
        self._staging.edit(overlay(self.staged, layout, self.inventory))

    def restage(self, layout: Layout) -> None:
        """In place of all that is staged, as one edit."""
        self._staging.edit(layout)

    def unstage(self, *keys: Selector | SettingKey) -> None:
        pins = {selector: place for selector, place in self.staged.pins.items() if selector not in keys}
        settings = {key: value for key, value in self.staged.settings.items() if key not in keys}
        self._staging.edit(replace(self.staged, pins=pins, settings=settings))

    def undo(self) -> None:
        self._staging.undo()

    def redo(self) -> None:
        self._staging.redo()

    def tick(self) -> None:
        with self._turn:
            if self.seconds_to_confirm == 0 and not self.system.why_read_only:
                # The guard process does this too, but a simulated machine has none.
                roll_back_overdue(self.system, next(entry.id for entry in self.entries if entry.deadline))
                self._monitor.refresh()
            self._state.read()
            self._widen(self._scope())
            self.inventory, self.rates = self._monitor.tick()
            self._compare()
            self.findings  # noqa: B018  # worked out here, so that the interface finds them ready

    def watch(self, scope: Scope) -> None:
        """Discovers more from now on, such as the threads of a process that the operator has found."""
        with self._turn:
            self._widen(scope)
            self._refresh()
            self._has_overview = OVERVIEW.parts in self._watched.parts

    def apply(
        self, consent: Consent = NO_CONSENT, *, confirm_within: float | None = None, skip_absent: bool = False
    ) -> Report:
        """Raises TuituneError, and then the layout stays staged. For IrqbalanceError, offer STOP_IRQBALANCE."""
        with self._writing():
            staged = self.staged
            report = self.tuner.apply(staged, consent, skip_absent=skip_absent, confirm_within=confirm_within)
            if self.staged is staged:
                self._staging = Staging(Layout(links=staged.links))
        return report

    def revert(
        self,
        consent: Consent | None = None,
        *,
        back_to: int | None = None,
        everything: bool = False,
        force: bool = False,
    ) -> Report:
        """Reverting the last apply stages it again, so that apply and revert flip between after and before."""
        with self._turn:
            self._state.read()
            known = {entry.id: entry for entry in self.entries if entry.is_in_force}
            with self._writing():
                report = self.tuner.revert(consent, back_to=back_to, everything=everything, force=force)
            if back_to is None and not everything and not self.staged and report.entry_id in known:
                self.stage(layout_of(known[report.entry_id]))
            return report

    def confirm(self, entry_id: int | None = None) -> None:
        with self._writing():
            self.tuner.confirm(entry_id)

    def reapply(self, consent: Consent = NO_CONSENT, *, seen: Collection[int] | None = None) -> Report:
        """Mends the drift. `seen` is `in_force` as it was when the operator asked for this."""
        with self._writing():
            return self.tuner.reapply(self.applied, self.in_force if seen is None else seen, consent)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._turn:
            try:
                yield
            finally:
                self._refresh()

    def _scope(self) -> Scope:
        layouts = [self.staged, *self._state.layouts]
        links = frozenset(link for layout in layouts for link in layout.links)
        return reduce(Scope.union, map(scope_for, layouts), Scope(links=links))

    def _widen(self, scope: Scope) -> None:
        if self._watched.union(scope) != self._watched:
            self._watched = self._watched.union(scope)
            self._monitor.watch(scope)

    def _refresh(self) -> None:
        self._state.read()
        self._widen(self._scope())
        self.inventory, self.rates = self._monitor.refresh()
        self._compare()

    def _compare(self) -> None:
        if self._state.compare(self.inventory):
            self._monitor.follow(_assign_or_nothing(self.applied, self.inventory))


def _assign_or_nothing(layout: Layout, inventory: Inventory) -> dict[HopKey, Assignment]:
    try:
        return assign(layout.pins, inventory)
    except InputError:
        return {}  # the plan says why
