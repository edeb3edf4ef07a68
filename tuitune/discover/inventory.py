"""Puts the readers together, running only those that the scope needs."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from tuitune.discover.cpu.topology import read_bare_topology, read_online_cpus, read_topology
from tuitune.discover.host import read_identity, read_power, with_settings
from tuitune.discover.memory.nodes import read_hugepages
from tuitune.discover.scope import OVERVIEW, Part, Scope
from tuitune.discover.task_reader import TaskReader
from tuitune.model.host import CpuPower
from tuitune.model.inventory import Inventory
from tuitune.model.topology import Topology
from tuitune.system.base import System

if TYPE_CHECKING:
    from tuitune.discover.paths import PathFinder


class Discoverer:
    """Keeps between calls what is slow to learn and does not change. Readers load as they are needed."""

    def __init__(self, system: System) -> None:
        self._system = system
        self.tasks = TaskReader(system)
        self._topology: Topology | None = None
        self._power: dict[int, CpuPower] = {}

    @cached_property
    def paths(self) -> "PathFinder":
        from tuitune.discover.paths import PathFinder

        return PathFinder(self._system)

    def discover(self, scope: Scope = OVERVIEW, *, quiet: bool = False) -> Inventory:
        """`quiet` interrupts no other CPU, and so misses a change of energy preference alone."""
        files, parts = self._system.files, scope.parts
        processes, vms = self.tasks.read(scope)
        inventory = Inventory(self._read_topology(parts), read_identity(files), processes=processes, vms=vms)
        if Part.HOST in parts:
            self._power = read_power(files, inventory.topology.online, self._power if quiet else {})
            inventory = replace(inventory, host=with_settings(inventory.host, files), power=self._power)
        if Part.MEMORY in parts:
            host = inventory.host._replace(hugepages=inventory.host.hugepages or read_hugepages(files))
            inventory = replace(inventory, host=host, nodes=self.tasks.memory.nodes)
        if parts & (Part.IRQS | Part.NIC_DETAILS | Part.PATHS):
            from tuitune.discover.devices import with_devices

            inventory = with_devices(self._system, inventory, parts)
        if Part.PATHS in parts:
            inventory = replace(inventory, paths=self.paths.find(inventory, scope.links))
        return inventory

    def _read_topology(self, parts: Part) -> Topology:
        online = read_online_cpus(self._system)
        if self._topology is not None and self._topology.online == online:
            return self._topology
        if Part.TOPOLOGY not in parts:
            return read_bare_topology(self._system.files, online)
        self._topology = read_topology(self._system, online)
        return self._topology


def discover(system: System, scope: Scope = OVERVIEW) -> Inventory:
    return Discoverer(system).discover(scope)
