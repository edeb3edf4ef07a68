"""Whom a request is about."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tuitune.advice.finding import listed
from tuitune.advice.request import Request
from tuitune.advice.situation import Feed, Owner, Situation
from tuitune.advice.suggest.review import faults_of
from tuitune.model.devices import Irq
from tuitune.model.errors import InputError
from tuitune.model.inventory import Hop, HopKey, Inventory
from tuitune.model.matching import find_vm, match, why_absent
from tuitune.model.rates import ACTIVE_LOAD
from tuitune.model.selectors import Selector


class Subjects(NamedTuple):
    owners: list[Owner]
    ports: frozenset[str]
    linked: bool = False  # the operator has said that these ports feed these owners
    all_idle: bool = False  # nothing was busy, so everything was taken
    at_fault: frozenset[HopKey] | None = None  # what findings name, or None where all may be moved

    def questions(self, hops: Iterable[Hop]) -> bool:
        """Whether these may be moved for a shorter distance alone, though they are pinned."""
        return self.at_fault is None or any(hop.key in self.at_fault for hop in hops)

    def feeds(self, situation: Situation) -> list[Feed]:
        return [feed for feed in situation.feeds if self.ports.intersection(feed.ports)]


def choose_subjects(situation: Situation, request: Request) -> Subjects:
    owners = _named_owners(situation, request)
    if request.nic is not None:
        ports = _with_their_bonds(situation.inventory, request.nic).intersection(situation.inventory.queues)
        if not ports:
            raise InputError(why_absent(Selector("nic", request.nic), situation.inventory))
        if owners or request.goal == "spread":
            return Subjects(owners, ports, linked=True)
        feeds = [feed for feed in situation.feeds if ports.intersection(feed.ports) and situation.fits_one_domain(feed)]
        fed = [owner for feed in feeds for owner in situation.busy_consumers(feed)]
        floating = [owner for owner in fed if not any(thread.tid in situation.claims for thread in owner.threads)]
        return Subjects(_once_each(floating), ports)
    if not owners:
        return _whole_host(situation)
    feeds = [feed for feed in situation.feeds if any(feed.consumers.keys() & owner.pids for owner in owners)]
    return Subjects(owners, _ports([feed for feed in feeds if feed in situation.busy_feeds] or feeds))


def as_one(owners: list[Owner]) -> Owner:
    """The processes that one selector names. What they share counts once."""
    memories = [owner.memory for owner in owners if owner.memory]
    memory = max(memories, key=lambda each: (each.has_vfio, each.total), default=None)
    if memory and len(memories) > 1:
        by_node = sum((Counter(each.by_node) for each in memories), Counter[int]())
        total = sum(each.total - each.shared for each in memories) + memory.shared
        sizes = {node: size * total // by_node.total() for node, size in by_node.items()}
        memory = replace(memory, total=total, by_node=sizes)
    return owners[0]._replace(threads=tuple(thread for owner in owners for thread in owner.threads), memory=memory)


def _with_their_bonds(inventory: Inventory, name: str) -> frozenset[str]:
    """A flow may hash or fail over to any port of a bond, so none is planned alone."""
    ports = frozenset(inventory.ports_of(name))
    bonds = (inventory.ports_of(nic.name) for nic in inventory.nics if nic.kind == "bond")
    return ports.union(*(bonded for bonded in bonds if ports.intersection(bonded)))


def _named_owners(situation: Situation, request: Request) -> list[Owner]:
    inventory, owners = situation.inventory, []
    if request.vm is not None:
        vm = find_vm(request.vm, inventory)
        if vm is None:
            running = listed(each.name for each in inventory.vms) or "none"
            raise InputError(f"{why_absent(Selector('vm', request.vm), inventory)} (running VMs: {running})")
        owners.append(situation.owners[vm.pid])
    for selector in request.processes:
        if selector.name.endswith(".slice") and selector.kind == "unit":
            raise InputError(f"{selector} holds other units, which should not share a few cores; plan for one of them")
        pids = dict.fromkeys(hop.pid for hop in match(selector, inventory) if not isinstance(hop, Irq))
        if vms := [inventory.vm_of_thread[pid].name for pid in pids if pid in inventory.vm_of_thread]:
            verb = "holds" if selector.is_whole_cgroup else "is"
            raise InputError(f"{selector} {verb} a VM's process; use --vm {vms[0]}")
        if not (processes := [situation.owners[pid] for pid in pids if pid in situation.owners]):
            raise InputError(why_absent(selector, inventory))
        if any(not owner.pids.isdisjoint(pids) for owner in owners):
            raise InputError(f"{selector} overlaps another target; name only one of them")
        owners.append(as_one(processes)._replace(name=selector.name, selector=selector))
    return owners


def _whole_host(situation: Situation) -> Subjects:
    """What is busy, and what a finding wants placed. Where nothing is known to be busy, every VM and port in use."""
    vms = [owner for owner in situation.owners.values() if owner.vm]
    feeds = situation.busy_feeds
    busy = [owner for owner in vms if situation.cores_needed(owner)]
    if situation.goal == "latency":
        # A few packets a second can be what a busy VM waits for.
        feeds = [feed for feed in situation.feeds if feed in feeds or situation.busy_consumers(feed)]
    # A consumer that something else holds back, such as a slow link, still needs a core kept free of the queues.
    consumers = (situation.owners[pid] for feed in feeds for pid in feed.consumers)
    busy += [each for each in consumers if not each.vm and max(map(situation.load, each.threads)) >= ACTIVE_LOAD]
    if all_idle := not (busy or feeds):
        busy = vms
        unused = {nic.name for nic in situation.inventory.nics if nic.up is False or nic.kind == "vf"}
        feeds = [feed for feed in situation.feeds if feed.consumers or not unused.issuperset(feed.ports)]
    faults = [each for each in faults_of(situation).values() if isinstance(each.fix, Request)]
    keys = sorted({key for each in faults for key in each.hops})
    for hop in (situation.inventory.hops[key] for key in keys):
        if isinstance(hop, Irq):
            feeds = feeds + [feed for feed in situation.feeds if hop.nic in feed.ports and hop.queue is not None]
        elif hop.role or not situation.topology.is_unpinned(hop.allowed or situation.topology.online):
            busy.append(situation.owner_of(hop))
    # No finding can speak for queues that are not known to be busy.
    idle = [irq.key for feed in feeds for irq in feed.irqs] if all_idle else []
    # That a thread which floats was seen beside an IRQ is chance, and no reason to move one that is pinned.
    lasting = (each for each in faults if all(kind == "irq" or tid in situation.claims for kind, tid in each.hops))
    at_fault = frozenset(idle).union((key for key in keys if key[0] != "irq"), *(each.hops for each in lasting))
    return Subjects(_once_each(busy), _ports(feeds), False, all_idle, at_fault)


def _once_each(owners: Iterable[Owner]) -> list[Owner]:
    return [owner for _, owner in sorted({owner.pid: owner for owner in owners}.items())]


def _ports(feeds: list[Feed]) -> frozenset[str]:
    return frozenset(port for feed in feeds for port in feed.ports)
