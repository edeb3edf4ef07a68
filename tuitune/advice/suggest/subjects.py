"""Whom a request is about."""

from typing import NamedTuple

from tuitune.advice.finding import listed
from tuitune.advice.request import Request
from tuitune.advice.rules import placement
from tuitune.advice.situation import Feed, Owner, Situation
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.matching import find_vm, why_absent
from tuitune.model.naming import selector_for_process
from tuitune.model.rates import ACTIVE_LOAD
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread


class Tenant(NamedTuple):
    """A VM, or the processes that one selector names."""

    pids: tuple[int, ...]
    selector: Selector | None  # None for a VM
    whole: bool  # otherwise only what is pinned already gets a core


class Subjects(NamedTuple):
    tenants: list[Tenant]
    ports: frozenset[str]
    linked: bool = False  # the operator has said that these ports feed these tenants
    all_idle: bool = False  # nothing was busy, so everything was taken


def choose_subjects(situation: Situation, request: Request) -> Subjects:
    tenants = _named_tenants(situation, request)
    if request.nic is not None:
        ports = _with_their_bonds(situation.inventory, request.nic).intersection(situation.inventory.queues)
        if not ports:
            raise InputError(why_absent(Selector("nic", request.nic), situation.inventory))
        if tenants or request.goal == "spread":
            return Subjects(tenants, ports, linked=True)
        feeds = [feed for feed in situation.feeds if ports.intersection(feed.ports) and situation.fits_one_domain(feed)]
        owners = [owner for feed in feeds for owner in situation.busy_consumers(feed)]
        floating = [owner for owner in owners if not any(thread.tid in situation.claims for thread in owner.threads)]
        return Subjects(_tenants(situation, floating, []), ports)
    if not tenants:
        return _whole_host(situation)
    feeds = [feed for feed in situation.feeds if any(pid in feed.consumers for each in tenants for pid in each.pids)]
    return Subjects(tenants, _ports([feed for feed in feeds if feed in situation.busy_feeds] or feeds))


def _with_their_bonds(inventory: Inventory, name: str) -> frozenset[str]:
    """A flow may hash or fail over to any port of a bond, so none is planned alone."""
    ports = frozenset(inventory.ports_of(name))
    bonds = (inventory.ports_of(nic.name) for nic in inventory.nics if nic.kind == "bond")
    return ports.union(*(bonded for bonded in bonds if ports.intersection(bonded)))


def _named_tenants(situation: Situation, request: Request) -> list[Tenant]:
    inventory, tenants = situation.inventory, []
    if request.vm is not None:
        vm = find_vm(request.vm, inventory)
        if vm is None:
            running = listed(each.name for each in inventory.vms) or "none"
            raise InputError(f"{why_absent(Selector('vm', request.vm), inventory)} (running VMs: {running})")
        tenants.append(Tenant((vm.pid,), None, True))
    if request.process is not None:
        selector = Selector("process", request.process)
        pids = tuple(process.pid for process in inventory.processes_by_name.get(request.process, ()))
        if vms := [inventory.vm_of_thread[pid].name for pid in pids if pid in inventory.vm_of_thread]:
            raise InputError(f"{selector} is a VM's process; use --vm {vms[0]}")
        if not (pids := tuple(pid for pid in pids if pid in situation.owners)):
            raise InputError(why_absent(selector, inventory))
        tenants.append(Tenant(pids, selector, True))
    return tenants


def _whole_host(situation: Situation) -> Subjects:
    """What is busy, and what is pinned wrongly. Where nothing is known to be busy, every VM and every port in use."""
    vms = [owner for owner in situation.owners.values() if owner.vm]
    feeds = situation.busy_feeds
    busy = [owner for owner in vms if situation.cores_needed(owner)]
    if situation.goal == "latency":
        # A few packets a second can be what a busy VM waits for.
        feeds = [feed for feed in situation.feeds if feed in feeds or situation.busy_consumers(feed)]
    # A consumer that something else holds back, such as a slow link, still needs a core kept free of the queues.
    consumers = (situation.owners[pid] for feed in feeds for pid in feed.consumers)
    busy += [
        owner
        for owner in consumers
        if situation.cores_needed(owner)
        or (not owner.vm and any(situation.load(thread) >= ACTIVE_LOAD for thread in owner.threads))
    ]
    if all_idle := not (busy or feeds):
        busy = vms
        unused = {nic.name for nic in situation.inventory.nics if nic.up is False or nic.kind == "vf"}
        feeds = [feed for feed in situation.feeds if feed.consumers or not unused.issuperset(feed.ports)]
    rules = (placement.pins_overlap, placement.smt_mismatch, placement.irq_shares_core)
    keys = {key for rule in rules for each in rule(situation) if each.severity != "info" for key in each.hops}
    hops = (situation.inventory.hops[key] for key in sorted(keys))
    misplaced = [situation.owner_of(hop) for hop in hops if isinstance(hop, Thread)]
    return Subjects(_tenants(situation, busy, misplaced), _ports(feeds), all_idle=all_idle)


def _tenants(situation: Situation, whole: list[Owner], in_part: list[Owner]) -> list[Tenant]:
    inventory, wholes = situation.inventory, {owner.pid for owner in whole}
    owners = {owner.pid: owner for owner in (*whole, *in_part)}
    return [
        Tenant(
            (pid,), None if owner.vm else selector_for_process(inventory.process_by_pid[pid], inventory), pid in wholes
        )
        for pid, owner in sorted(owners.items())
    ]


def _ports(feeds: list[Feed]) -> frozenset[str]:
    return frozenset(port for feed in feeds for port in feed.ports)
