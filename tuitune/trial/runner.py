"""Runs a trial. Each layout is in force for one run only, so however it ends, at most one apply is to be reverted."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from tuitune.discover.inventory import discover
from tuitune.discover.scope import Scope
from tuitune.engine.consent import NO_CONSENT, ROLLBACK_SECONDS, Consent
from tuitune.engine.executor import Resolver, apply_layout, check
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.realtime import describe_realtime
from tuitune.engine.report import Report
from tuitune.engine.revert import postpone, revert, roll_back_overdue
from tuitune.engine.trial_lock import TrialLock
from tuitune.latency.measurement import why_unmeasurable
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.layout import Layout, Placement
from tuitune.model.matching import match
from tuitune.model.selectors import Selector
from tuitune.settings.change import highest_realtime
from tuitune.settings.move_progress import MoveProgress, observing_moves
from tuitune.system.base import System
from tuitune.trial.budget import Budget
from tuitune.trial.candidates import MAX_LAYOUTS, Candidate
from tuitune.trial.cleanup import Cleanup, guarded_trial
from tuitune.trial.comparison import TRIVIAL
from tuitune.trial.judge import Judge
from tuitune.trial.metrics import Readings
from tuitune.trial.own_pins import OwnPins, names_to_watch, pins_of_command
from tuitune.trial.report import history_note
from tuitune.trial.results import PRESENT, Results, Round, conclude
from tuitune.trial.workload import StoppedError, WorkloadCommand
from tuitune.wording.progress import Progress

_LOCKED_OUT = f"its real-time threads kept tuitune from running for {ROLLBACK_SECONDS} s, so it was rolled back"


class Procedure(NamedTuple):
    judge: Judge = Judge()
    budget: Budget = Budget()
    warm_ups: int = 1
    trivial: float = TRIVIAL
    skip_absent: bool = False


class Arm(NamedTuple):
    """A candidate as it is run."""

    machine: Layout  # what goes through the journal
    own: Mapping[Selector, Placement]  # what names the command
    realtime: int = 0  # the highest such priority that it gives


class Trial:
    """Creating one checks every layout, and changes nothing."""

    def __init__(
        self, system: System, candidates: Sequence[Candidate], workload: WorkloadCommand, procedure: Procedure
    ) -> None:
        everything = [step for candidate in candidates for step in candidate.steps or (candidate,)]
        if len(everything) > MAX_LAYOUTS:
            raise InputError(f"this makes {len(everything)} layouts, and a trial takes at most {MAX_LAYOUTS}")
        if why := why_unmeasurable(system):
            raise TuituneError(f"a trial needs a real machine, and {why}")
        workload.check()
        system.require_writable()
        self.budget = procedure.budget
        self.notes: list[str] = []
        self.interrupted_ports: list[str] = []
        self._system, self._candidates, self._workload, self._procedure = system, candidates, workload, procedure
        self._judge = procedure.judge
        self._topology = discover(system, Scope()).topology
        self._arms: dict[Candidate | None, Arm] = {None: Arm(Layout(), {})}
        self._arms |= {candidate: self._checked(candidate) for candidate in everything}
        self._journal = Journal(system)
        self._applied_before: set[int] = set()
        self._latest_entry: dict[str, int] = {}
        self._watched = {name for arm in self._arms.values() for name in names_to_watch(arm.own, workload)}

    def runs_in(self, rounds: int) -> int:
        return self._procedure.warm_ups + rounds * len(self._arms)

    def progress(self, done: int = 0, seconds: float = 0.0, doing: str = "") -> Progress:
        """Towards the next look at the results, since nobody knows how many will follow."""
        look = self.budget.next_look(max(done - self._procedure.warm_ups, 0) // len(self._arms))
        total = self.runs_in(look)
        left = seconds / done * (total - done) if done else None
        if left and self.budget.is_out_of_time(look - 1, seconds + left):
            left = max(self.budget.seconds - seconds, 0)
        elif look < self.budget.rounds:
            doing = " · ".join(filter(None, ("more if unclear", doing)))
        return Progress(done, total, "runs", left, doing)

    @property
    def consent_needed(self) -> Consent:
        """As the machine was at the check. A run that would interrupt another port fails the trial."""
        realtime = max(arm.realtime for arm in self._arms.values())
        return Consent(frozenset(self.interrupted_ports), realtime=realtime)

    @property
    def realtime_warning(self) -> str | None:
        if not self.consent_needed.realtime:
            return None
        way_back = f"A run that keeps tuitune from running for {ROLLBACK_SECONDS} s is rolled back."
        return f"A layout gives real-time priorities. {describe_realtime(self._system)} {way_back}"

    def run(
        self, report: Callable[[Progress], None], should_stop: Callable[[], bool], consent: Consent = NO_CONSENT
    ) -> Results | None:
        """When it is stopped, the results are those of the whole rounds, if there are any."""
        with guarded_trial(self._system) as cleanup:
            self._applied_before = self._applied()
            # Each layout is reverted after its run, by `cleanup` if need be, so none needs a timer.
            results = self._run_rounds(report, should_stop, consent._replace(is_timed=False), cleanup)
        if not results:
            return None
        try:
            self._journal.note(history_note(results))
        except JournalError as error:
            self.notes.append(f"the result is not in the history: {error}")
        return results

    def _run_rounds(
        self, report: Callable[[Progress], None], should_stop: Callable[[], bool], consent: Consent, cleanup: Cleanup
    ) -> Results | None:
        rounds: list[Round] = []
        so_far = Results(str(self._workload), self._candidates, rounds, self._procedure.trivial)
        started, done = self._system.now(), count()

        def run(candidate: Candidate | None, name: str) -> Readings:
            report(self.progress(next(done), self._system.now() - started, name))
            return self._run_once(self._arms[candidate], name, should_stop, consent, cleanup)

        with suppress(StoppedError):
            for _ in range(self._procedure.warm_ups):
                run(None, "warm-up")
            while True:
                order = random.sample(list(self._arms), len(self._arms))
                rounds.append({each: run(each, each.name if each else PRESENT) for each in order})
                if results := conclude(so_far, self.budget, self._system.now() - started):
                    return results
        # A stop right after a look is no second look.
        risk = self.budget.risk(len(rounds), is_last=len(rounds) not in self.budget.looks)
        return replace(so_far, risk=risk, ending="stopped") if rounds else None

    def keep(self, candidate: Candidate, consent: Consent = NO_CONSENT) -> Report:
        arm = self._arms[candidate]
        report = self._apply(arm.machine, f"{candidate.name}, kept after a trial", consent)
        report.notes += [
            f"{selector} names the command, which has ended; it ran on CPU {placement}"
            for selector, placement in arm.own.items()
            if selector not in arm.machine.pins
        ]
        return report

    def _checked(self, candidate: Candidate) -> Arm:
        layout, own = candidate.layout, pins_of_command(candidate.layout, self._workload)
        resolver = Resolver(self._system, layout)
        with _naming(candidate.name):
            check(resolver.look(), skip_absent=True)
            not_started = {selector for selector in own if not match(selector, resolver.inventory)}
            machine = replace(layout, pins={key: place for key, place in layout.pins.items() if key not in not_started})
            # The command is not running yet, so a link to it matches nothing.
            links = tuple(link for link in layout.links if link.consumer.name not in self._workload.names)
            resolver = Resolver(self._system, replace(machine, links=links))
            check(plan := resolver.look(), skip_absent=self._procedure.skip_absent)
        idle = [] if plan.changes or own else ["it changes nothing on this machine"]
        self.notes += [f"{candidate.name}: {note}" for note in resolver.notes + idle]
        self.interrupted_ports += [port for port in plan.interrupted_ports if port not in self.interrupted_ports]
        return Arm(machine, own, highest_realtime(plan.changes))

    def _run_once(
        self, arm: Arm, name: str, should_stop: Callable[[], bool], consent: Consent, cleanup: Cleanup
    ) -> Readings:
        pins = OwnPins(self._system, self._topology, arm.own, self._workload, self._watched)

        def watch(pid: int) -> None:
            if should_stop():
                raise StoppedError
            pins.follow(pid)
            show_life()

        def stop_moving(move: MoveProgress) -> None:
            if move.can_cancel and should_stop():
                raise StoppedError

        if should_stop():
            raise StoppedError
        with _naming(name):
            with observing_moves(stop_moving), self._in_force(arm, name, consent, cleanup.lock) as show_life:
                run = self._workload.run(pins.starting_cpus, watch, cleanup, keep_output=self._judge.needs_output)
            if missed := [selector for selector in pins.unseen if selector not in arm.machine.pins]:
                raise TuituneError(f"{missed[0]} matched nothing on this machine while the command ran")
            readings = self._judge.read(run, self._workload)
        # The first run settles the metric, so a later one that lacks it is an error and not a wall time.
        self._judge = self._judge._replace(metric=next(iter(readings)))
        return readings

    def _apply(
        self, layout: Layout, note: str, consent: Consent, lock: TrialLock | None = None, seconds: float | None = None
    ) -> Report:
        return apply_layout(
            self._system,
            layout,
            consent=consent,
            skip_absent=self._procedure.skip_absent,
            note=note,
            trial=lock,
            confirm_within=seconds,
        )

    @contextmanager
    def _in_force(self, arm: Arm, name: str, consent: Consent, lock: TrialLock) -> Iterator[Callable[[], None]]:
        """Real-time priorities roll back unless what this yields keeps being called, by an ordinary thread."""
        seconds, note = ROLLBACK_SECONDS if arm.realtime else None, f"a trial run of {name}"
        postponed = self._system.now()  # before the apply, whose last write may already starve this thread
        entry_id = self._apply(arm.machine, note, consent, lock, seconds).entry_id if arm.machine else None

        def show_life() -> None:
            nonlocal entry_id, postponed
            if seconds and entry_id and self._system.now() > postponed + seconds / 4:
                if not postpone(self._system, entry_id, seconds):
                    roll_back_overdue(self._system, entry_id)
                    entry_id = None
                    raise TuituneError(_LOCKED_OUT)
                postponed = self._system.now()

        try:
            yield show_life
            show_life()
            others = self._applied() - {entry_id}
        finally:
            if entry_id is not None:
                self._revert(entry_id)
                self._keep_only(entry_id, name)
        if others != self._applied_before:
            raise TuituneError("something else was reverted meanwhile, which spoils the trial")

    def _applied(self) -> set[int]:
        return {entry.id for entry in self._journal.open_entries() if entry.state != "interrupted"}

    def _keep_only(self, entry_id: int, name: str) -> None:
        """One run shows what a layout changed. Hundreds would push the operator's own applies out of the history."""
        if name in self._latest_entry:
            self._journal.forget(self._latest_entry[name])
        self._latest_entry[name] = entry_id

    def _revert(self, entry_id: int) -> None:
        try:
            report = revert(
                self._system, back_to=entry_id, consent=Consent(any_port=True, applies=frozenset({entry_id}))
            )
        except InputError:
            raise TuituneError("someone reverted the layout while the command ran, which spoils the trial") from None
        if not report.ok:
            raise TuituneError("\n".join(["not everything could be put back; see `tuitune history`:", *report.lines]))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except TuituneError as error:
        error.args = (f"{name}: {error}",)
        raise
