"""Everything that tuitune knows about a machine, apart from its counters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tuitune.model.devices import Irq, Nic
from tuitune.model.groups import Group
from tuitune.model.host import CpuPower, Host
from tuitune.model.memory import Node
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.model.text import natural_key
from tuitune.model.topology import Topology

Hop = Irq | Thread
HopKey = tuple[str, int]


class Path(NamedTuple):
    """The way from a NIC to the VM or process that it feeds."""

    nic: str  # the interface whose ports carry it, or the PCI address of a port that a VM holds
    consumer: str  # a selector
    via: str  # the evidence, in a few words: "NVMe/TCP", "tap101i0 on vmbr0", "linked by hand"
    stages: tuple[tuple[HopKey, ...], ...]  # queue IRQs, then vhost or IOThreads, then vCPUs or a process's threads


@dataclass(frozen=True)
class Inventory:
    topology: Topology
    host: Host = field(default_factory=Host)
    power: Mapping[int, CpuPower] = field(default_factory=dict)
    irqs: tuple[Irq, ...] = ()
    nics: tuple[Nic, ...] = ()
    processes: tuple[Process, ...] = ()
    vms: tuple[Vm, ...] = ()
    paths: tuple[Path, ...] = ()
    nodes: tuple[Node, ...] = ()

    @cached_property
    def hops(self) -> Mapping[HopKey, Hop]:
        hops: dict[HopKey, Hop] = {irq.key: irq for irq in self.irqs}
        owners: list[Process | Vm] = [*self.processes, *self.vms]
        hops.update({thread.key: thread for owner in owners for thread in owner.threads})
        return hops

    @cached_property
    def irqs_by_handler(self) -> Mapping[str, list[Irq]]:
        """A shared IRQ is under each handler's name and under all of them together."""
        named: dict[str, list[Irq]] = {}
        for irq in self.irqs:
            for name in {irq.name, *irq.name.split(", ")}:
                named.setdefault(name, []).append(irq)
        return named

    @cached_property
    def irqs_by_pci(self) -> Mapping[str | None, list[Irq]]:
        """In the order of their vectors."""
        owned: dict[str | None, list[Irq]] = {}
        for irq in sorted(self.irqs, key=lambda irq: (irq.vector or 0, irq.number)):
            owned.setdefault(irq.pci, []).append(irq)
        return owned

    @cached_property
    def nic_by_name(self) -> Mapping[str, Nic]:
        return {nic.name: nic for nic in self.nics}

    @cached_property
    def process_by_pid(self) -> Mapping[int, Process]:
        return {process.pid: process for process in self.processes}

    @cached_property
    def processes_by_name(self) -> Mapping[str, list[Process]]:
        named: dict[str, list[Process]] = {}
        for process in self.processes:
            named.setdefault(process.name, []).append(process)
        return named

    @cached_property
    def groups(self) -> Mapping[Group, list[Process]]:
        """Each slice, unit and container, with all the processes at or below it."""
        members: dict[Group, list[Process]] = {}
        for process in self.processes:
            for group in process.groups:
                members.setdefault(group, []).append(process)
        return members

    @cached_property
    def groups_by_name(self) -> Mapping[tuple[str, str], list[Group]]:
        """By kind, and under their names and their ids."""
        named: dict[tuple[str, str], list[Group]] = {}
        for group in self.groups:
            for name in {group.name, group.id or group.name}:
                named.setdefault((group.kind, name), []).append(group)
        return named

    @cached_property
    def groups_by_cgroup(self) -> Mapping[str | None, tuple[Group, ...]]:
        return {process.cgroup: process.groups for process in self.processes}

    @cached_property
    def names_in_several_groups(self) -> frozenset[str]:
        """Those of programs that run in more than one unit or container."""
        named = self.processes_by_name.items()
        return frozenset(name for name, alike in named if len({(each.unit, each.container) for each in alike}) > 1)

    @cached_property
    def vm_of_thread(self) -> Mapping[int, Vm]:
        return {thread.tid: vm for vm in self.vms for thread in vm.threads}

    @cached_property
    def vms_by_name(self) -> Mapping[str, list[Vm]]:
        """Under their names and their Proxmox ids."""
        named: dict[str, list[Vm]] = {}
        for vm in self.vms:
            for name in {vm.name, vm.vmid or vm.name}:
                named.setdefault(name, []).append(vm)
        return named

    @cached_property
    def queues(self) -> Mapping[str, Mapping[int, tuple[Irq, ...]]]:
        """Each port's data queues in order, with the IRQs that serve them."""
        ports: dict[str, dict[int, tuple[Irq, ...]]] = {}
        for irq in self.irqs:
            if irq.nic is not None and irq.queue is not None:
                queues = ports.setdefault(irq.nic, {})
                queues[irq.queue] = (*queues.get(irq.queue, ()), irq)
        return {port: dict(sorted(queues.items())) for port, queues in ports.items()}

    def ports_of(self, name: str) -> tuple[str, ...]:
        """The hardware beneath a bond, bridge, VLAN or tunnel, in natural order. A port stands for itself."""
        beneath = (each for layer in self.layers_from(name) for each in layer)
        return tuple(sorted(filter(self._is_port, beneath), key=natural_key))

    def layers_from(self, name: str) -> list[set[str]]:
        """The interface itself, then those directly beneath it, and so on."""
        layers, seen, layer = [], set[str](), {name}
        while layer:
            layers.append(layer)
            seen |= layer
            layer = {lower for nic in map(self.nic_by_name.get, layer) if nic for lower in nic.lower} - seen
        return layers

    def _is_port(self, name: str) -> bool:
        nic = self.nic_by_name.get(name)
        return name in self.queues or (nic is not None and nic.kind in ("port", "vf") and not nic.lower)
