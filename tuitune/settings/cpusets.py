"""Pins of whole units and containers. Each becomes a cpuset, which also holds what starts there later."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tuitune.model.assignment import Assignment, breadth_of
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.groups import CpusetLimit, Group, is_within
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Placement
from tuitune.model.naming import label_for_group
from tuitune.model.notable import is_pinned
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread
from tuitune.settings.change import Change, Phase, Plan
from tuitune.settings.knobs.cgroups.cpusets import ANY, CgroupCpus, CpusetTree, cpuset_value
from tuitune.settings.knobs.cgroups.own_masks import has_own_mask

# The runtime's own cgroup inside a container's, to which it gives a cpuset too.
_INNER_CGROUPS = {"proxmox": "ns", "podman": "container"}


class GroupPin(NamedTuple):
    group: Group
    selector: Selector
    cpus: CpuSet


def plan_cpusets(
    pins: Mapping[Selector, Placement], assignments: Mapping[HopKey, Assignment], inventory: Inventory, plan: Plan
) -> list[Assignment]:
    """Returns the assignments with each thread as the new cpusets will leave it."""
    changes: list[Change] = []
    planned: dict[int, dict[str, CpuSet]] = {}  # for each thread, by cgroup
    for pin, cpus in group_cpusets(pins, assignments, inventory):
        label, threads = label_for_group(pin.group), _threads_of(pin.group, inventory)
        if not pin.group.takes_cpuset:
            plan.notes.append(_why_thread_by_thread(pin.group))
            continue
        if cpus != pin.cpus:
            plan.notes.append(
                f"the cpuset of {label} is {format_cpus(cpus)}, to leave room for the pins inside it; "
                "what is started there from outside can use all of that"
            )
        own = list(_changes(pin, cpus, threads, inventory))
        plan.notes += _warnings(pin.group, cpus, inventory) if own else ()
        changes += [change for _, change in own]
        for thread in threads:
            planned.setdefault(thread.tid, {}).update({cgroup: cpus for cgroup, _ in own})
    if changes:
        units = (change.knob.unit for change in changes if isinstance(change.knob, CgroupCpus))
        # A scope is never started again, so its warning is not worth a reload.
        tree = CpusetTree(any(unit and not unit.endswith(".scope") for unit in units))
        plan.changes += [changes[0]._replace(keeps=((tree, "the tree of cpusets"),)), *changes[1:]]
    return [
        each._replace(hop=_confined(each.hop, planned[each.hop.tid], inventory))
        if isinstance(each.hop, Thread) and planned.get(each.hop.tid)
        else each
        for each in assignments.values()
    ]


def group_cpusets(
    pins: Mapping[Selector, Placement], assignments: Mapping[HopKey, Assignment], inventory: Inventory
) -> Iterator[tuple[GroupPin, CpuSet]]:
    """Each with the cpuset that it needs, which has room for the pins inside it."""
    group_pins = _group_pins(pins, inventory)
    for pin in group_pins.values():
        inner = {group_pins[each.cgroup].cpus for each in _inside(pin.group, inventory) if each.cgroup in group_pins}
        yield pin, pin.cpus.union(*inner, *{assignments[each.key].cpus for each in _threads_of(pin.group, inventory)})


def _threads_of(group: Group, inventory: Inventory) -> list[Thread]:
    return [thread for process in inventory.groups[group] for thread in process.threads]


def _group_pins(pins: Mapping[Selector, Placement], inventory: Inventory) -> dict[str, GroupPin]:
    """By cgroup, each after its parent."""
    found: dict[str, GroupPin] = {}
    for selector in sorted((each for each in pins if each.is_whole_cgroup), key=lambda each: breadth_of(each, 0)):
        cpus = frozenset(pins[selector].cpus) or inventory.topology.unpinned
        for group in selector.traits.groups(selector.name, inventory):
            found.setdefault(group.cgroup, GroupPin(group, selector, cpus))
    return dict(sorted(found.items()))


def _inside(group: Group, inventory: Inventory) -> set[Group]:
    members = inventory.groups[group]
    return {each for process in members for each in process.groups if is_within(each.cgroup, group.cgroup)}


def _changes(pin: GroupPin, cpus: CpuSet, threads: list[Thread], inventory: Inventory) -> Iterator[tuple[str, Change]]:
    group, topology = pin.group, inventory.topology
    written = dict(limit for thread in threads for limit in thread.cpusets)
    knobs = {CgroupCpus(group.cgroup, group.unit): label_for_group(group)}
    if (name := _INNER_CGROUPS.get(group.manager)) and written.get(f"{group.cgroup}/{name}"):
        knobs[CgroupCpus(f"{group.cgroup}/{name}", None)] = f"{label_for_group(group)} ({name})"
    after = cpuset_value(cpus, topology.online)
    for knob, label in knobs.items():
        before = cpuset_value(written.get(knob.cgroup), topology.online)
        if before != after and not (before == ANY and cpus == topology.unpinned):
            change = Change(knob, f"{label} cpuset", before, after, pin.selector, Phase.FENCES)
            yield knob.cgroup, change._replace(owner=group.uid, reshapes=True)


def _confined(thread: Thread, planned: Mapping[str, CpuSet], inventory: Inventory) -> Thread:
    """A cpuset or a mask that has none of its parent's CPUs gets them all."""
    limits = tuple(CpusetLimit(*each) for each in sorted({**dict(thread.cpusets), **planned}.items()))
    cpuset = inventory.topology.online
    for limit in limits:
        cpuset = cpuset & limit.cpus or cpuset
    allowed = thread.allowed or cpuset
    follows = (thread.cpuset or inventory.topology.online) <= allowed
    return thread._replace(cpusets=limits, cpuset=cpuset, allowed=cpuset if follows else allowed & cpuset or cpuset)


def _why_thread_by_thread(group: Group) -> str:
    cause = f"user {group.uid} is not delegated cpusets" if group.uid else "there are no cgroup v2 cpusets here"
    return (
        f"{label_for_group(group)} is pinned thread by thread, since {cause}; "
        "its children inherit that, and a restart needs `apply --watch`"
    )


def _warnings(group: Group, cpus: CpuSet, inventory: Inventory) -> Iterator[str]:
    label = label_for_group(group)
    if group.is_rebalanced and group.manager == "proxmox":
        yield (
            f"Proxmox's pvestatd rebalances {label} within seconds, unless its configuration has a cpuset: "
            f"put `lxc.cgroup2.cpuset.cpus: {format_cpus(cpus)}` in /etc/pve/lxc/{group.id}.conf"
        )
    elif group.is_rebalanced:
        yield (
            f"the kubelet's static CPU manager keeps rewriting the cpusets inside {label}, and may give these CPUs "
            "to another pod: give the pod equal requests and limits of whole CPUs instead, "
            "and keep CPUs from pods with reservedSystemCPUs"
        )
    main = inventory.groups[group][0]
    if (group.unit or "").endswith(".service") and is_pinned(main, inventory.topology):
        first = main.threads[0]
        if has_own_mask(first) and cpus.isdisjoint(first.allowed or ()):
            yield (
                f"{label} has a mask of its own, {format_cpus(first.allowed or ())}. If that is its CPUAffinity=, "
                "it cannot be restarted until you change that or revert"
            )
