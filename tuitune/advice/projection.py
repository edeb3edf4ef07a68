"""The machine as a layout would leave it."""

from collections import Counter
from dataclasses import replace
from typing import TypeVar

from tuitune.model.assignment import assign
from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.devices import Irq
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.memory import Memory
from tuitune.model.scheduling import Scheduling
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.settings.change import Plan
from tuitune.settings.declaration import Planning, Projection, ResolvedSetting
from tuitune.settings.overlaps import resolve
from tuitune.settings.planning import plan_groups, plan_settings
from tuitune.settings.table import declaration_of

Holder = TypeVar("Holder", Process, Vm)


def project(inventory: Inventory, layout: Layout) -> Inventory:
    """Queues that a channel change would create are not invented. Raises InputError."""
    if not layout:
        return inventory
    pins = {selector: place.on(inventory.topology) for selector, place in layout.pins.items()}
    assignments = list(plan_groups(pins, assign(pins, inventory), inventory, Plan()))
    masks = _placed_by_settings(layout, inventory) | {each.hop.key: each.cpus for each in assignments}
    # A pin of a whole unit or container moves the cpuset too.
    confined = {each.hop.key: each.hop for each in assignments if isinstance(each.hop, Thread)}
    entries = resolve(layout.settings, inventory)
    if not masks:
        return _with_settings(inventory, entries)
    host = inventory.host
    if host.irqbalance and host.irqbalance.banned is not None:
        # An apply bans what it pins.
        pinned = {number for kind, number in masks if kind == "irq"}
        host = host._replace(irqbalance=host.irqbalance._replace(banned=host.irqbalance.banned | pinned))
    moved = replace(
        inventory,
        host=host,
        irqs=tuple(_moved_irq(irq, masks[irq.key], inventory) if irq.key in masks else irq for irq in inventory.irqs),
        processes=tuple(_with_threads(process, masks, confined, inventory) for process in inventory.processes),
        vms=tuple(_with_threads(vm, masks, confined, inventory) for vm in inventory.vms),
    )
    return _with_settings(moved, entries)


def reach(thread: Thread, inventory: Inventory) -> CpuSet:
    """Where a pin can put it. libvirt moves its own cpusets."""
    vm = inventory.vm_of_thread.get(thread.tid)
    return inventory.topology.online if thread.cpuset is None or (vm and vm.manager == "libvirt") else thread.cpuset


def _placed_by_settings(layout: Layout, inventory: Inventory) -> dict[HopKey, CpuSet]:
    plan = Plan()
    placing = {key: value for key, value in layout.settings.items() if declaration_of(key).is_placement}
    plan_settings(Layout(settings=placing), inventory, plan)
    return {change.hop: parse_cpus(change.after) for change in plan.changes if change.hop}


def _moved_irq(irq: Irq, cpus: CpuSet, inventory: Inventory) -> Irq:
    usable = cpus & inventory.topology.online
    if irq.movable is False or not usable:
        return irq
    stays = irq.effective and irq.effective <= usable
    return irq._replace(allowed=usable, effective=irq.effective if stays else usable if len(usable) == 1 else None)


def _with_threads(
    holder: Holder, masks: dict[HopKey, CpuSet], confined: dict[HopKey, Thread], inventory: Inventory
) -> Holder:
    def moved(thread: Thread) -> Thread:
        thread = confined.get(thread.key, thread)
        usable = masks[thread.key] & reach(thread, inventory) if thread.key in masks else None
        return thread._replace(allowed=usable) if usable and thread.movable else thread

    return holder._replace(threads=tuple(map(moved, holder.threads))) if holder.threads else holder


def _with_settings(inventory: Inventory, entries: dict[SettingKey, ResolvedSetting]) -> Inventory:
    if not entries:
        return inventory
    planning = Planning(inventory, entries)
    machine = Projection(dict(inventory.nic_by_name), dict(inventory.power), inventory.host)
    for key, entry in entries.items():
        declaration_of(key).project(entry, planning, machine)
    inventory = _with_memory(inventory, machine.memory) if machine.memory else inventory
    inventory = _with_scheduling(inventory, machine.scheduling) if machine.scheduling else inventory
    return replace(inventory, nics=tuple(machine.nics.values()), power=machine.power, host=machine.host)


def _with_scheduling(inventory: Inventory, by_tid: dict[int, Scheduling]) -> Inventory:
    def changed(holder: Holder) -> Holder:
        threads = (one._replace(**by_tid[one.tid]._asdict()) if one.tid in by_tid else one for one in holder.threads)
        return holder._replace(threads=tuple(threads))

    return replace(
        inventory, processes=tuple(map(changed, inventory.processes)), vms=tuple(map(changed, inventory.vms))
    )


def _with_memory(inventory: Inventory, moved: dict[int, Memory]) -> Inventory:
    arrived = Counter[int]()
    for pid, memory in moved.items():
        before = inventory.process_by_pid[pid].memory
        if before and not memory.hugetlb:
            arrived.update(memory.by_node)
            arrived.subtract(before.by_node)
    return replace(
        inventory,
        nodes=tuple(node._replace(free=node.free and max(0, node.free - arrived[node.id])) for node in inventory.nodes),
        processes=tuple(
            each._replace(memory=moved[each.pid]) if each.pid in moved else each for each in inventory.processes
        ),
        vms=tuple(vm._replace(memory=moved[vm.pid]) if vm.pid in moved else vm for vm in inventory.vms),
    )
