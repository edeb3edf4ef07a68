"""The machine as a layout would leave it."""

from dataclasses import replace
from typing import TypeVar

from tuitune.model.assignment import assign
from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.devices import Irq, Nic
from tuitune.model.host import CpuPower, Host, Hugepages
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Layout, SettingKey, SettingValue
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.settings.change import Plan
from tuitune.settings.declaration import Planning, ResolvedSetting
from tuitune.settings.kinds.cpu import disabled_states
from tuitune.settings.kinds.host import HugepageCount
from tuitune.settings.kinds.nic import shrinking_above
from tuitune.settings.knobs.irqbalance import STOP_KEY
from tuitune.settings.overlaps import resolve
from tuitune.settings.planning import plan_settings
from tuitune.settings.table import declaration_of

Holder = TypeVar("Holder", Process, Vm)


def project(inventory: Inventory, layout: Layout) -> Inventory:
    """Queues that a channel change would create are not invented. Raises InputError."""
    if not layout:
        return inventory
    masks = _cleared(layout, inventory) | {key: each.cpus for key, each in assign(layout.pins, inventory).items()}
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
        processes=tuple(_with_threads(process, masks, inventory) for process in inventory.processes),
        vms=tuple(_with_threads(vm, masks, inventory) for vm in inventory.vms),
    )
    return _with_settings(moved, entries)


def reach(thread: Thread, inventory: Inventory) -> CpuSet:
    """Where a pin can put it. libvirt moves its own cpusets."""
    vm = inventory.vm_of_thread.get(thread.tid)
    return inventory.topology.online if thread.cpuset is None or (vm and vm.manager == "libvirt") else thread.cpuset


def _cleared(layout: Layout, inventory: Inventory) -> dict[HopKey, CpuSet]:
    plan = Plan()
    clearing = {key: value for key, value in layout.settings.items() if key.name == "clear"}
    plan_settings(Layout(settings=clearing), inventory, plan)
    return {change.hop: parse_cpus(change.after) for change in plan.changes if change.hop}


def _moved_irq(irq: Irq, cpus: CpuSet, inventory: Inventory) -> Irq:
    usable = cpus & inventory.topology.online
    if irq.movable is False or not usable:
        return irq
    stays = irq.effective and irq.effective <= usable
    return irq._replace(allowed=usable, effective=irq.effective if stays else usable if len(usable) == 1 else None)


def _with_threads(holder: Holder, masks: dict[HopKey, CpuSet], inventory: Inventory) -> Holder:
    def moved(thread: Thread) -> Thread:
        usable = masks[thread.key] & reach(thread, inventory) if thread.key in masks else None
        return thread._replace(allowed=usable) if usable and thread.movable else thread

    return holder._replace(threads=tuple(map(moved, holder.threads))) if holder.threads else holder


def _with_settings(inventory: Inventory, entries: dict[SettingKey, ResolvedSetting]) -> Inventory:
    nics, power, host = dict(inventory.nic_by_name), dict(inventory.power), inventory.host
    planning = Planning(inventory, entries)
    for key, (_, _, value) in entries.items():
        if key.section == "nic" and key.subject in nics and isinstance(value, int):
            _set_nic(nics, key.subject, key.name, int(value))
        elif key.section == "cpu" and (cpu := int(key.subject)) in power:
            power[cpu] = _with_idle_states(power[cpu], disabled_states(cpu, planning))
        else:
            host = _set_host(host, key, value)
    return replace(inventory, nics=tuple(nics.values()), power=power, host=host) if entries else inventory


def _set_nic(nics: dict[str, Nic], name: str, setting: str, value: int) -> None:
    nic = nics[name]
    if setting == "mtu":
        shrunk = [upper.name for upper in shrinking_above(nic, value, nics.values())]
        for each in (name, *(nic.lower if nic.kind == "bond" else ()), *shrunk):
            if each in nics:
                nics[each] = nics[each]._replace(mtu=value)
    elif setting in nic.ethtool:
        nics[name] = nic._replace(ethtool={**nic.ethtool, setting: value})


def _with_idle_states(power: CpuPower, disabled: list[str]) -> CpuPower:
    states = (state._replace(disabled=state.name in disabled) for state in power.idle_states)
    return power._replace(idle_states=tuple(states))


def _set_host(host: Host, key: SettingKey, value: SettingValue) -> Host:
    if key == STOP_KEY:
        return host._replace(irqbalance=None)
    if (key.section, key.name) == ("haltpoll", "enabled"):
        return host._replace(idle_driver="haltpoll" if value else "none")
    if isinstance(setting := declaration_of(key), HugepageCount) and isinstance(value, int):
        pool = Hugepages(int(key.subject.removeprefix("node")), setting.size_kib, value, value)
        return host._replace(hugepages=(*(other for other in host.hugepages if other[:2] != pool[:2]), pool))
    return host
