"""A job is what belongs under one L3 cache: an owner's threads, with the queues of a NIC that feeds it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from tuitune.advice.finding import listed
from tuitune.advice.projection import reach
from tuitune.advice.situation import Feed, Owner, Situation
from tuitune.advice.suggest.memory import can_run_on
from tuitune.model.cpus import CpuSet
from tuitune.model.naming import selector_for
from tuitune.model.rates import BUSY_LOAD
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread
from tuitune.model.topology import Topology

# Light threads are planned to fill a core this far.
_LIGHT_LOAD_PER_CORE = 0.6
# So many idle threads are a pool that is waiting for work, and get a core for it.
_THREAD_POOL = 4
# Cores that queues have will do for as long as they are between this empty and this full.
_EMPTIEST_QUEUE_CORE, FULLEST_QUEUE_CORE = 0.2, 0.7


@dataclass(frozen=True, eq=False)
class ThreadGroup:
    """Threads that no selector tells apart, and so share a mask."""

    selector: Selector
    owner: Owner
    threads: tuple[Thread, ...]
    cores: int  # how many it wants; none for quiet helpers, which only follow the rest
    busy: int  # how many of its threads are
    usable: CpuSet

    @property
    def vcpu(self) -> int | None:
        return self.threads[0].vcpu

    def shared_in(self, cpus: CpuSet, topology: Topology) -> CpuSet:
        """Its part of these CPUs as a mask to float in. Nothing is balanced over CPUs that are set aside."""
        return cpus & (self.usable & topology.open_cpus or self.usable)


@dataclass(eq=False)
class Job:
    owners: list[Owner]
    groups: list[ThreadGroup]
    queue_cores: dict[Feed, int] = field(default_factory=dict)  # how many, for the NICs whose queues go with it
    nic_nodes: set[int] = field(default_factory=set)  # empty where any node will do
    anchors: list[int] = field(default_factory=list)  # the CPUs of pinned consumers that are not its to move

    @property
    def name(self) -> str:
        return listed([owner.name for owner in self.owners] or [feed.name for feed in self.queue_cores])

    @cached_property
    def tids(self) -> set[int]:
        return {thread.tid for owner in self.owners for thread in owner.threads}


def make_jobs(situation: Situation, owners: list[Owner], feeds: list[Feed], *, linked: bool) -> list[Job]:
    """The busiest and largest first. With `linked`, the operator has said that these NICs feed these owners."""
    job_of = {owner.pid: Job([owner], thread_groups(situation, owner)) for owner in owners}
    jobs = list(job_of.values())
    for feed in feeds:
        fed = [owner for owner in owners if linked or feed.consumers.keys() & owner.pids]
        for owner in fed if feed.node is not None else ():
            job_of[owner.pid].nic_nodes.add(feed.node or 0)
        if situation.goal == "spread" or not feed.can_move or situation.is_crowded(feed):
            continue
        near = _near_its_queues(situation, feed, fed, linked)
        if (anchors := _anchors(situation, feed, owners)) or near:
            parts = list(dict.fromkeys(job_of[owner.pid] for owner in near))
            jobs = [
                *(job for job in jobs if job not in parts),
                joint := _joined(parts, {feed: _queue_cores(situation, feed)}, anchors),
            ]
            job_of |= {owner.pid: joint for owner in joint.owners}
    jobs = [job for job in jobs if job.anchors or any(group.cores for group in job.groups)]
    return sorted(jobs, key=lambda job: (not _is_busy(job), not job.queue_cores, -_cores(job), job.name))


def thread_groups(situation: Situation, owner: Owner) -> list[ThreadGroup]:
    """In the order of the path: vhost threads and IOThreads, then vCPUs."""
    groups = []
    for selector, threads in _by_selector(situation, owner):
        # Without rates, any vCPU may be busy.
        is_unknown = threads[0].vcpu is not None and not situation.rates.seconds
        busy = [thread for thread in threads if is_unknown or situation.is_busy(thread)]
        light = sum(situation.predicted.demand(thread) for thread in threads if thread not in busy)
        cores = len(busy) + (math.ceil(light / _LIGHT_LOAD_PER_CORE) if light >= BUSY_LOAD else 0)
        if threads[0].role in ("vcpu", "iothread") or (selector.part is None and not owner.vm):
            is_pool = len(threads) - len(busy) >= _THREAD_POOL
            cores = max(cores, 1, len(busy) + is_pool)
        groups.append(ThreadGroup(selector, owner, threads, cores, len(busy), _usable(situation, threads)))
    return groups


def _by_selector(situation: Situation, owner: Owner) -> Iterator[tuple[Selector, tuple[Thread, ...]]]:
    threads = owner.threads
    is_uniform = len({thread.allowed for thread in threads}) == 1 and not any(thread.is_pmd for thread in threads)
    groups: dict[Selector, list[Thread]] = {}
    for thread in sorted(threads, key=lambda thread: (thread.vcpu is not None, thread.vcpu or 0)):
        whole = owner.selector if is_uniform and not owner.vm else None
        groups.setdefault(whole or selector_for(thread, situation.inventory), []).append(thread)
    for selector, group in groups.items():
        # A selector by thread name could catch a VM's other threads too.
        is_certain = not owner.vm or selector.kind == "vm" or len({thread.role for thread in threads}) == 1
        if is_certain and all(thread.movable and not thread.is_pmd for thread in group):
            yield selector, tuple(group)


def _usable(situation: Situation, threads: Iterable[Thread]) -> CpuSet:
    """Isolated CPUs are for those who are on them already."""
    opened, online = situation.topology.open_cpus, situation.topology.online
    reachable, own = online, frozenset[int]()
    for thread in threads:
        limit = reach(thread, situation.inventory)
        reachable = reachable if limit is reachable else reachable & limit
        if thread.allowed and thread.allowed.isdisjoint(opened):
            own |= thread.allowed
    return opened if reachable is online and not own else reachable & (opened | own) or reachable


def _near_its_queues(situation: Situation, feed: Feed, fed: list[Owner], linked: bool) -> list[Owner]:
    """Those that should share a domain with its IRQs: the busy ones, or the only one that is being planned."""
    busy = {owner.pid for owner in situation.busy_consumers(feed)}
    is_sole = len(fed) == 1 and busy <= fed[0].pids
    near = fed if is_sole else [owner for owner in fed if not busy.isdisjoint(owner.pids)]
    return [
        owner for owner in near if (linked or feed.delivers_to(owner.pids)) and can_run_on(situation, owner, feed.node)
    ]


def _anchors(situation: Situation, feed: Feed, planned: list[Owner]) -> list[int]:
    pids = {pid for owner in planned for pid in owner.pids}
    others = [owner for owner in situation.busy_consumers(feed) if owner.pid not in pids]
    threads = (thread for owner in others if feed.delivers_to(owner.pids) for thread in owner.threads)
    return [core[0] for each in threads if situation.is_busy(each) for core in situation.claims.get(each.tid, ())]


def _queue_cores(situation: Situation, feed: Feed) -> int:
    """As many as they are pinned to, if that is about right: noise in the load must not add one or take one away."""
    masks = {irq.allowed or situation.topology.online for irq in feed.irqs}
    now = len(situation.cores_in(frozenset().union(*masks))) if all(len(mask) == 1 for mask in masks) else 0
    needed = situation.irq_cores_needed(feed)
    is_about_right = situation.irq_cores_needed(feed, FULLEST_QUEUE_CORE) <= now <= needed + 1
    return now if is_about_right and situation.softirq_load(feed.irqs) > _EMPTIEST_QUEUE_CORE * (now - 1) else needed


def _joined(jobs: list[Job], queue_cores: dict[Feed, int], anchors: list[int]) -> Job:
    return Job(
        [owner for job in jobs for owner in job.owners],
        [group for job in jobs for group in job.groups],
        {feed: count for job in jobs for feed, count in job.queue_cores.items()} | queue_cores,
        {node for job in jobs for node in job.nic_nodes},
        [*(cpu for job in jobs for cpu in job.anchors), *anchors],
    )


def _is_busy(job: Job) -> bool:
    return bool(job.anchors) or any(group.busy for group in job.groups)


def _cores(job: Job) -> int:
    return sum(group.cores for group in job.groups)
