"""A job is the seats that belong under one L3 cache."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from tuitune.advice.situation import SOFTIRQ_PER_CORE, Core, Feed, Situation
from tuitune.advice.suggest.seats import Need, Party, Seat, open_cpus, seats_of
from tuitune.advice.suggest.subjects import Subjects, Tenant
from tuitune.model.cpus import CpuSet

# What one core takes in, as a floor for a port whose traffic is about to grow.
_MBPS_PER_CORE = 25_000
# Cores that the queues have now will do until they are this much fuller than planned.
_TOLERANCE = 1.4


@dataclass(eq=False)
class Job:
    name: str
    seats: list[Seat]
    followers: list[Party] = field(default_factory=list)
    nodes: set[int | None] = field(default_factory=set)  # of its devices; empty where any will do
    anchors: set[int] = field(default_factory=set)  # CPUs of pinned consumers that are not its to move

    @property
    def rank(self) -> int:
        """0 with a NIC's first core, 2 with only further ones, and otherwise 1."""
        if any(seat.feed and seat.need == Need.FIRST for seat in self.seats):
            return 0
        return 1 if self.tids else 2

    @cached_property
    def tids(self) -> set[int]:
        return {tid for seat in self.seats for tid in seat.tids}


def planned_feeds(situation: Situation, subjects: Subjects) -> list[Feed]:
    return [feed for feed in situation.feeds if subjects.ports.intersection(feed.ports)]


def can_move(situation: Situation, feed: Feed) -> bool:
    queues = situation.inventory.queues
    return all(any(irqs[0].movable is not False for irqs in queues[port].values()) for port in feed.ports)


def queue_count(situation: Situation, feed: Feed) -> int:
    """With those that a channel change is about to make."""
    nics, queues = situation.inventory.nic_by_name, situation.inventory.queues
    counts = {port: nics[port].ethtool.get("combined", 0) if port in nics else 0 for port in feed.ports}
    return sum(max(len(queues[port]), count) for port, count in counts.items())


def make_jobs(situation: Situation, subjects: Subjects, feeds: list[Feed]) -> list[Job]:
    """The largest first, since it is the hardest to fit."""
    opened = open_cpus(situation)
    job_of: dict[Tenant, Job] = {}
    tenant_of = {pid: tenant for tenant in subjects.tenants for pid in tenant.pids}
    for tenant in subjects.tenants:
        job_of[tenant] = Job(situation.owners[tenant.pids[0]].name, *seats_of(situation, tenant, opened))
    jobs = list(job_of.values())
    for feed in feeds:
        pids = tenant_of if subjects.linked else [pid for pid in feed.consumers if pid in tenant_of]
        fed = list(dict.fromkeys(tenant_of[pid] for pid in pids if tenant_of[pid].whole))
        nodes = set[int | None]({feed.node}) - {None}
        for tenant in fed:
            job_of[tenant].nodes |= nodes
        if can_move(situation, feed) and situation.goal == "spread":
            jobs += [Job(feed.name, [seat], nodes=nodes) for seat in _spread_seats(situation, feed, opened)]
        elif can_move(situation, feed):
            seats = _queue_seats(situation, feed, opened)
            jobs.append(job := Job(feed.name, seats, nodes=nodes, anchors=_anchors(situation, feed, set(tenant_of))))
            for tenant in _neighbours(situation, feed, fed):
                _absorb(job, job_of[tenant], job_of)
    for job in jobs:
        _put_one_first(job)
    # Where cores are short, a NIC goes before all: its IRQs would otherwise stay on the cores that others get.
    is_short = sum(len(job.seats) for job in jobs) > len(situation.cores_in(opened)) - len(_reserved(situation, jobs))
    by_rank = is_short or situation.goal == "spread"
    return sorted((job for job in jobs if job.seats), key=lambda job: (by_rank and job.rank, -len(job.seats)))


def _reserved(situation: Situation, jobs: list[Job]) -> set[Core]:
    planned = {tid for job in jobs for tid in job.tids}
    return {core for tid, cores in situation.claims.items() if tid not in planned for core in cores}


def _queue_seats(situation: Situation, feed: Feed, opened: CpuSet) -> list[Seat]:
    """However large one VM is, a NIC that others share keeps two cores."""
    first = 2 if len(feed.consumers) > 1 else 1
    later = Need.BUSY if feed in situation.busy_feeds and situation.fits_one_domain(feed) else Need.SOME
    return [Seat(Need.FIRST if index < first else later, opened, feed=feed) for index in range(_size(situation, feed))]


def _spread_seats(situation: Situation, feed: Feed, opened: CpuSet) -> list[Seat]:
    """One a domain, and no fewer than its load needs. The first may leave the node, in case that is full."""
    near = opened if feed.node is None else opened & situation.nodes[feed.node]
    domains = [mask for domain in situation.topology.domains if (mask := domain.cpus & near)]
    others, needed = domains[1 : queue_count(situation, feed)], _size(situation, feed)
    masks = [opened.difference(*others), *others, *[near] * (needed - 1 - len(others))]
    # A large VM must not leave a busy or shared NIC one core.
    first = max(needed, 2) if feed in situation.busy_feeds or len(feed.consumers) > 1 else 1
    first = min(first, max(1, len(situation.cores_in(near)) // 2))
    return [Seat(Need.FIRST if index < first else Need.SOME, mask, feed=feed) for index, mask in enumerate(masks)]


def _neighbours(situation: Situation, feed: Feed, fed: list[Tenant]) -> list[Tenant]:
    """Those that should share a domain with its IRQs. A NIC that feeds more than a domain holds favours nobody."""
    busy_pids = {owner.pid for owner in situation.busy_consumers(feed)}
    busy = [tenant for tenant in fed if busy_pids.intersection(tenant.pids)]
    is_sole = len(fed) == 1 and busy_pids <= set(fed[0].pids)
    if not (is_sole or situation.fits_one_domain(feed)):
        return []
    return fed if len(fed) == 1 else busy


def _absorb(job: Job, other: Job, job_of: dict[Tenant, Job]) -> None:
    if other is not job:
        has_threads = any(seat.parties for seat in job.seats)
        job.name = f"{job.name} and {other.name}" if has_threads else other.name
        job.seats += other.seats
        job.followers += other.followers
        job.nodes |= other.nodes
        job.anchors |= other.anchors
        other.seats = []
        job_of.update({tenant: job for tenant, each in job_of.items() if each is other})


def _put_one_first(job: Job) -> None:
    """However few the cores, one thread and one IRQ core come before all others."""
    job.seats.sort(key=lambda seat: seat.feed is not None)
    if threads := [seat for seat in job.seats if seat.parties]:
        first = max(threads, key=lambda seat: seat.need)
        if first.need == Need.BUSY or first.parties[0].role != "vcpu":
            job.seats[job.seats.index(first)] = replace(first, need=Need.FIRST)


def _size(situation: Situation, feed: Feed) -> int:
    """How many cores its IRQs must have. Throughput and spread add more once every job is seated."""
    cores = situation.irq_cores_needed(feed)
    if situation.goal != "latency":
        speed = max((nic.speed or 0 for nic in situation.nics_of(feed)), default=0)
        busy = sum(map(situation.cores_needed, situation.busy_consumers(feed)))
        cores = max(cores, min(speed // _MBPS_PER_CORE, situation.widest_domain // 2, situation.widest_domain - busy))
    masks = {irq.allowed for irq in feed.irqs}
    if situation.goal == "latency" and all(mask and len(mask) == 1 for mask in masks):
        # Noise in the load must not add a core and take it away again.
        now = len(situation.cores_in(cpu for mask in masks for cpu in mask or ()))
        can_cope = situation.softirq_load(feed.irqs) <= now * SOFTIRQ_PER_CORE * _TOLERANCE
        is_enough = can_cope and (now > 1 or not situation.is_shared(feed))
        is_near = situation.softirq_load(feed.irqs) * _TOLERANCE > (now - 1) * SOFTIRQ_PER_CORE
        cores = now if is_enough and is_near else cores
    return min(cores, queue_count(situation, feed))


def _anchors(situation: Situation, feed: Feed, movable: set[int]) -> set[int]:
    if not situation.fits_one_domain(feed):
        return set()
    owners = (owner for owner in situation.busy_consumers(feed) if owner.pid not in movable)
    busy = (thread for owner in owners for thread in owner.threads if situation.is_busy(thread))
    return {core[0] for thread in busy for core in situation.claims.get(thread.tid, ())}
