"""Proposes a layout for a goal, as docs/planner.md describes. Nothing here touches a machine."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from tuitune.advice.finding import joined, listed
from tuitune.advice.load.peaks import at_recent_peak
from tuitune.advice.projection import project
from tuitune.advice.request import Request
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.core_order import CoreOrder
from tuitune.advice.suggest.jobs import make_jobs
from tuitune.advice.suggest.ledger import Ledger
from tuitune.advice.suggest.notes import assumption, caveats, compromises
from tuitune.advice.suggest.pins import irq_pins, pins_as_they_are, queue_pins, thread_pins
from tuitune.advice.suggest.predictions import predict
from tuitune.advice.suggest.queues import QueuePlacer
from tuitune.advice.suggest.review import objection
from tuitune.advice.suggest.settings import (
    channel_settings,
    clearing,
    coalescing_settings,
    cores_to_clear,
    idle_settings,
    irqbalance_settings,
)
from tuitune.advice.suggest.subjects import Subjects, choose_subjects
from tuitune.advice.suggest.threads import ThreadPlacer
from tuitune.model.assignment import overlay
from tuitune.model.cpus import CpuSet
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.rates import BUSY_LOAD, Rates
from tuitune.model.text import printable
from tuitune.model.topology import Domain
from tuitune.sampling.history import History
from tuitune.settings.declaration import Topic
from tuitune.settings.table import declaration_of

if TYPE_CHECKING:
    from tuitune.latency.matrix import LatencyMatrix

_NOTHING = Layout()
_MOST_PASSES = 4
_NOTHING_TO_PLACE = "There is nothing to place: no VM was found, and no queue of a NIC in use."
_COALESCING_STAYS = "Coalescing is left as it is, since the cores have no time to spare for more interrupts."
_NOTHING_BETTER = "Nothing is better than the present placement, so nothing is proposed."


class Suggestion(NamedTuple):
    """Its texts are safe to print. Where its layout is empty, the first note says why."""

    layout: Layout
    title: str
    notes: tuple[str, ...] = ()  # compromises, what was left alone, and the load that it assumes
    predictions: tuple[str, ...] = ()  # hop latencies
    homes: frozenset[CpuSet] = frozenset()  # the domains that it gives cores in


class _Draft(NamedTuple):
    changes: Layout
    unchanged: Layout  # the pins that stay
    notes: dict[str, list[str]]  # by the name of a job, and under "" those about the whole plan
    moved: set[str]  # the jobs that do not stay
    homes: list[Domain]
    is_short_of_cores: bool = False

    def followed_by(self, later: "_Draft", inventory: Inventory) -> "_Draft":
        """A pin that the later one repeats keeps its first reason."""
        changes = overlay(self.changes, later.changes, inventory)
        reasons = dict(changes.reasons)
        reasons.update((key, self.changes.reasons[key]) for key, _ in self.changes.pins.items() & changes.pins.items())
        notes = self.notes | {name: later.notes[name] for name in later.moved}
        notes[""] = later.notes.get("", [])
        return self._replace(changes=replace(changes, reasons=reasons), notes=notes, homes=later.homes)


def suggest(
    inventory: Inventory,
    rates: Rates,
    request: Request,
    latency: "LatencyMatrix | None" = None,
    *,
    staged: Layout = _NOTHING,
    uid: int = 0,
    history: History | None = None,
    shunned: Collection[CpuSet] = (),
) -> Suggestion:
    """Plans on top of `staged`, with no home in the `shunned` domains. Raises InputError for an absent target."""
    rates = at_recent_peak(rates, history) if history else rates
    before = Situation(project(inventory, staged), rates, request.goal, inventory)
    subjects = choose_subjects(before, request)
    plan, after = _reviewed(before, before, subjects, latency, shunned)
    # One job's move can make room for another that was decided earlier, so the result is planned again.
    passes = 1
    while plan.changes and not shunned and passes < _MOST_PASSES:
        more, after = _reviewed(before, after, choose_subjects(after, request), latency)
        if not more.changes or (merged := plan.followed_by(more, before.inventory)).changes == plan.changes:
            break
        plan, passes = merged, passes + 1
    texts = [*chain(*plan.notes.values()), *caveats(before, subjects, request), assumption(before, subjects)]
    homes = frozenset(domain.cpus for domain in plan.homes)
    # Passes that undo each other have found nothing better.
    if not plan.changes or (passes > 1 and after.inventory == before.inventory):
        verdict = _NOTHING_BETTER if subjects.owners or subjects.ports else _NOTHING_TO_PLACE
        return Suggestion(_NOTHING, request.goal, tuple(map(printable, (verdict, *texts))), (), homes)
    layout = overlay(plan.unchanged, plan.changes, before.inventory)
    layout = joined([layout, irqbalance_settings(before, after, layout, uid)])
    pids = {pid for owner in subjects.owners for pid in owner.pids}
    return Suggestion(
        replace(layout, goal=request.goal),
        f"{request.goal} in {listed(domain.label for domain in plan.homes)}" if plan.homes else request.goal,
        tuple(map(printable, texts)),
        tuple(predict(Situation(inventory, rates), after, pids, latency)),
        homes,
    )


def candidates(
    inventory: Inventory, rates: Rates, request: Request, latency: "LatencyMatrix | None" = None, count: int = 3
) -> list[Suggestion]:
    """The best layout, its pins without its settings, and the best in other domains: all different, best first."""
    best = suggest(inventory, rates, request, latency)
    kept = {
        key: value
        for key, value in best.layout.settings.items()
        if key.section in ("host", "memory") or declaration_of(key).topic in (Topic.CHANNELS, Topic.CLEARING)
    }
    found = [best, best._replace(layout=replace(best.layout, settings=kept), title=f"{best.title}, pins only")]
    shunned = set(best.homes)
    for _ in range(count - 1 if shunned else 0):
        other = suggest(inventory, rates, request, latency, shunned=shunned)
        found += [other] if other.homes - shunned else []
        shunned |= other.homes
    layouts = [each.layout for each in found]
    return [each for index, each in enumerate(found) if each.layout and each.layout not in layouts[:index]][:count]


def _reviewed(
    first: Situation,
    now: Situation,
    subjects: Subjects,
    latency: "LatencyMatrix | None",
    shunned: Collection[CpuSet] = (),
) -> tuple[_Draft, Situation]:
    """The fullest draft that does no harm, `now` or beside how things were at `first`, and the host after it."""
    refusal: list[str] = []
    for draft in _drafts(now, subjects, latency, shunned):
        after = now.changed(draft.changes)
        changes = joined([draft.changes, awake := idle_settings(after, subjects, draft.changes)])
        harm = draft.changes and (objection(now, after) or (first is not now and objection(first, after)))
        if not harm:
            notes = draft.notes if changes else {"": refusal} | draft.notes
            return draft._replace(changes=changes, notes=notes), after.changed(awake)
        refusal = refusal or [f"The best other one that was found would {harm}."]
    return _Draft(_NOTHING, _NOTHING, {"": refusal}, set(), []), now


def _drafts(
    before: Situation, subjects: Subjects, latency: "LatencyMatrix | None", shunned: Collection[CpuSet]
) -> Iterator[_Draft]:
    """The fullest plan first. Each of the others does without something that may not fit."""
    channels, coalescing = channel_settings(before, subjects.ports), coalescing_settings(before, subjects.ports)
    for settings in [joined([channels, coalescing]), *([channels] if coalescing else [])]:
        situation = before.changed(settings)
        added = situation.softirq_load(situation.busy_irqs) - before.softirq_load(before.busy_irqs)
        notes = {"": [_COALESCING_STAYS]} if coalescing and settings is channels and before.goal == "latency" else {}
        each = (_placements(situation, subjects, latency, shunned, may_swap) for may_swap in (True, False))
        for draft in chain.from_iterable(each):
            if draft.is_short_of_cores and added >= BUSY_LOAD:
                break
            yield draft._replace(changes=joined([settings, draft.changes]), notes=draft.notes | notes)


def _placements(
    situation: Situation,
    subjects: Subjects,
    latency: "LatencyMatrix | None",
    shunned: Collection[CpuSet],
    may_swap: bool,
) -> Iterator[_Draft]:
    """Threads first and then IRQs: with the threads' cores cleared where that fits, and without."""
    feeds = subjects.feeds(situation)
    jobs = make_jobs(situation, subjects.owners, feeds, linked=subjects.linked)
    ledger = Ledger(situation, jobs, feeds)
    costs = ThreadPlacer(ledger, CoreOrder(situation, latency, feeds), shunned).place(jobs, subjects, may_swap)
    queues = QueuePlacer(ledger, feeds)
    deals = queues.place(subjects)
    irqs = [
        *(queue_pins(situation, feed, deal) for feed, deal in deals.items()),
        irq_pins(situation, queues.evict(), "Out of the way of a pinned thread"),
        irq_pins(situation, queues.follow_guests(), "The host takes this interrupt, so it goes near its guest"),
    ]
    staying = [job for job in jobs if not ledger.allocations[job].masks]
    unchanged = pins_as_they_are(situation, staying, [feed for feed in feeds if feed not in deals])
    notes = {job.name: list(compromises(ledger, job, costs[job])) for job in jobs}
    moved = {job.name for job in jobs if job not in staying}
    is_short = any(cost.floating or any(cost.harm) for cost in costs.values())
    is_short |= any(not ledger.unpinned(feed.cpus).issuperset(deal.cpus) for feed, deal in deals.items())
    for cleared in dict.fromkeys((cores_to_clear(ledger), frozenset[int]())):
        threads = (thread_pins(situation, job, ledger.allocations[job], cleared) for job in jobs)
        yield _Draft(joined([*irqs, *threads, clearing(cleared)]), unchanged, notes, moved, ledger.homes, is_short)
