"""Clearing cores: moving everything that can move off them."""

from collections.abc import Iterator

from tuitune.discover.scope import Part
from tuitune.model.cpus import CpuSet, format_cpus, format_mask
from tuitune.model.devices import Irq
from tuitune.model.errors import InputError
from tuitune.model.inventory import Hop, Inventory
from tuitune.model.layout import SettingKey, SettingValue
from tuitune.model.naming import label_for
from tuitune.model.text import counted
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import Command, Note, Planning, ResolvedSetting, Topic
from tuitune.settings.kinds.cpu import CpuSetting
from tuitune.settings.knobs.default_irq_cpus import DefaultIrqCpus
from tuitune.settings.pins import pin_change, why_unmovable
from tuitune.settings.values import Switch

_NAMED_IN_A_NOTE = 3


class Clear(CpuSetting):
    """All cleared CPUs are planned together, with the first of them, so that nothing is moved from one to another."""

    phase = Phase.PINS
    parts = Part.TOPOLOGY | Part.HOST | Part.IRQS | Part.VMS | Part.ALL_THREADS
    topic = Topic.CLEARING
    concerns_irqs = is_placement = True

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        default = inventory.host.default_irq_cpus
        return default is not None and int(target) not in default

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        if not entry.value:
            if self.current(entry.target, planning.inventory):
                yield Note("turning this off moves nothing back; a revert does")
            return
        inventory, cleared = planning.inventory, planning.cpus_with(self.name)
        if any(sibling not in cleared for sibling in inventory.topology.core_of[int(entry.target)]):
            yield Note("an SMT sibling is not cleared, and what runs there still competes for the core")
        if int(entry.target) != min(cleared):
            return
        refuge = inventory.topology.unpinned - cleared
        if not refuge:
            raise InputError("that leaves no CPU for everything else")
        if (default := inventory.host.default_irq_cpus) is not None:
            after = format_cpus(_without(default, cleared, refuge, inventory))
            yield Change(DefaultIrqCpus(), "default IRQ affinity", format_cpus(default), after, entry.key, self.phase)
        yield from _moves(entry.key, cleared, refuge, inventory)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        inventory, cleared = planning.inventory, planning.cpus_with(self.name)
        if entry.value and int(entry.target) == min(cleared):
            refuge = inventory.topology.unpinned - cleared
            default = _without(inventory.host.default_irq_cpus or inventory.topology.online, cleared, refuge, inventory)
            yield ("clear_cpus", format_cpus(cleared), format_cpus(refuge), format_mask(default))


def _without(mask: CpuSet, cleared: CpuSet, refuge: CpuSet, inventory: Inventory) -> CpuSet:
    return (mask & inventory.topology.online) - cleared or refuge if mask & cleared else mask


def _moves(key: SettingKey, cleared: CpuSet, refuge: CpuSet, inventory: Inventory) -> Iterator[Change | Note]:
    staying: list[Hop] = []
    for hop in inventory.hops.values():
        if not hop.allowed or hop.allowed.isdisjoint(cleared) or _is_kernels_own(hop, inventory):
            continue
        if not isinstance(hop, Irq) and hop.is_pmd:
            yield Note(f"{label_for(hop, inventory)} stays: Open vSwitch places its PMD threads")
            continue
        cpus = _without(hop.allowed, cleared, refuge, inventory)
        if not isinstance(hop, Irq) and hop.cpuset is not None:
            cpus &= hop.cpuset
        if cpus and why_unmovable(hop) is None:
            yield pin_change(hop, cpus, key, inventory)
        elif not isinstance(hop, Irq) or (hop.effective or hop.allowed) & cleared:
            staying.append(hop)
    if staying:
        names = [label_for(hop, inventory) for hop in staying[:_NAMED_IN_A_NOTE]]
        more = f" and {counted(len(staying) - len(names), 'other')}" if len(staying) > len(names) else ""
        causes = dict.fromkeys(_why_staying(hop, refuge) for hop in staying[:_NAMED_IN_A_NOTE])
        yield Note(f"{', '.join(names)}{more} cannot leave: {', or '.join(causes)}")


def _why_staying(hop: Hop, refuge: CpuSet) -> str:
    return "kernel-managed" if isinstance(hop, Irq) else why_unmovable(hop) or f"held by {hop.cpuset_against(refuge)}"


def _is_kernels_own(hop: Hop, inventory: Inventory) -> bool:
    """A vhost thread is the kernel's on older kernels, but it does a VM's work."""
    if isinstance(hop, Irq) or hop.tid in inventory.vm_of_thread:
        return False
    process = inventory.process_by_pid.get(hop.pid)
    return process is not None and process.kernel


SETTINGS = (
    Clear("clear", Switch(), "Moves every movable IRQ and user thread off these CPUs, and keeps new IRQs away."),
)
