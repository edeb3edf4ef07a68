"""What it means to drop something on CPUs of the operator's choice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuitune.advice.finding import joined
from tuitune.advice.load.cpus import OVERCOMMITTED
from tuitune.advice.projection import reach
from tuitune.advice.situation import Feed, Owner, Situation
from tuitune.advice.suggest.core_order import CoreOrder
from tuitune.advice.suggest.dedicated import FreeCores
from tuitune.advice.suggest.jobs import Job, thread_groups
from tuitune.advice.suggest.ledger import Ledger
from tuitune.advice.suggest.memory import MemoryOutcome, memory_of, memory_outcome
from tuitune.advice.suggest.pins import pin, thread_pins
from tuitune.advice.suggest.queues import QueuePlacer
from tuitune.advice.suggest.subjects import as_one
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop
from tuitune.model.layout import Layout
from tuitune.model.matching import match, match_slots
from tuitune.model.memory_moves import NodeRoom
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread
from tuitune.model.text import counted, printable
from tuitune.model.topology import Domain


def plan_drop(situation: Situation, dropped: Sequence[Selector], cpus: CpuSet) -> Layout:
    """On one core everything gets these CPUs. On more, a VM's threads and then the queues are dealt over them."""
    layout = joined(pin(selector, cpus, "") for selector in dropped)
    if len(situation.cores_in(cpus)) > 1:
        layout = _with_threads_dealt(situation, dropped, cpus, layout)
        layout = _with_irqs_dealt(situation, dropped, cpus, layout)
    return Layout(layout.pins)


def misfit(situation: Situation, dropped: Sequence[Selector], cpus: CpuSet) -> str | None:
    """The worst that is wrong with this target, in a few words that are safe to print."""
    return next(map(printable, _misfits(situation, dropped, cpus)), None)


def default_target(situation: Situation, dropped: Sequence[Selector]) -> Domain | None:
    """For a whole VM, its vCPUs or a NIC: the box that it fits, near its memory and its device, with the most room."""
    if not any(
        selector.kind in ("vm", "nic") and len(match_slots(selector, situation.inventory)) > 1 for selector in dropped
    ):
        return None
    hops = _hops(situation, dropped)
    tids = {hop.tid for hop in hops if isinstance(hop, Thread)}
    held = {core for tid, cores in situation.claims.items() if tid not in tids for core in cores}
    wanted = sum(hop.vcpu is not None for hop in hops if isinstance(hop, Thread)) or 1
    running = [situation.cpu_of(hop) for hop in situation.busy_among(hop.key for hop in hops)]

    def rank(domain: Domain) -> tuple[int, ...]:
        free = sum(core not in held for core in situation.cores_in(domain.cpus & situation.topology.open_cpus))
        return (
            domain.cpus <= situation.topology.slow,
            any(_lack_of_cpus(situation, dropped, domain.cpus)),
            any(outcome != MemoryOutcome() for _, outcome in _memory_outcomes(situation, dropped, domain.cpus)),
            any(feed.node not in (None, *domain.nodes) for feed in _feeds(situation, dropped)),
            -min(free, wanted),
            -(domain.l3_bytes or 0) if tids else 0,
            -sum(cpu in domain.cpus for cpu in running[:1]),
            -free,
        )

    return min(situation.topology.domains, key=rank)


def _with_threads_dealt(situation: Situation, dropped: Sequence[Selector], cpus: CpuSet, layout: Layout) -> Layout:
    """Each VM's in turn, so that the next finds its cores taken. What gets no core keeps the whole mask."""
    parts = (selector for selector in dropped if selector.kind == "vm" and selector.part != "emulator")
    threads = [hop for hop in _hops(situation, list(parts)) if isinstance(hop, Thread)]
    jobs = []
    for owner in {situation.owner_of(each).pid: situation.owner_of(each) for each in threads}.values():
        part = owner._replace(threads=tuple(thread for thread in owner.threads if thread in threads))
        # The operator has chosen these CPUs, isolated or slow as they may be.
        usable = cpus.intersection(*(reach(thread, situation.inventory) for thread in part.threads))
        jobs.append(Job([part], [replace(group, usable=usable) for group in thread_groups(situation, part)]))
    ledger = Ledger(situation, jobs, None)
    for job in jobs:
        ledger.lift(job)
    for job in jobs:
        free = FreeCores(ledger, job, CoreOrder(situation))
        if allocation := next((each for each in free.allocations(cpus) if each.dedicated), None):
            masks = {group: allocation.masks[group] for group in allocation.dedicated}
            ledger.put(job, allocation := replace(allocation, masks=masks))
            layout = joined([layout, thread_pins(situation, job, allocation)])
    return _without_idle_entries(situation, layout)


def _without_idle_entries(situation: Situation, layout: Layout) -> Layout:
    """An entry goes if narrower ones take all that it matches, since two that match the same would be refused."""
    keys = {selector: {hop.key for hop in match(selector, situation.inventory)} for selector in layout.pins}
    for selector in list(keys):
        narrower = [each for other, each in keys.items() if other != selector and each <= keys[selector]]
        if narrower and keys[selector] == set().union(*narrower):
            del keys[selector]
    return Layout({selector: layout.pins[selector] for selector in keys})


def _with_irqs_dealt(situation: Situation, dropped: Sequence[Selector], cpus: CpuSet, layout: Layout) -> Layout:
    """One CPU of each core that no thread is pinned to, the least loaded first."""
    irqs = [selector for selector in dropped if selector.moves_irqs]
    slots = {selector: match_slots(selector, situation.inventory) for selector in irqs}
    if sum(map(len, slots.values())) < 2:
        return layout
    threads = Layout({selector: each for selector, each in layout.pins.items() if selector not in irqs})
    after = situation.changed(threads)
    ledger = Ledger(after, [], None)
    free = ledger.unpinned(cpus) or cpus
    placer = QueuePlacer(
        ledger, [feed for feed in after.feeds if feed.name in {each.name for each in _feeds(situation, irqs)}]
    )
    firsts = frozenset(min(free.intersection(core)) for core in after.cores_in(free))
    for selector, each in slots.items():
        weights = [placer.weight(hop for hop in slot if isinstance(hop, Irq)) for slot in each]
        if weights:
            deal = placer.deal(weights, firsts)._replace(exceptions={})
            placer.add(weights, [deal.cpu_of(place) for place in range(len(weights))])
            layout = joined([layout, pin(selector, deal.cpus, "", spread=True)])
    return layout


def _misfits(situation: Situation, dropped: Sequence[Selector], cpus: CpuSet) -> Iterator[str]:
    yield from _lack_of_cpus(situation, dropped, cpus)
    for owner, outcome in _memory_outcomes(situation, dropped, cpus):
        if outcome.remote and (memory := memory_of(situation, owner)):
            yield f"the memory of {owner.name} stays on node {memory.main_node}"
    for feed in _feeds(situation, dropped):
        if feed.node is not None and situation.nodes[feed.node].isdisjoint(cpus):
            yield f"{feed.name} is on node {feed.node}"


def _lack_of_cpus(situation: Situation, dropped: Sequence[Selector], cpus: CpuSet) -> Iterator[str]:
    load, hops = situation.predicted, _hops(situation, dropped)
    threads = [hop for hop in hops if isinstance(hop, Thread)]
    # A whole unit or container takes its cpuset along.
    bound = _hops(situation, [selector for selector in dropped if not selector.is_whole_cgroup])
    confined = (hop for hop in bound if isinstance(hop, Thread))
    if held := next((each for each in confined if reach(each, situation.inventory).isdisjoint(cpus)), None):
        yield f"a cpuset holds {situation.label(held)} to CPU {format_cpus(reach(held, situation.inventory))}"
    keys = {hop.key for hop in hops}
    staying = [hop for key, hop in load.working.items() if key not in keys and load.shared_over(hop) <= cpus]
    demand = sum(map(load.demand, [*hops, *staying])) + sum(load.workload.unowned_softirq.get(cpu, 0) for cpu in cpus)
    if demand > OVERCOMMITTED * len(cpus):
        yield f"{demand:.0%} of work on {counted(len(cpus), 'CPU')}"
    if (vcpus := sum(thread.vcpu is not None for thread in threads)) > len(cpus):
        yield f"{vcpus} vCPUs on {counted(len(cpus), 'CPU')}"
    for feed in _feeds(situation, [selector for selector in dropped if selector.part is None]):
        if (needed := situation.irq_cores_needed(feed)) > len(situation.cores_in(cpus)):
            yield f"{feed.name} needs {needed} cores for its link and load"


def _memory_outcomes(
    situation: Situation, dropped: Sequence[Selector], cpus: CpuSet
) -> Iterator[tuple[Owner, MemoryOutcome]]:
    """For each owner of what is dropped. Its other threads stay where they run."""
    moving = {hop.tid: hop for hop in _hops(situation, dropped) if isinstance(hop, Thread)}
    owners: dict[Selector, Owner] = {}
    for selector in dropped if len(situation.nodes) > 1 else ():
        threads = [hop for hop in match(selector, situation.inventory) if isinstance(hop, Thread)]
        found = list({situation.owner_of(each).pid: situation.owner_of(each) for each in threads}.values())
        if found and selector.part is None and not any(owner.vm for owner in found):
            found = [as_one(found)._replace(selector=selector)]
        owners |= {owner.selector: owner for owner in found}
    room = NodeRoom(situation.inventory)
    for owner in owners.values():
        masks = {each.tid: cpus if each.tid in moving else situation.cpus_of(each) for each in owner.threads}
        outcome = memory_outcome(situation, owner, masks, room)
        if outcome.move_to is not None and owner.memory:
            room.take([owner.memory], frozenset({outcome.move_to}))
        yield owner, outcome


def _hops(situation: Situation, dropped: Sequence[Selector]) -> list[Hop]:
    return list({hop.key: hop for selector in dropped for hop in match(selector, situation.inventory)}.values())


def _feeds(situation: Situation, dropped: Sequence[Selector]) -> list[Feed]:
    ports = {port for selector in dropped for port in selector.traits.ports(selector.name, situation.inventory)}
    return [feed for feed in situation.feeds if ports.intersection(feed.ports)]
