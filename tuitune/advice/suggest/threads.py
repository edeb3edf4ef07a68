"""Placing each job's threads: as they are, on dedicated cores, or over the cores that are left."""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from tuitune.advice.load.cpus import newly_overloaded
from tuitune.advice.suggest.core_order import CoreOrder
from tuitune.advice.suggest.cost import Cost, job_cost, main_domain, overload
from tuitune.advice.suggest.dedicated import FreeCores
from tuitune.advice.suggest.jobs import Job, ThreadGroup
from tuitune.advice.suggest.ledger import Allocation, Ledger
from tuitune.advice.suggest.memory import memory_outcome, node_changes, remote_as_allowed
from tuitune.advice.suggest.subjects import Subjects
from tuitune.model.cpus import CpuSet

# No core is to spare if the rest would be fuller than this with all that floats.
_FULLEST_POOL = 0.9


class Choice(NamedTuple):
    cost: Cost
    allocation: Allocation


class ThreadPlacer:
    def __init__(self, ledger: Ledger, order: CoreOrder, shunned: Collection[CpuSet] = ()) -> None:
        self._ledger, self._order, self._shunned = ledger, order, shunned
        self._situation = ledger.situation
        self._costs: dict[Job, Cost] = {}

    def place(self, jobs: list[Job], subjects: Subjects, may_swap: bool) -> dict[Job, Cost]:
        """Fills the ledger, and returns what each job costs. With `may_swap`, one may take the cores of a later one."""
        pinned = [job for job in jobs if not job.tids.isdisjoint(self._situation.claims)]
        for job in pinned if not self._shunned else ():
            cost, _ = staying = self._staying(job)
            is_questioned = any(subjects.questions(owner.threads) for owner in job.owners)
            if cost == Cost() or not (is_questioned or any(cost.harm)):
                self._settle(job, staying)
        for job in pinned if may_swap else ():
            if job not in self._costs:
                self._ledger.lift(job)
        # What floats gets only the cores that the pinned jobs leave.
        for turn in (pinned, jobs):
            for job in (job for job in turn if job not in self._costs):
                self._try_dedicated(job)
            for job in (job for job in turn if job not in self._costs):
                self._fall_back(job)
        for job in jobs:
            self._place_followers(job)
        return self._costs

    def _try_dedicated(self, job: Job) -> None:
        """Settles it only if that does no harm."""
        staying, best = self._staying(job), self._best(job, self._dedicated(job))
        is_better = best and (self._shunned or (best.cost < staying.cost and _moves(best, staying)))
        choice = best if best and is_better else staying
        if not any(choice.cost.harm) and (choice is best or not choice.cost.floating):
            self._settle(job, choice)

    def _fall_back(self, job: Job) -> None:
        """Whatever does the least harm. A shared mask takes headroom, which a shorter distance is not worth."""
        staying, best = self._staying(job), self._best(job, [*self._dedicated(job), *self._shared(job)])
        is_better = best and best.cost.harm < staying.cost.harm and _moves(best, staying)
        # Pins that overlap take each other's time, so only a lack of it is a reason for them.
        if best and best.cost.disturbed > staying.cost.disturbed and not best.allocation.dedicated:
            is_better = is_better and best.cost.capacity < staying.cost.capacity
        self._settle(job, best if best and is_better else staying)

    def _dedicated(self, job: Job) -> list[Allocation]:
        free = FreeCores(self._ledger, job, self._order)
        found = free.allocations(self._situation.topology.online, self._shunned)
        return [each for each in found if self._ledger.pool_load(job, each) <= _FULLEST_POOL]

    def _settle(self, job: Job, choice: Choice) -> None:
        self._ledger.put(job, choice.allocation)
        self._ledger.take_memory(job, choice.allocation)
        self._costs[job] = choice.cost

    def _staying(self, job: Job) -> Choice:
        situation, allocation = self._situation, Allocation()
        threads = [thread for group in job.groups if group.cores for thread in group.threads]
        hops = [(situation.predicted.shared_over(thread), situation.is_busy(thread)) for thread in threads]
        home = main_domain(situation.topology, [*hops, *((frozenset({cpu}), True) for cpu in job.anchors)])
        if home and job.queue_cores:
            taken = situation.cores_in(cpu for cpus in {cpus for cpus, _ in hops} if cpus < home.cpus for cpu in cpus)
            taken |= {core for thread in threads for core in situation.claims.get(thread.tid, ())}
            allocation = FreeCores(self._ledger, job, self._order).around(home, taken)
        cost = job_cost(self._ledger, job, allocation)._replace(
            overload=overload(situation, job, allocation, self._ledger.demand_by_cpu(job, allocation)),
            remote_memory=sum(remote_as_allowed(situation, owner) for owner in job.owners),
        )
        return Choice(cost, allocation)

    def _best(self, job: Job, allocations: Iterable[Allocation]) -> Choice | None:
        """The cheapest that strands no memory and overloads no CPU that was fine."""
        choices = filter(None, (self._with_memory(job, allocation) for allocation in allocations))
        overloaded = []
        for cost, allocation in sorted(choices, key=lambda choice: choice.cost):
            demands = self._ledger.demand_by_cpu(job, allocation)
            if not newly_overloaded(self._situation.predicted.demands, demands):
                choice = Choice(cost._replace(overload=overload(self._situation, job, allocation, demands)), allocation)
                if not choice.cost.overload:
                    return choice
                overloaded.append(choice)
        return min(overloaded, key=lambda choice: choice.cost, default=None)

    def _with_memory(self, job: Job, allocation: Allocation) -> Choice | None:
        remote, changes, moves, room = 0.0, 0, {}, self._ledger.memory_room
        for owner in job.owners:
            groups = [group for group in allocation.dedicated or job.groups if group.owner is owner]
            masks = {thread.tid: allocation.masks[group] for group in groups for thread in group.threads}
            outcome = memory_outcome(self._situation, owner, masks, room)
            if outcome.is_stranded:
                return None
            remote += outcome.remote
            changes += node_changes(self._situation, owner, outcome.move_to)
            if outcome.move_to is not None and owner.memory:
                moves[owner.pid], room = outcome.move_to, copy(room)
                room.take([owner.memory], frozenset({outcome.move_to}))
        cost = job_cost(self._ledger, job, allocation)._replace(remote_memory=remote, changes_node=changes)
        return Choice(cost, replace(allocation, memory_moves=moves))

    def _shared(self, job: Job) -> list[Allocation]:
        """Over the cores of a node or of the host that nobody is pinned to, or else over all of them."""
        situation = self._situation
        areas = [*situation.nodes.values(), situation.topology.online]
        size = sum(group.cores for group in job.groups)
        # A mask of no more cores than threads is a pin, and others could not share it.
        pools = [cpus for cpus in map(self._ledger.unpinned, areas) if len(situation.cores_in(cpus)) > size]
        options = (
            {group: group.shared_in(cpus, situation.topology) for group in job.groups}
            for cpus in dict.fromkeys((*pools, *areas))
        )
        return [Allocation(masks) for masks in options if masks and all(masks.values())]

    def _place_followers(self, job: Job) -> None:
        allocation = self._ledger.allocations[job]
        if allocation.dedicated:
            masks = {
                group: self._follow(group, allocation) for group in job.groups if group not in allocation.dedicated
            }
            kept = {group: mask for group, mask in {**allocation.masks, **masks}.items() if mask}
            self._ledger.put(job, replace(allocation, masks=kept))

    def _follow(self, group: ThreadGroup, allocation: Allocation) -> CpuSet:
        """Spare cores beside its owner's, for a vhost thread or a helper that is in the way. Empty where it stays."""
        situation, ledger = self._situation, self._ledger
        own = [(allocation.masks[each], bool(each.busy)) for each in allocation.dedicated]
        area = allocation.masks[group]
        free = ledger.unpinned(area)
        is_clear = all(situation.predicted.shared_over(thread) & free for thread in group.threads)
        is_confined = any(len(situation.predicted.shared_over(thread)) < len(free) for thread in group.threads)
        if is_clear and not is_confined and not group.cores and group.threads[0].role != "vhost":
            return frozenset()
        home = main_domain(situation.topology, own)
        quiet = (free - situation.topology.slow).difference(situation.topology.core_of.get(0, ()), *ledger.queue_cores)
        beside = quiet & home.cpus if home and not group.busy else frozenset()
        return beside or (free if len(situation.cores_in(free)) > len(group.threads) else area)


def _moves(choice: Choice, staying: Choice) -> bool:
    """Whether it differs from staying in more than where quiet helpers go, unless they are what overloads."""
    allocation = choice.allocation
    groups = allocation.masks if staying.cost.overload else allocation.dedicated or allocation.masks
    is_same = all(thread.allowed == allocation.masks[group] for group in groups for thread in group.threads)
    return not is_same or bool(allocation.memory_moves)
