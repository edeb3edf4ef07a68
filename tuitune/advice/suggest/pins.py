"""From a plan's decisions to a layout's entries, each with its reason."""

from collections.abc import Iterable, Mapping

from tuitune.advice.finding import joined, listed
from tuitune.advice.situation import Feed, Owner, Situation
from tuitune.advice.suggest.jobs import Job, ThreadGroup
from tuitune.advice.suggest.ledger import Allocation
from tuitune.advice.suggest.queues import Deal
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq
from tuitune.model.layout import Layout, Placement
from tuitune.model.matching import match
from tuitune.model.naming import selector_for
from tuitune.model.selectors import Selector
from tuitune.model.subjects import selector_key
from tuitune.model.text import binary_size, counted, rough_size


def pin(selector: Selector, cpus: Iterable[int], reason: str, *, spread: bool = False) -> Layout:
    order = tuple(cpus if spread else sorted(cpus))
    return Layout({selector: Placement(order, spread and len(order) > 1)}, reasons={selector: reason})


def domain_labels(situation: Situation, cpus: Iterable[int]) -> str:
    return listed(situation.topology.domain_of[cpu].label for cpu in sorted(cpus))


def thread_pins(situation: Situation, job: Job, allocation: Allocation, cleared: CpuSet = frozenset()) -> Layout:
    """Only on `cleared` CPUs is a core said to be a thread's own."""
    entries = []
    for selector, groups in _entries(situation, allocation.masks).items():
        cpus = [cpu for group in groups for cpu in allocation.masks[group]]
        if groups[0] in allocation.dedicated:
            how = _how_dedicated(situation, groups, allocation, cleared.issuperset(cpus))
            reason = f"{how}{_where(situation, cpus)}{_why_there(situation, job, allocation, cpus)}"
        elif allocation.dedicated:
            reason = f"Needs no core to itself, so it shares the spare ones{_where(situation, cpus)}"
        else:
            reason = "There is no core to spare for each of its threads, so the scheduler shares these out"
        entries.append(pin(selector, cpus, reason, spread=len(groups) > 1))
    return joined([*entries, memory_moves(job.owners, allocation.memory_moves)])


def memory_moves(owners: Iterable[Owner], nodes: Mapping[int, int]) -> Layout:
    moves = []
    for owner in owners:
        if owner.memory and (node := nodes.get(owner.pid)) is not None:
            key = selector_key("memory", owner.selector)
            size = rough_size(owner.memory.outside({node}))
            reason = f"Its threads run on node {node}, so {size} of its memory moves there"
            moves.append(Layout(settings={key: str(node)}, reasons={key: reason}))
    return joined(moves)


def queue_pins(situation: Situation, feed: Feed, deal: Deal, reason: str | None = None) -> Layout:
    reason, inventory = reason or _why_queues(situation, feed, deal), situation.inventory
    is_one_name = inventory.ports_of(feed.name) == tuple(feed.ports)
    entries, turn, queues = [], 0, feed.queues
    for name in [feed.name] if is_one_name else feed.ports:
        entries.append(pin(Selector("nic", name), deal.cpus[turn:] + deal.cpus[:turn], reason, spread=True))
        turn = (turn + len(inventory.queues.get(name, ()))) % len(deal.cpus)
    apart = "Round robin would put this busy queue with another"
    entries += [
        pin(selector_for(queues[at][0], inventory), [cpu], apart) for at, cpu in sorted(deal.exceptions.items())
    ]
    follows = "Threaded NAPI does the work of these IRQs, so it goes with them"
    return joined([*entries, *(pin(selector_for(each, inventory), deal.cpus, follows) for each in feed.napi_threads)])


def pins_as_they_are(situation: Situation, jobs: Iterable[Job], feeds: Iterable[Feed]) -> Layout:
    """For those that are pinned and stay, so that a layout says all of a path, and can be exported."""
    entries = []
    for job in jobs:
        masks = {group: {thread.allowed for thread in group.threads} for group in job.groups}
        pinned = {
            group: mask
            for group, each in masks.items()
            if len(each) == 1 and group.threads[0].tid in situation.claims and (mask := each.pop())
        }
        entries.append(thread_pins(situation, job, Allocation(pinned, frozenset(pinned))))
    for feed in feeds:
        known = [frozenset().union(*(irq.allowed or () for irq in queue)) for queue in feed.queues]
        cpus = [min(each) for each in known if len(each) == 1]
        deal = Deal(tuple(dict.fromkeys(cpus)), {})
        is_round_robin = len(cpus) == len(known) and cpus == list(map(deal.cpu_of, range(len(cpus))))
        if feed.can_move and is_round_robin and feed.cpus.issuperset(cpus):
            entries.append(queue_pins(situation, feed, deal, "Left as pinned"))
    return joined(entries)


def irq_pins(situation: Situation, moves: Mapping[Irq, int], reason: str) -> Layout:
    return joined(pin(selector_for(irq, situation.inventory), [cpu], reason) for irq, cpu in moves.items())


def _entries(situation: Situation, masks: Mapping[ThreadGroup, CpuSet]) -> dict[Selector, list[ThreadGroup]]:
    """Where each of a VM's vCPUs or IOThreads has a CPU, or all have one mask, one entry says it all."""
    kinds: dict[Selector, list[ThreadGroup]] = {}
    for group in sorted(masks, key=lambda group: (group.owner.pid, group.vcpu is not None, group.vcpu or 0)):
        is_numbered = group.selector.part in ("vcpu", "iothread")
        kinds.setdefault(group.selector._replace(detail=None) if is_numbered else group.selector, []).append(group)
    entries = {}
    for whole, groups in kinds.items():
        by_key = {group.threads[0].key: group for group in groups}
        keys = [hop.key for hop in match(whole, situation.inventory)]
        distinct = {masks[group] for group in groups}
        if by_key.keys() == set(keys) and len(distinct) == 1:
            entries[whole] = groups[:1]
        elif by_key.keys() == set(keys) and len(distinct) == len(groups) == sum(map(len, distinct)):
            entries[whole] = [by_key[key] for key in keys]
        else:
            entries.update({group.selector: [group] for group in groups})
    return entries


def _where(situation: Situation, cpus: Iterable[int]) -> str:
    """Empty on a machine with one domain."""
    return f" in {domain_labels(situation, cpus)}" if len(situation.topology.domains) > 1 else ""


def _how_dedicated(situation: Situation, groups: list[ThreadGroup], allocation: Allocation, is_own: bool) -> str:
    cpus = frozenset().union(*(allocation.masks[group] for group in groups))
    cores, vm = len(situation.cores_in(cpus)), groups[0].owner.vm
    if all(thread.allowed == allocation.masks[group] for group in groups for thread in group.threads):
        return "Left as pinned"
    whose = "" if not is_own else " of their own" if len(groups) > 1 else " of its own"
    if vm and cores < len(groups):
        pairs = "Paired as in the guest" if vm.threads_per_core > 1 else "With the quiet ones paired on SMT siblings"
        return f"{pairs}, on {counted(cores, 'core')}{whose}"
    if len(groups) > 1:
        return f"On cores{whose}" if is_own else "One to a core"
    return f"On a core{whose}" if cores == 1 else f"For the load of its threads, on {cores} cores{whose}"


def _why_there(situation: Situation, job: Job, allocation: Allocation, cpus: list[int]) -> str:
    topology, home = situation.topology, situation.topology.domain_of[cpus[0]]
    queues = [core[0] for cores in allocation.queue_cores.values() for core in cores]
    sizes, nodes = set(topology.l3_bytes.values()), {topology.by_id[cpu].node for cpu in cpus}
    memories = [each.memory for each in job.owners if each.memory and each.pid not in allocation.memory_moves]
    reasons = {
        f"which has the largest L3 ({binary_size(max(sizes, default=0))})": (
            len(sizes) > 1 and home.l3_bytes == max(sizes) and home.cpus.issuperset(cpus)
        ),
        "among the P cores": bool(topology.slow) and topology.slow.isdisjoint(cpus),
        "with the IRQs": bool(queues) and len(topology.domains) > 1 and home.cpus.issuperset([*cpus, *queues]),
        "on the NIC's node": not queues and nodes <= job.nic_nodes,
        "near its memory": len(situation.nodes) > 1 and any({each.main_node} == nodes for each in memories),
    }
    return "".join(f", {reason}" for reason, holds in reasons.items() if holds)


def _why_queues(situation: Situation, feed: Feed, deal: Deal) -> str:
    cores = len(situation.cores_in(deal.cpus))
    is_near = feed.node is not None and situation.nodes[feed.node].issuperset(deal.cpus)
    where = counted(cores, "core") + _where(situation, deal.cpus) + (", on the NIC's node" if is_near else "")
    if len(feed.queues) == 1:
        return f"Its one queue on {where}"
    if not deal.is_beside_consumer:
        return f"The queues across {where}" + ("" if is_near or feed.node is None else ": its node has too few")
    if situation.goal != "latency":
        return f"Every queue on {where}, left free since the next connection may hash to any"
    load = f"softirqs that take {situation.softirq_load(feed.irqs):.0%} of a CPU" if situation.rates.seconds else None
    speed = max((nic.speed or 0 for nic in situation.nics_of(feed)), default=0)
    needs = [
        load,
        f"a {speed / 1000:g} Gb/s link" if speed else None,
        "others who share it" * (len(feed.consumers) > 1),
    ]
    return f"Every queue on {where}" + (f", sized for {listed(filter(None, needs))}" if any(needs) else "")
