"""Choosing the domains and cores of each job."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from tuitune.advice.situation import Core
from tuitune.advice.suggest.floor import ANCHOR, MOVES_IRQS, REMOTE, SPLIT, Floor
from tuitune.advice.suggest.jobs import Job
from tuitune.advice.suggest.matching import cheapest_matching
from tuitune.advice.suggest.seats import Need, Seat, squeeze
from tuitune.model.cpus import CpuSet
from tuitune.model.topology import Domain

# Beyond the domains that a job is in now, how many of the likeliest are tried as its home.
_HOMES_TRIED = 4
# A job with more seats than this gets only the likeliest, since matching takes cubic time.
_MANY_SEATS = 48


class Seating(NamedTuple):
    job: Job
    cost: int
    home: Domain | None
    cores: dict[Seat, Core]  # a seat that got none is left out


class _Room(NamedTuple):
    domain: Domain
    cores: list[Core]  # free, and usable by someone
    near: int  # how many of them are on the job's nodes
    stayers: int  # how many of them its threads are pinned to
    queues: int  # 2 where one of them has a busy queue of the job's, and 1 where one has a quiet one
    shut_out: int  # seats that can use none of them


def seat_job(floor: Floor, job: Job, shunned: Collection[CpuSet]) -> Seating:
    """`shunned` domains are its home only as a last resort."""
    rooms = [room for domain in floor.situation.topology.domains if (room := _room(floor, job, domain)).cores]
    width, cores = floor.situation.widest_core, sum(len(room.cores) for room in rooms)
    floor.awaited -= len(job.seats)
    # Quiet vCPUs pair up to stay on their node, or to leave room for later jobs. Busy ones only if they must.
    roomy = min(sum(room.near for room in rooms) or cores, cores - floor.awaited)
    job.seats = squeeze(squeeze(job.seats, roomy, Need.QUIET, width), cores, Need.FIRST, width)
    best = Seating(job, 0, None, {})
    for home in _homes(floor, job, rooms, shunned):
        seating = _seat_from(floor, job, home, rooms)
        seating = seating._replace(cost=seating.cost + ANCHOR * _misgivings(job, home, shunned))
        # Finer costs decide inside a domain; among domains, the order of `_homes` does.
        if best.home is None or seating.cost // MOVES_IRQS < best.cost // MOVES_IRQS:
            best = seating
    if not job.tids and best.cost >= REMOTE and job.seats[0].feed not in floor.situation.busy_feeds:
        best = _without_remote_cores(floor, best)
    floor.take(best.cores)
    return best


def _without_remote_cores(floor: Floor, seating: Seating) -> Seating:
    """Quiet queues are better off sharing IRQ cores on their node than alone on another."""

    def is_near(core: Core) -> bool:
        return floor.situation.topology.by_id[core[0]].node in seating.job.nodes

    near = {seat: core for seat, core in seating.cores.items() if is_near(core)}
    return seating._replace(cores=near) if near or any(map(is_near, floor.irq_cores)) else seating


def _room(floor: Floor, job: Job, domain: Domain) -> _Room:
    masks = Counter(seat.usable for seat in job.seats)
    cores = floor.free_cores(domain, job.tids)
    usable = {mask: [core for core in cores if not mask.isdisjoint(core)] for mask in masks}
    cores = sorted({core for each in usable.values() for core in each})
    by_id = floor.situation.topology.by_id
    feeds = {seat.feed for seat in job.seats if seat.feed}
    return _Room(
        domain,
        cores,
        near=sum(not job.nodes or by_id[core[0]].node in job.nodes for core in cores),
        stayers=len({core for seat in job.seats for core in seat.held}.intersection(cores)),
        queues=max((floor.queues_on[feed].get(core, 0) for feed in feeds for core in cores), default=0),
        shut_out=sum(count for mask, count in masks.items() if not usable[mask]),
    )


def _misgivings(job: Job, room: _Room, shunned: Collection[CpuSet]) -> int:
    return (bool(job.anchors) and room.domain.cpus.isdisjoint(job.anchors)) + 2 * (room.domain.cpus in shunned)


def _homes(floor: Floor, job: Job, rooms: list[_Room], shunned: Collection[CpuSet]) -> list[_Room]:
    def rank(room: _Room) -> tuple[int, ...]:
        spare = sum(map(floor.is_undisturbed, room.cores))
        return (
            room.shut_out,
            -min(room.near, len(job.seats)),
            _misgivings(job, room, shunned),
            -room.stayers,
            -min(spare, len(job.seats)),
            -room.queues,
            -spare,
            floor.between(room.domain, room.domain),
        )

    ranked = sorted(rooms, key=rank)
    if len(job.seats) > _MANY_SEATS:
        return ranked[:1]
    return ranked[:_HOMES_TRIED] + [room for room in ranked[_HOMES_TRIED:] if room.stayers][:_HOMES_TRIED]


def _seat_from(floor: Floor, job: Job, home: _Room, rooms: list[_Room]) -> Seating:
    """Takes in further domains, the fewest and nearest, for as long as a seat is left over or off its node."""
    chosen, others = [home], [room for room in rooms if room is not home]
    missing = len(job.seats) - (home.near if any(room.near for room in others) else len(home.cores))
    while True:
        while missing > 0 and others:
            chosen.append(room := _next_room(floor, home, others, missing))
            others.remove(room)
            missing -= room.near or len(room.cores)
        seating = _match(floor, job, home.domain, [core for room in chosen for core in room.cores])
        left = [seat for seat in job.seats if seat not in seating.cores]
        others = [room for room in others if any(_fits(seat, room) for seat in left)]
        if not others:
            return seating
        missing = len(left)


def _fits(seat: Seat, room: _Room) -> bool:
    return any(len(seat.usable.intersection(core)) >= max(1, len(seat.parties)) for core in room.cores)


def _next_room(floor: Floor, home: _Room, others: list[_Room], missing: int) -> _Room:
    def rank(room: _Room) -> tuple[int, ...]:
        size = -min(room.near, missing), -min(len(room.cores), missing)
        takes_cpu_0 = len(room.cores) <= missing and 0 in room.cores[0]
        return room.shut_out, *size, -room.stayers, takes_cpu_0, floor.between(home.domain, room.domain), -room.queues

    return min(others, key=rank)


def _match(floor: Floor, job: Job, home: Domain, cores: list[Core]) -> Seating:
    padding = max(0, len(job.seats) - len(cores))
    # All else being equal, seats get the lowest cores, in their own order.
    costs = [
        [floor.cost(seat, core, job, home) + (column - row) ** 2 for column, core in enumerate(cores)]
        + [floor.unseated(seat) + len(job.seats) - row] * padding
        for row, seat in enumerate(job.seats)
    ]
    matched = [
        (seat, column, row[column])
        for seat, row, column in zip(job.seats, costs, cheapest_matching(costs), strict=True)
    ]
    seated = {seat: cores[column] for seat, column, cost in matched if cost < floor.unseated(seat)}
    domains = {floor.situation.topology.domain_of[core[0]].cpus for core in seated.values()}
    return Seating(job, sum(cost for _, _, cost in matched) + SPLIT * len(domains), home, seated)
