"""Everything that can be selected, as a tree: NICs, VMs, units, containers, processes and other devices."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from tuitune.model.devices import Irq, Nic
from tuitune.model.groups import Group
from tuitune.model.inventory import Hop, HopKey, Inventory
from tuitune.model.matching import match
from tuitune.model.naming import (
    group_of,
    label_for,
    label_for_group,
    label_for_process,
    selector_for,
    selector_for_group,
    selector_for_process,
    selector_for_vm,
)
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.model.text import natural_key, printable
from tuitune.settings.pins import why_unmovable

SourceKind = Literal["nic", "queue", "vm", "cgroup", "process", "device", "group", "hop"]


@dataclass(frozen=True, eq=False)
class Source:
    id: str  # the same from one inventory to the next
    kind: SourceKind
    label: str  # beneath its parent
    title: str  # on its own
    hops: Sequence[Hop]
    find_selectors: Callable[[], Iterable[Selector]]
    note: str = ""
    find_children: Callable[[], list["Source"]] | None = None
    pids: tuple[int, ...] = ()  # where it is whole processes, whose threads may not have been read

    @cached_property
    def selectors(self) -> tuple[Selector, ...]:
        return tuple(dict.fromkeys(self.find_selectors()))

    @cached_property
    def children(self) -> list["Source"]:
        return self.find_children() if self.find_children else []

    @cached_property
    def keys(self) -> frozenset[HopKey]:
        return frozenset(hop.key for hop in self.hops)

    @cached_property
    def numbers(self) -> frozenset[int]:
        """Its IRQ numbers or thread ids."""
        return frozenset(number for _, number in self.keys)

    @property
    def counts_interrupts(self) -> bool:
        return not self.pids and all(isinstance(hop, Irq) for hop in self.hops[:1])

    @cached_property
    def why_fixed(self) -> str | None:
        """Why none of it can move."""
        return why_unmovable(self.hops[0]) if self.hops and all(map(why_unmovable, self.hops)) else None


def source_of(hops: Sequence[Hop], inventory: Inventory, *, id: str = "", label: str = "", title: str = "") -> Source:
    """Any handful of hops. One hop names itself."""
    title = title or label_for(hops[0], inventory)
    return Source(
        id or "{}:{}".format(*hops[0].key),
        "group" if len(hops) > 1 else "hop",
        label or title,
        title,
        hops,
        lambda: (selector_for(hop, inventory) for hop in hops),
    )


def nic_sources(inventory: Inventory) -> list[Source]:
    bonds = [nic for nic in inventory.nics if nic.kind == "bond" and inventory.ports_of(nic.name)]
    bonded = {port for bond in bonds for port in inventory.ports_of(bond.name)}
    ports = sorted(set(inventory.queues) - bonded, key=natural_key)
    return [*(_bond(bond, inventory) for bond in bonds), *(_port(name, inventory) for name in ports)]


def vm_sources(inventory: Inventory) -> list[Source]:
    return [_vm(vm, inventory) for vm in sorted(inventory.vms, key=lambda vm: natural_key(vm.name))]


def device_sources(inventory: Inventory) -> list[Source]:
    """The IRQs that are neither a NIC's queues nor a VM's."""
    passed_through = {address for vm in inventory.vms for address in vm.vfio}
    devices: dict[str, list[Irq]] = {}
    for irq in inventory.irqs:
        if (irq.nic is None or irq.queue is None) and irq.pci not in passed_through:
            devices.setdefault(irq.device or irq.name, []).append(irq)
    return [_device(name, devices[name], inventory) for name in sorted(devices, key=natural_key)]


def process_source(process: Process, inventory: Inventory) -> Source:
    name = printable(process.name)
    threads = partial(_threads, process.threads, inventory) if len(process.threads) > 1 else None
    selectors = lambda: [selector_for_process(process, inventory)]  # noqa: E731
    note = str(process.pid)
    if group := group_of(process):
        note += f" in {printable(group.name)}" * (service_of(process) is None)
    title = label_for_process(process, inventory)
    return Source(
        f"pid:{process.pid}", "process", name, title, process.threads, selectors, note, threads, (process.pid,)
    )


def service_of(process: Process) -> Group | None:
    """Its container or service. A scope is left out: it is a login session, with the operator's shell in it."""
    group = group_of(process)
    return None if group is None or (group.kind == "unit" and group.name.endswith(".scope")) else group


def group_source(group: Group, inventory: Inventory) -> Source:
    selector, members = selector_for_group(group, inventory), inventory.groups[group]
    label = printable(group.name.removesuffix(".service") if group.kind == "unit" else group.name)
    note = {"kubernetes": "pod", "proxmox": f"CT {group.id}"}.get(group.manager, group.kind)
    # The program that was asked for is what the operator looks for, whatever its unit is called.
    if len(members) == 1 and members[0].name not in label:
        note += f" {members[0].name}"
    return Source(
        str(selector),
        "cgroup",
        label,
        label_for_group(group),
        [thread for process in members for thread in process.threads],
        lambda: [selector],
        printable(note),
        lambda: [process_source(process, inventory) for process in members],
        tuple(process.pid for process in members),
    )


def _named(selector: Selector, kind: SourceKind, label: str, title: str, inventory: Inventory) -> Source:
    return Source(str(selector), kind, label, title, match(selector, inventory), lambda: [selector])


def _bond(bond: Nic, inventory: Inventory) -> Source:
    name = printable(bond.name)
    return replace(
        _named(Selector("nic", bond.name), "nic", name, name, inventory),
        note="LACP" if bond.bond_mode == "802.3ad" else printable(bond.bond_mode or "bond"),
        find_children=lambda: [_port(port, inventory) for port in inventory.ports_of(bond.name)],
    )


def _port(port: str, inventory: Inventory) -> Source:
    name, nic = printable(port), inventory.nic_by_name.get(port, Nic(port))
    return replace(
        _named(Selector("nic", port), "nic", name, name, inventory),
        note="down" if nic.up is False else f"{nic.speed / 1000:g}G" if nic.speed else "",
        find_children=lambda: [_queue(port, *queue) for queue in inventory.queues.get(port, {}).items()],
    )


def _queue(port: str, number: int, irqs: Sequence[Irq]) -> Source:
    selector = Selector("nic", port, "queue", str(number))
    label = f"queue {number}"
    return Source(f"nic:{port}/queue:{number}", "queue", label, f"{printable(port)} {label}", irqs, lambda: [selector])


def _device(name: str, irqs: list[Irq], inventory: Inventory) -> Source:
    if len(irqs) == 1:
        return source_of(irqs, inventory)
    label = printable(name) + (" control" if irqs[0].nic else "")
    return replace(
        source_of(irqs, inventory, id=f"device:{name}", title=label),
        kind="device",
        find_children=lambda: [source_of([irq], inventory) for irq in irqs],
    )


def _vm(vm: Vm, inventory: Inventory) -> Source:
    whole, name = selector_for_vm(vm, inventory), printable(vm.name)
    roles = {thread.role for thread in vm.threads}
    # On an L3 box the busy roles get a core each, and the rest of the VM shares the box.
    parts = [
        whole._replace(part=role) for role in ("vcpu", "iothread") if role in roles and whole.traits.names_a == "vm"
    ]
    selectors = parts if parts and roles <= {"vcpu", "iothread"} else [*parts, whole]
    children = partial(_vm_parts, vm, whole, inventory)
    note = f"VM {printable(vm.vmid or '')}".strip() if whole.traits.names_a == "vm" else f"VM, pid {vm.pid}"
    return Source(str(whole), "vm", name, f"VM {name}", vm.threads, lambda: selectors, note, children)


def _vm_parts(vm: Vm, whole: Selector, inventory: Inventory) -> list[Source]:
    if whole.traits.names_a != "vm":
        return _threads(vm.threads, inventory)
    name = printable(vm.name)

    def part(role: str, label: str) -> Source:
        return _named(whole._replace(part=role), "group", label, f"{name} {label}", inventory)

    def members(hops: Iterable[Hop]) -> list[Source]:
        sources = (source_of([hop], inventory) for hop in hops)
        return [replace(one, id=str(one.selectors[0]), label=one.title.removeprefix(f"{name} ")) for one in sources]

    vcpus, vfio = part("vcpu", "vCPUs"), part("vfio", "vfio IRQs")
    parts = [
        *members(part("iothread", "IOThreads").hops),
        replace(vcpus, find_children=partial(members, vcpus.hops)),
        part("vhost", "vhost"),
        replace(vfio, find_children=partial(members, vfio.hops)),
        part("emulator", "emulator"),
    ]
    unknown = [thread for thread in vm.threads if thread.role == "unknown"]
    if unknown:
        group = source_of(
            unknown, inventory, id=f"{whole}/unknown", label="role unknown", title=f"{name}'s unnamed threads"
        )
        parts.append(replace(group, find_children=partial(_threads, unknown, inventory)))
    return [source for source in parts if source.hops]


def _threads(threads: Iterable[Thread], inventory: Inventory) -> list[Source]:
    return [
        replace(source_of([thread], inventory, label=printable(thread.name)), note=str(thread.tid))
        for thread in threads
    ]
