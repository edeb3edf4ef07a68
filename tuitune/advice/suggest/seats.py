"""A seat is the need for one physical core."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import reduce
from operator import and_
from typing import NamedTuple

from tuitune.advice.projection import reach
from tuitune.advice.situation import Core, Feed, Situation
from tuitune.advice.suggest.subjects import Tenant
from tuitune.model.cpus import CpuSet
from tuitune.model.naming import selector_for
from tuitune.model.rates import BUSY_LOAD
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread, Vm

_LIGHT_LOAD_PER_CORE = 0.7


class Need(IntEnum):
    """Who is the last to leave the home domain, or to go without a core."""

    QUIET = 0
    SOME = 1
    BUSY = 2
    FIRST = 3


class Party(NamedTuple):
    """Threads that no selector tells apart, and so share a mask."""

    selector: Selector
    threads: tuple[Thread, ...]
    usable: CpuSet

    @property
    def role(self) -> str | None:
        return self.threads[0].role


@dataclass(frozen=True, eq=False)
class Seat:
    """For a feed's IRQs, or for parties that get one hardware thread each."""

    need: Need
    usable: CpuSet
    parties: tuple[Party, ...] = ()
    feed: Feed | None = None
    held: frozenset[Core] = frozenset()  # where its threads are pinned now

    @property
    def tids(self) -> set[int]:
        return {thread.tid for party in self.parties for thread in party.threads}


def open_cpus(situation: Situation) -> CpuSet:
    """Someone has set the others aside for a purpose that tuitune does not know."""
    topology = situation.topology
    return topology.online - topology.isolated - topology.nohz_full - topology.outside_cpuset or topology.online


def seats_of(situation: Situation, tenant: Tenant, opened: CpuSet) -> tuple[list[Seat], list[Party]]:
    """In the order of the path, and the parties that need no core but should stay near."""
    vm = situation.owners[tenant.pids[0]].vm
    seats, followers = [], []
    for selector, threads in _groups(situation, tenant, vm):
        party = Party(selector, threads, _usable(situation, threads, opened))
        busy = sum(map(situation.is_busy, threads))
        held = frozenset(core for thread in threads for core in situation.claims.get(thread.tid, ()))
        is_a_hop = party.role in ("vcpu", "iothread") or (selector.part is None and not vm)
        if held or (tenant.whole and (busy or is_a_hop)):
            need = Need.BUSY if busy else Need.QUIET if party.role == "vcpu" else Need.SOME
            count = max(1, busy + _cores_for_the_rest(situation, threads), min(len(held), len(threads)))
            seats += [Seat(need, party.usable, (party,), held=held) for _ in range(count)]
        elif tenant.whole and party.role == "vhost":
            followers.append(party)
    return (_with_siblings(situation, vm, seats) if vm else seats), followers


def _cores_for_the_rest(situation: Situation, threads: tuple[Thread, ...]) -> int:
    """Many light threads can add up to more than a busy one."""
    load = sum(situation.load(thread) for thread in threads if not situation.is_busy(thread))
    return math.ceil(load / _LIGHT_LOAD_PER_CORE) if load >= BUSY_LOAD else 0


def _groups(situation: Situation, tenant: Tenant, vm: Vm | None) -> Iterator[tuple[Selector, tuple[Thread, ...]]]:
    threads = [thread for pid in tenant.pids for thread in situation.owners[pid].threads]
    is_uniform = len({thread.allowed for thread in threads}) == 1 and not any(thread.is_pmd for thread in threads)
    if tenant.selector and is_uniform:
        groups = {tenant.selector: threads}
    else:
        groups = {}
        for thread in sorted(threads, key=lambda thread: (thread.vcpu is not None, thread.vcpu or 0)):
            groups.setdefault(selector_for(thread, situation.inventory), []).append(thread)
    for selector, group in groups.items():
        # A selector by thread name could catch a VM's other threads too.
        is_certain = vm is None or selector.kind == "vm" or len({thread.role for thread in threads}) == 1
        if is_certain and all(thread.movable and not thread.is_pmd for thread in group):
            yield selector, tuple(group)


def _usable(situation: Situation, threads: Iterable[Thread], opened: CpuSet) -> CpuSet:
    """Isolated CPUs are for those who are on them already."""
    topology = situation.topology
    reachable, own = topology.online, frozenset[int]()
    for thread in threads:
        limit = reach(thread, situation.inventory)
        reachable = reachable if limit is reachable else reachable & limit
        if thread.allowed and thread.allowed.isdisjoint(opened):
            own |= thread.allowed
    if reachable is topology.online and not own:
        return opened
    return reachable & (opened | own) or reachable


def _with_siblings(situation: Situation, vm: Vm, seats: list[Seat]) -> list[Seat]:
    """A guest's core is one seat. So are vCPUs that share a core now, unless two of them are busy."""
    width = min(vm.threads_per_core, situation.widest_core)
    together: dict[object, list[Seat]] = {}
    for seat in seats:
        vcpu = seat.parties[0].threads[0].vcpu
        together.setdefault(seat if vcpu is None else vcpu // width if width > 1 else seat.held or seat, []).append(
            seat
        )
    merged = []
    for group in together.values():
        masks = [seat.parties[0].threads[0].allowed or frozenset() for seat in group]
        is_apart = sum(map(len, masks)) == len(frozenset().union(*masks)) and len(group[0].held) == 1
        can_stay = is_apart and sum(seat.need >= Need.BUSY for seat in group) < 2
        merged += [merge(group)] if width > 1 or can_stay else group
    return merged


def merge(seats: list[Seat]) -> Seat:
    if len(seats) == 1:
        return seats[0]
    return replace(
        seats[0],
        usable=reduce(and_, {seat.usable for seat in seats}),
        need=max(seat.need for seat in seats),
        parties=tuple(party for seat in seats for party in seat.parties),
        held=frozenset().union(*(seat.held for seat in seats)),
    )


def squeeze(seats: list[Seat], cores: int, up_to: Need, width: int) -> list[Seat]:
    """Pairs vCPUs on SMT siblings, from the last, until the seats are no more than the cores."""
    seats, waiting = list(seats), dict[int, Seat]()
    for seat in reversed(seats.copy()):
        if len(seats) <= cores:
            break
        if width > 1 and len(seat.parties) == 1 and seat.parties[0].role == "vcpu" and seat.need <= up_to:
            pid = seat.parties[0].threads[0].pid
            if later := waiting.pop(pid, None):
                seats.remove(later)
                seats[seats.index(seat)] = merge([seat, later])
            else:
                waiting[pid] = seat
    return seats
