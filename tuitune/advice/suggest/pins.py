"""From seats to a layout's pins, each with its reason."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from tuitune.advice.finding import listed
from tuitune.advice.situation import NAPI_PREFIX, SOFTIRQ_PER_CORE, Core, Feed, Situation
from tuitune.advice.suggest.floor import Floor
from tuitune.advice.suggest.seating import Seating
from tuitune.advice.suggest.seats import Party, Seat, open_cpus
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.layout import Placement, SettingKey
from tuitune.model.matching import match
from tuitune.model.naming import selector_for
from tuitune.model.selectors import Selector
from tuitune.model.text import counted

_ALONE = "a core of its own"


@dataclass
class Draft:
    pins: dict[Selector, Placement] = field(default_factory=dict)
    reasons: dict[Selector | SettingKey, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    homes: set[CpuSet] = field(default_factory=set)

    def pin(self, selector: Selector, cpus: Iterable[int], reason: str, *, spread: bool = False) -> None:
        order = tuple(cpus if spread else sorted(cpus))
        self.pins[selector], self.reasons[selector] = Placement(order, spread and len(order) > 1), reason


def draft_pins(floor: Floor, seatings: list[Seating], irq_cores: dict[Feed, list[Core]]) -> Draft:
    draft = Draft(homes={seating.home.cpus for seating in seatings if seating.home})
    seated = {seat.feed for seating in seatings for seat in seating.cores}
    for seating in seatings:
        for feed in dict.fromkeys(seat.feed for seat in seating.job.seats if seat.feed):
            if feed in irq_cores:
                _pin_queues(floor.situation, draft, feed, irq_cores[feed], seating, feed in seated)
            else:
                draft.notes.append(f"No core is free for the queues of {feed.name}, so they stay as they are.")
        _pin_threads(floor, draft, seating)
        _note_compromises(floor.situation, draft, seating)
    return draft


def _domains(situation: Situation, cpus: Iterable[int]) -> str:
    return listed(situation.topology.domain_of[cpu].label for cpu in sorted(cpus))


def _where(situation: Situation, cpus: Iterable[int]) -> str:
    """Empty on a machine with one domain."""
    return f" in {_domains(situation, cpus)}" if len(situation.topology.domains) > 1 else ""


def _pin_queues(
    situation: Situation, draft: Draft, feed: Feed, cores: list[Core], seating: Seating, is_seated: bool
) -> None:
    opened, by_domain = open_cpus(situation), dict[CpuSet, list[int]]()
    in_use = {min(irq.allowed) for irq in feed.irqs if irq.allowed and len(irq.allowed) == 1}
    for core in sorted(cores):
        cpu = min((cpu for cpu in core if cpu in opened), key=lambda cpu: cpu not in in_use)
        by_domain.setdefault(situation.topology.domain_of[cpu].cpus, []).append(cpu)
    # Neighbouring queues go to different domains.
    cpus = [cpu for cpu in chain.from_iterable(zip_longest(*by_domain.values())) if cpu is not None]
    sharing = f"No core is left for it alone, so it shares the other NICs'{_where(situation, cpus)}"
    reason = _why_queues(situation, feed, cpus) if is_seated else sharing
    is_one_name = situation.inventory.ports_of(feed.name) == tuple(feed.ports)
    turn = 0
    for name in [feed.name] if is_one_name else feed.ports:
        draft.pin(Selector("nic", name), cpus[turn:] + cpus[:turn], reason, spread=True)
        turn = (turn + len(situation.inventory.queues.get(name, ()))) % len(cpus)
    _pin_vfio(situation, draft, seating, cpus)
    prefixes = tuple(f"{NAPI_PREFIX}{port}-" for port in feed.ports)
    for owner in situation.owners.values():
        if owner.name.startswith(prefixes) and situation.inventory.process_by_pid[owner.pid].kernel:
            selector = selector_for(owner.threads[0], situation.inventory)
            draft.pin(selector, cpus, "Threaded NAPI does the work of these IRQs, so it goes with them")


def _why_queues(situation: Situation, feed: Feed, cpus: list[int]) -> str:
    topology, count = situation.topology, counted(len(cpus), "core")
    is_near = feed.node is not None and all(topology.by_id[cpu].node == feed.node for cpu in cpus)
    where = _where(situation, cpus) + (", on the NIC's node" if is_near else "")
    if situation.goal == "latency":
        return f"Every queue on {count}{where}, {_why_so_many(situation, feed, len(cpus))}"
    if len(cpus) == 1:
        return f"Every queue on 1 free core{where}"
    if situation.goal == "spread":
        return f"The queues across {count}{where}"
    return f"Every queue on the {count} left free{where}, since the next connection may hash to any"


def _why_so_many(situation: Situation, feed: Feed, cores: int) -> str:
    if not situation.rates.seconds:
        return "with its load unknown"
    load = situation.softirq_load(feed.irqs)
    sharing = ", and others share this NIC" if len(feed.consumers) > 1 and cores > 1 else ""
    joint = "though" if load > cores * SOFTIRQ_PER_CORE else "since"
    return f"{joint} its softirqs take {load:.0%} of a CPU{sharing}"


def _pin_vfio(situation: Situation, draft: Draft, seating: Seating, cpus: list[int]) -> None:
    """Those that are posted straight to a vCPU never fire on the host, and need no place."""
    names = {party.selector.name for seat in seating.cores for party in seat.parties if party.selector.kind == "vm"}
    for selector in (Selector("vm", name, "vfio") for name in sorted(names)):
        if any(map(situation.is_busy, match(selector, situation.inventory))):
            draft.pin(selector, cpus, "The host takes these interrupts, so they go with the queues", spread=True)


def _pin_threads(floor: Floor, draft: Draft, seating: Seating) -> None:
    situation = floor.situation
    given: dict[Party, list[Seat]] = {}
    for seat in seating.cores:
        for party in seat.parties:
            given.setdefault(party, []).append(seat)
    cpus_of = {party: _cpus_for(situation, party, seats, seating) for party, seats in given.items()}
    unseated = dict.fromkeys(party for seat in seating.job.seats for party in seat.parties if party not in given)
    for selector, parties in _entries(situation, cpus_of).items():
        cpus = [cpu for party in parties for cpu in cpus_of[party]]
        hows = Counter(_how(situation, party, given[party], cpus_of[party]) for party in parties)
        counts = (f"{count} {how}" if len(hows) > 1 else how for how, count in hows.items())
        reason = f"{', '.join(counts)}{_where(situation, cpus)}{_nearness(situation, cpus, seating)}"
        alone = "one core" if unseated else "cores of their own" if len(parties) > 1 else _ALONE
        reason = reason.replace(_ALONE, alone)
        draft.pin(selector, cpus, reason[0].upper() + reason[1:], spread=len(parties) > 1)
    own = frozenset(cpu for seat, core in seating.cores.items() if seat.parties for cpu in core)
    for party in unseated:
        if shared := own & party.usable:
            draft.pin(party.selector, shared, "No core is left for it, so it shares those of its neighbours")
    free = floor.free_cores(seating.home, set()) if seating.home else []
    spare = frozenset(cpu for core in free if floor.is_undisturbed(core) for cpu in core)
    for party in seating.job.followers:
        if shared := spare & party.usable or own & party.usable:
            draft.pin(party.selector, shared, f"Quiet, so it shares cores{_where(situation, shared)}")


def _entries(situation: Situation, cpus_of: dict[Party, CpuSet]) -> dict[Selector, list[Party]]:
    """Where each of a VM's vCPUs, or of its IOThreads, has one CPU, one entry says it all."""
    kinds: dict[Selector, list[Party]] = {}
    for party in cpus_of:
        is_numbered = party.selector.part in ("vcpu", "iothread")
        kinds.setdefault(party.selector._replace(detail=None) if is_numbered else party.selector, []).append(party)
    entries = {}
    for whole, parties in kinds.items():
        by_key = {party.threads[0].key: party for party in parties}
        keys = [hop.key for hop in match(whole, situation.inventory)]
        cpus = {min(cpus_of[party]) for party in parties if len(cpus_of[party]) == 1}
        if by_key.keys() == set(keys) and len(cpus) == len(parties):
            entries[whole] = [by_key[key] for key in keys]
        else:
            entries.update({party.selector: [party] for party in parties})
    return entries


def _cpus_for(situation: Situation, party: Party, seats: list[Seat], seating: Seating) -> CpuSet:
    """A mask that is on those cores already is kept."""
    cores = {seating.cores[seat] for seat in seats}
    parties = seats[0].parties
    masks = [thread.allowed or frozenset() for each in parties for thread in each.threads]
    is_there = all(situation.cores_in(mask) == cores and mask <= party.usable for mask in masks)
    is_apart = len(parties) == 1 or len(frozenset().union(*masks)) >= len(parties)
    if is_there and is_apart and len({thread.allowed for thread in party.threads}) == 1:
        return party.threads[0].allowed or frozenset()
    return frozenset([cpu for cpu in core if cpu in party.usable][parties.index(party)] for core in cores)


def _how(situation: Situation, party: Party, seats: list[Seat], cpus: CpuSet) -> str:
    vm = situation.owner_of(party.threads[0]).vm
    if all(thread.allowed == cpus for thread in party.threads):
        return "left as pinned"
    if vm and len(seats[0].parties) > 1:
        return "on SMT siblings that match the guest's" if vm.threads_per_core > 1 else "paired on SMT siblings"
    return f"for the load of its threads, on {len(seats)} cores" if len(seats) > 1 else f"on {_ALONE}"


def _nearness(situation: Situation, cpus: list[int], seating: Seating) -> str:
    topology = situation.topology
    irqs = [core[0] for seat, core in seating.cores.items() if seat.feed]
    if irqs and len(topology.domains) > 1 and topology.domain_of[irqs[0]].cpus.issuperset([*cpus, *irqs]):
        return ", with the IRQs"
    return ", on the NIC's node" if {topology.by_id[cpu].node for cpu in cpus} <= seating.job.nodes else ""


def _note_compromises(situation: Situation, draft: Draft, seating: Seating) -> None:
    job, topology = seating.job, situation.topology
    cpus = [core[0] for core in seating.cores.values()]
    if len({topology.domain_of[cpu].cpus for cpu in cpus}) > 1 and seating.home:
        draft.notes.append(
            f"{'The path of ' if job.tids else ''}{job.name} needs {len(job.seats)} cores "
            "and no domain has them free, so it is split over "
            f"{_domains(situation, cpus)}, with its busiest hops in {seating.home.label}."
        )
    if remote := sum(topology.by_id[cpu].node not in job.nodes for cpu in cpus if job.nodes):
        draft.notes.append(
            f"The NIC's node has no room for {remote} of the {counted(len(cpus), 'core')} of {job.name}."
        )
    if any(seat.parties and seat not in seating.cores for seat in job.seats):
        aside = format_cpus(topology.online - open_cpus(situation))
        draft.notes.append(
            f"{job.name} wants {counted(len(job.seats), 'core')}, and gets {len(cpus) or 'none'}."
            + (f" CPU {aside} is set aside, so only threads that are pinned there use it." if aside else "")
        )
