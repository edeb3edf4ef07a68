"""Gives VMs and shown processes their memory. Between full discoveries it reads only those that are in flux."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from tuitune.discover.memory.nodes import read_nodes
from tuitune.discover.memory.placement import read_memory
from tuitune.discover.scope import Part, Scope
from tuitune.model.memory import Memory, Node
from tuitune.model.tasks import Process, Vm
from tuitune.system.base import System

_SECONDS_BETWEEN_READS = 5
# Memory never stands still. It is news once both of these have shifted.
_SHIFT_SHARE = 0.03
_SHIFT_BYTES = 4 << 20


class _Reading(NamedTuple):
    memory: Memory | None
    at: float
    is_in_flux: bool


class MemoryReader:
    def __init__(self, system: System) -> None:
        self.nodes: tuple[Node, ...] = ()
        self._system = system
        self._readings: dict[int, _Reading] = {}
        self._guests: list[Memory | None] = []
        self._is_full_read = False

    def start_full_read(self) -> None:
        self.nodes = read_nodes(self._system.files, self.nodes)
        self._is_full_read = True

    def due(self) -> set[int]:
        """Those whose memory was new or shifting at the last look, as while a guest boots."""
        since = self._system.now() - _SECONDS_BETWEEN_READS
        return {pid for pid, reading in self._readings.items() if reading.is_in_flux and reading.at <= since}

    def added_to(
        self, processes: tuple[Process, ...], vms: tuple[Vm, ...], scope: Scope, changed: Collection[int]
    ) -> tuple[tuple[Process, ...], tuple[Vm, ...]]:
        is_overview = Part.PLACED in scope.parts
        # A scope with every process's threads does not show them all.
        shows_all = is_overview and Part.ALL_THREADS not in scope.parts
        owners: dict[int, Vm | None] = {
            process.pid: None
            for process in processes
            if process.threads and not process.kernel
            if shows_all or process.pid in self._readings or scope.names_process(process)
        }
        owners |= {vm.pid: vm for vm in vms if is_overview or vm.pid in owners or scope.names_vm(vm)}
        self._readings = {pid: self._reading(pid, vm, is_changed=pid in changed) for pid, vm in owners.items()}
        known = {pid: reading.memory for pid, reading in self._readings.items() if reading.memory}
        guests = [known.get(vm.pid) for vm in vms]
        if guests != self._guests and not self._is_full_read:
            self.nodes = read_nodes(self._system.files, self.nodes)
        self._guests, self._is_full_read = guests, False
        return (
            tuple(each._replace(memory=known[each.pid]) if each.pid in known else each for each in processes),
            tuple(vm._replace(memory=known[vm.pid]) if vm.pid in known else vm for vm in vms),
        )

    def _reading(self, pid: int, vm: Vm | None, *, is_changed: bool) -> _Reading:
        old, now = self._readings.get(pid), self._system.now()
        if old and not self._is_full_read and not (is_changed and now - old.at >= _SECONDS_BETWEEN_READS):
            return old
        nodes = frozenset(node.id for node in self.nodes if node.total != 0) or frozenset({0})
        memory = read_memory(self._system, pid, nodes, vm)
        if old and _is_as_before(memory, old.memory):
            return _Reading(old.memory, now, False)
        return _Reading(memory, now, len(nodes) > 1 and (old is not None or not self._is_full_read))


def _is_as_before(memory: Memory | None, before: Memory | None) -> bool:
    if memory is None or before is None:
        return memory is before
    sizes = ("total", "by_node", "shared", "hugetlb", "pinned")
    if replace(memory, **{name: getattr(before, name) for name in sizes}) != before:
        return False
    nodes = memory.by_node.keys() | before.by_node.keys()
    shifts = [memory.by_node.get(node, 0) - before.by_node.get(node, 0) for node in nodes]
    shifts += [memory.total - before.total, memory.pinned - before.pinned, memory.hugetlb - before.hugetlb]
    return max(map(abs, shifts)) <= max(before.total * _SHIFT_SHARE, _SHIFT_BYTES)
