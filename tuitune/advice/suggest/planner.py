"""Proposes a layout for a goal. Nothing here touches a machine."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tuitune.advice.finding import joined, listed
from tuitune.advice.projection import project
from tuitune.advice.request import Request
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.floor import Floor
from tuitune.advice.suggest.irq_cores import irq_cores
from tuitune.advice.suggest.jobs import can_move, make_jobs, planned_feeds
from tuitune.advice.suggest.pins import Draft, draft_pins
from tuitune.advice.suggest.predictions import predict
from tuitune.advice.suggest.seating import seat_job
from tuitune.advice.suggest.settings import idle_settings, irqbalance_settings, port_settings
from tuitune.advice.suggest.subjects import Subjects, choose_subjects
from tuitune.model.assignment import assign, overlay
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.rates import Rates
from tuitune.model.selectors import Selector
from tuitune.model.text import printable

if TYPE_CHECKING:
    from tuitune.latency.matrix import LatencyMatrix

_MOST_ROUNDS = 16
_NOTHING = Layout()


class Suggestion(NamedTuple):
    """Its texts are safe to print."""

    layout: Layout
    title: str
    notes: tuple[str, ...] = ()  # compromises, and what was left alone
    predictions: tuple[str, ...] = ()  # hop latencies
    homes: frozenset[CpuSet] = frozenset()


def suggest(
    inventory: Inventory,
    rates: Rates,
    request: Request,
    latency: "LatencyMatrix | None" = None,
    *,
    staged: Layout = _NOTHING,
    uid: int = 0,
    shunned: Collection[CpuSet] = (),
) -> Suggestion:
    """Plans on top of `staged`, away from the `shunned` domains if it can. Raises InputError for an absent target."""
    start = Situation(project(inventory, staged), rates, request.goal, inventory)
    subjects = choose_subjects(start, request)
    settings = port_settings(start, subjects.ports)
    rounds = _settle(replace(start, inventory=project(start.inventory, settings)), request, latency, shunned)
    draft, pins, situation = rounds[-1]
    # The first round to make a choice says why; to later ones it was there already.
    reasons: dict[Selector | SettingKey, str] = {
        selector: each.draft.reasons[selector]
        for each in reversed(rounds)
        for selector, placement in each.draft.pins.items()
        if pins.pins.get(selector) == placement
    }
    placed = list(assign(pins.pins, inventory).values())
    extras = (settings, idle_settings(start, pins, placed), irqbalance_settings(start, placed, uid))
    pids = {pid for tenant in subjects.tenants if tenant.whole for pid in tenant.pids}
    domains = [domain.label for domain in inventory.topology.domains if domain.cpus in draft.homes]
    return Suggestion(
        replace(joined([Layout(pins.pins, reasons=reasons), *extras]), goal=request.goal),
        f"{request.goal} in {listed(domains)}" if domains else request.goal,
        tuple(map(printable, (*dict.fromkeys(draft.notes), *_caveats(start, subjects, request)))),
        tuple(predict(Situation(inventory, rates), situation, pids, latency)),
        frozenset(draft.homes),
    )


def candidates(
    inventory: Inventory, rates: Rates, request: Request, latency: "LatencyMatrix | None" = None, count: int = 3
) -> list[Suggestion]:
    """The best layout, its pins without its settings, and the best in other domains: all different, best first."""
    best = suggest(inventory, rates, request, latency)
    kept = {
        key: value for key, value in best.layout.settings.items() if key.section == "host" or key.name == "combined"
    }
    found = [best, best._replace(layout=replace(best.layout, settings=kept), title=f"{best.title}, pins only")]
    shunned = set(best.homes)
    for _ in range(count - 1):
        found.append(other := suggest(inventory, rates, request, latency, shunned=shunned))
        shunned |= other.homes
    layouts = [each.layout for each in found]
    return [each for index, each in enumerate(found) if each.layout and each.layout not in layouts[:index]][:count]


class _Round(NamedTuple):
    draft: Draft
    pins: Layout  # of all rounds so far
    situation: Situation  # as they leave it

    @property
    def masks(self) -> list[CpuSet | None]:
        return [hop.allowed for hop in self.situation.inventory.hops.values()]


def _settle(
    start: Situation, request: Request, latency: "LatencyMatrix | None", shunned: Collection[CpuSet]
) -> list[_Round]:
    """What one job vacates may suit another, so the plan is made again on its own result until it stands.

    On a host with too few cores it can go round in a circle, and is then always stopped at the same point.
    """
    rounds: list[_Round] = []
    states: list[list[CpuSet | None]] = []
    pins, situation = _NOTHING, start
    for _ in range(_MOST_ROUNDS):
        draft = _draft(situation, choose_subjects(situation, request), latency, shunned)
        pins = overlay(pins, Layout(draft.pins), start.inventory) if pins else Layout(draft.pins)
        situation = replace(start, inventory=project(start.inventory, pins))
        rounds.append(_Round(draft, pins, situation))
        if (masks := rounds[-1].masks) in states:
            circle = range(states.index(masks), len(states))
            last = circle[0] if len(circle) == 1 else min(circle, key=lambda index: _spelled(states[index]))
            return rounds[: last + 1]
        states.append(masks)
    return rounds


def _spelled(masks: list[CpuSet | None]) -> list[str]:
    return [format_cpus(mask or ()) for mask in masks]


def _draft(
    situation: Situation, subjects: Subjects, latency: "LatencyMatrix | None", shunned: Collection[CpuSet]
) -> Draft:
    feeds = planned_feeds(situation, subjects)
    jobs = make_jobs(situation, subjects, feeds)
    floor = Floor(situation, jobs, feeds, latency)
    seatings = [seat_job(floor, job, shunned) for job in jobs]
    return draft_pins(floor, seatings, irq_cores(floor, seatings))


def _caveats(situation: Situation, subjects: Subjects, request: Request) -> list[str]:
    notes = [
        f"The kernel manages the IRQs of {feed.name}, so they stay where they are."
        for feed in planned_feeds(situation, subjects)
        if not can_move(situation, feed)
    ]
    owners = [situation.owners[tenant.pids[0]] for tenant in subjects.tenants]
    if vague := [owner.name for owner in owners if any(thread.role == "unknown" for thread in owner.threads)]:
        notes.append(f"Some threads of {listed(vague)} have no name and QMP did not tell, so they are left alone.")
    crowded = [feed.name for feed in planned_feeds(situation, subjects) if situation.is_crowded(feed)]
    if crowded and request.goal != "spread":
        notes.append(f"More is busy behind {listed(crowded)} than one domain holds, so the queues favour no consumer.")
    if pollers := [owner.name for owner in owners if any(thread.is_pmd for thread in owner.threads)]:
        notes.append(f"The PMD threads of {listed(pollers)} stay where other_config:pmd-cpu-mask puts them.")
    if request.nic and (added := sorted(subjects.ports.difference(situation.inventory.ports_of(request.nic)))):
        notes.append(f"{request.nic} is bonded with {listed(added)}, so they are planned together.")
    if request.targets and not subjects.ports:
        notes.append(f"No NIC was found that feeds {listed(owner.name for owner in owners)}, so no queues are placed.")
    if not situation.rates.seconds:
        notes.append("This source has no rates, so the plan rests on topology alone.")
    elif subjects.all_idle:
        notes.append("No VM or NIC is busy, so this plans for them all; under its usual load the plan may differ.")
    elif not request.targets:
        notes.append("What is idle and not wrongly pinned is left alone.")
    return notes
