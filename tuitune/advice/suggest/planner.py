"""Proposes a layout for a goal, as docs/planner.md describes. Nothing here touches a machine."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tuitune.advice.finding import joined, listed
from tuitune.advice.load.peaks import at_recent_peak
from tuitune.advice.projection import project
from tuitune.advice.request import Request
from tuitune.advice.rules.table import observe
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
from tuitune.model.cpus import CpuSet
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.rates import Rates
from tuitune.model.text import printable
from tuitune.model.topology import Domain
from tuitune.sampling.history import History
from tuitune.settings.declaration import Topic
from tuitune.settings.table import declaration_of

if TYPE_CHECKING:
    from tuitune.latency.matrix import LatencyMatrix

_NOTHING = Layout()
_NOTHING_BETTER = "Nothing is better than the present placement, so nothing is proposed."


class Suggestion(NamedTuple):
    """Its texts are safe to print. Where its layout is empty, the first note says why."""

    layout: Layout
    title: str
    notes: tuple[str, ...] = ()  # compromises, what was left alone, and the load that it assumes
    predictions: tuple[str, ...] = ()  # hop latencies
    homes: frozenset[CpuSet] = frozenset()  # the domains that it gives cores in
    assumption: str = ""  # the last of the notes


class _Draft(NamedTuple):
    changes: Layout
    unchanged: Layout  # the pins that stay
    notes: list[str]
    homes: list[Domain]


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
    findings = observe(before)
    subjects = choose_subjects(before, request, findings)
    assumed, why_not = assumption(before, subjects), None
    general = (*caveats(before, subjects, request), assumed)
    for draft in _drafts(before, subjects, latency, shunned):
        after = replace(before, inventory=project(before.inventory, draft.changes))
        changes = joined([draft.changes, idle_settings(after, subjects, draft.changes)])
        if not changes:
            break
        if harm := objection(before, after, findings):
            why_not = why_not or f"The best placement that was found would {harm}, so nothing is proposed."
            continue
        layout = joined([draft.unchanged, changes])
        layout = joined([layout, irqbalance_settings(before, after, layout, uid)])
        pids = {pid for owner in subjects.owners for pid in owner.pids}
        return Suggestion(
            replace(layout, goal=request.goal),
            f"{request.goal} in {listed(domain.label for domain in draft.homes)}" if draft.homes else request.goal,
            tuple(map(printable, (*draft.notes, *general))),
            tuple(predict(Situation(inventory, rates), after, pids, latency)),
            frozenset(domain.cpus for domain in draft.homes),
            assumed,
        )
    verdict = _NOTHING_BETTER if subjects.owners or subjects.ports else "There is nothing to place."
    notes = (why_not, *general) if why_not else (verdict, *draft.notes, *general)
    homes = frozenset(domain.cpus for domain in draft.homes)
    return Suggestion(_NOTHING, request.goal, tuple(map(printable, notes)), (), homes, assumed)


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


def _drafts(
    before: Situation, subjects: Subjects, latency: "LatencyMatrix | None", shunned: Collection[CpuSet]
) -> Iterator[_Draft]:
    """The fullest plan first. Each of the others does without something that may not fit."""
    channels, coalescing = channel_settings(before, subjects.ports), coalescing_settings(before, subjects.ports)
    for settings in [joined([channels, coalescing]), *([channels] if coalescing else [])]:
        situation = replace(before, inventory=project(before.inventory, settings)) if settings else before
        for draft in _placements(situation, subjects, latency, shunned):
            yield draft._replace(changes=joined([settings, draft.changes]))


def _placements(
    situation: Situation, subjects: Subjects, latency: "LatencyMatrix | None", shunned: Collection[CpuSet]
) -> Iterator[_Draft]:
    """Threads first and then IRQs: with the threads' cores cleared where that fits, and without."""
    feeds = subjects.feeds(situation)
    jobs = make_jobs(situation, subjects.owners, feeds, linked=subjects.linked)
    ledger = Ledger(situation, jobs, feeds)
    costs = ThreadPlacer(ledger, CoreOrder(situation, latency, feeds), shunned).place(jobs, subjects)
    queues = QueuePlacer(ledger, feeds)
    deals = queues.place(subjects)
    irqs = [
        *(queue_pins(situation, feed, deal) for feed, deal in deals.items()),
        irq_pins(situation, queues.evict(), "Out of the way of a pinned thread"),
        irq_pins(situation, queues.follow_guests(), "The host takes this interrupt, so it goes near its guest"),
    ]
    staying = [job for job in jobs if not ledger.allocations[job].masks]
    unchanged = pins_as_they_are(situation, staying, [feed for feed in feeds if feed not in deals])
    notes = [note for job in jobs for note in compromises(ledger, job, costs[job])]
    for cleared in dict.fromkeys((cores_to_clear(ledger), frozenset[int]())):
        threads = (thread_pins(situation, job, ledger.allocations[job], cleared) for job in jobs)
        yield _Draft(joined([*irqs, *threads, clearing(cleared)]), unchanged, notes, ledger.homes)
