"""What is wrong with a placement, in the order of harm."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tuitune.advice.load.cpus import OVERCOMMITTED
from tuitune.advice.situation import Core, Situation
from tuitune.advice.suggest.jobs import Job
from tuitune.advice.suggest.ledger import Allocation, Ledger
from tuitune.model.cpus import CpuSet
from tuitune.model.rates import BUSY_LOAD
from tuitune.model.tasks import Thread
from tuitune.model.topology import Domain, Topology


class Cost(NamedTuple):
    """Costs compare field by field, so no amount of a later one outweighs any of an earlier. Most count hops."""

    # Capacity
    overload: float = 0.0  # work that finds no CPU time, in CPUs
    short_of_cores: int = 0  # busy hops without a whole fast core, vCPUs without a CPU, cores that queues lack
    # Memory
    remote_memory: float = 0.0
    # Disturbance
    disturbed: int = 0  # on a core with another owner's pin or load, or apart from a guest sibling
    # Distance
    off_nic_node: int = 0
    changes_node: int = 0  # owners whose threads leave the node that they run on
    busy_outside_l3: int = 0
    outside_l3: int = 0
    further_l3s: int = 0
    floating: int = 0
    on_lesser_cores: bool = False  # threads under a smaller L3 than there is, or queues on E cores or CPU 0

    @property
    def capacity(self) -> tuple[float, ...]:
        return self.overload, self.short_of_cores

    @property
    def harm(self) -> tuple[float, ...]:
        """All but distance."""
        return *self.capacity, self.remote_memory, self.disturbed


def job_cost(ledger: Ledger, job: Job, allocation: Allocation) -> Cost:
    """But for `overload`, which takes longer to tell, and for memory."""
    others = ledger.confined_demand(but=job)
    situation, cost = ledger.situation, Counter[str]()
    hops: list[tuple[CpuSet, bool]] = []  # where each may run, and whether it is busy
    holders: dict[Core, set[int]] = {}
    for owner in job.owners:
        threads = allocation.threads_of(owner)
        claims = situation.claims_among(threads)
        working = _working_threads(situation, job, threads)
        busy = [thread for thread in working if situation.is_busy(thread)]
        hops += [(situation.predicted.shared_over(thread), thread in busy) for thread in working]
        width = min(owner.vm.threads_per_core, situation.widest_core) if owner.vm else 1
        cost["short_of_cores"] += _lacking_cores(situation, job, working, width)
        cost["disturbed"] += _split_siblings(working, claims, width)
        cost["floating"] += _floating(situation, job, working)
        for core in {core for thread in working for core in claims.get(thread.tid, ())}:
            holders.setdefault(core, set()).add(owner.pid)
    for core, pids in holders.items():
        is_shared = len(pids) > 1 or bool(ledger.pinned[core] - job.tids)
        cost["disturbed"] += is_shared or sum(others[cpu] for cpu in core) >= BUSY_LOAD
    near = frozenset().union(*(situation.nodes[node] for node in job.nic_nodes))
    cost["off_nic_node"] = sum(not cpus <= near for cpus, _ in hops) if near else 0
    home = main_domain(situation.topology, hops)
    on_smaller_l3 = bool(hops) and (home is None or (home.l3_bytes or 0) < largest_l3(situation.topology))
    hops += [(frozenset({cpu}), True) for cpu in job.anchors]
    for feed, wanted in job.queue_cores.items():
        cores = [frozenset(core) for core in allocation.queue_cores.get(feed, ())]
        cores += [situation.topology.online] * (wanted - len(cores))
        hops += [(cpus, feed in situation.busy_feeds) for cpus in cores]
    home = main_domain(situation.topology, hops)
    outside = [is_busy for cpus, is_busy in hops if not (home and cpus <= home.cpus)]
    masks = {cpus for cpus, _ in hops}
    domains = sum(any(not domain.cpus.isdisjoint(cpus) for cpus in masks) for domain in situation.topology.domains)
    return Cost(
        **cost,
        busy_outside_l3=sum(outside),
        outside_l3=len(outside),
        further_l3s=max(0, domains - 1),
        on_lesser_cores=on_smaller_l3,
    )


def overload(situation: Situation, job: Job, allocation: Allocation, demands: Mapping[int, float]) -> float:
    """How much of the job's work would wait, beyond what waits everywhere on a host that is full."""
    opened = situation.topology.open_cpus
    full = OVERCOMMITTED * max(1.0, sum(demands[cpu] for cpu in opened) / len(opened))
    load, waiting, levels = situation.predicted, 0.0, dict[CpuSet, float]()
    for thread in (thread for owner in job.owners for thread in allocation.threads_of(owner)):
        if demand := load.demand(thread):
            if (cpus := load.shared_over(thread)) not in levels:
                levels[cpus] = min(demands[cpu] for cpu in cpus)
            waiting += demand * (1 - 1 / levels[cpus]) if levels[cpus] > full else 0.0
    return round(waiting, 1)


def main_domain(topology: Topology, hops: Iterable[tuple[CpuSet, bool]]) -> Domain | None:
    """The one that holds the most busy hops, and then the most hops."""
    busy, every = Counter[int](), Counter[int]()
    for (cpus, is_busy), count in Counter(hops).items():
        if cpus <= (domain := topology.domain_of[min(cpus)]).cpus:
            busy[domain.cores[0][0]] += count * is_busy
            every[domain.cores[0][0]] += count
    return topology.domain_of[max(every, key=lambda cpu: (busy[cpu], every[cpu], -cpu))] if every else None


def largest_l3(topology: Topology) -> int:
    return max(topology.l3_bytes.values(), default=0)


def _working_threads(situation: Situation, job: Job, threads: list[Thread]) -> list[Thread]:
    """Of each group that wants cores: its busy threads, or else its first."""
    by_tid, working = {thread.tid: thread for thread in threads}, []
    for group in job.groups:
        if group.cores and group.threads[0].tid in by_tid:
            own = [by_tid[thread.tid] for thread in group.threads]
            working += [thread for thread in own if situation.is_busy(thread)] or own[:1]
    return working


def _floating(situation: Situation, job: Job, working: list[Thread]) -> int:
    """Those that can move among more cores than their group wants."""
    wanted: dict[int, int] = {}
    for group in job.groups:
        # On a host without SMT, a guest's siblings share their cores.
        siblings = group.owner.vm.threads_per_core if group.owner.vm and group.vcpu is not None else 1
        cores = siblings if siblings > situation.widest_core else group.cores
        wanted |= {thread.tid: cores for thread in group.threads}
    masks = [(situation.predicted.shared_over(thread), wanted[thread.tid]) for thread in working]
    return sum(len(cpus) > most * situation.widest_core or len(situation.cores_in(cpus)) > most for cpus, most in masks)


def _lacking_cores(situation: Situation, job: Job, working: list[Thread], width: int) -> int:
    """Counted for each mask, with all that is confined inside it. A guest's siblings want one core between them."""
    topology, shared_over = situation.topology, situation.predicted.shared_over
    usable = {group.threads[0].pid: group.usable for group in job.groups}
    cores_of = {cpus: situation.cores_in(cpus) for cpus in set(map(shared_over, working))}
    lacking = 0
    for cpus, cores in cores_of.items():
        inside = [thread for thread in working if cores_of[shared_over(thread)] <= cores]
        busy = {each.key if each.vcpu is None else each.vcpu // width for each in inside if situation.is_busy(each)}
        vcpus = sum(each.vcpu is not None and shared_over(each) <= cpus for each in inside)
        is_slow = cpus <= topology.slow and not usable.get(inside[0].pid, cpus) <= topology.slow
        lacking += max(0, len(busy) - (0 if is_slow else len(cores)), vcpus - len(cpus))
    return lacking


def _split_siblings(working: list[Thread], claims: Mapping[int, set[Core]], width: int) -> int:
    hosts: dict[int, set[Core]] = {}
    for thread in working:
        if thread.vcpu is not None and len(claims.get(thread.tid, ())) == 1:
            hosts.setdefault(thread.vcpu // width, set()).update(claims[thread.tid])
    return sum(len(cores) > 1 for cores in hosts.values())
