"""[memory]: the nodes that a VM's or a process's pages are to be on."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tuitune.discover.scope import Part
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey, SettingValue
from tuitune.model.memory import LIVE_MODE, Memory, NodeSet, describe_nodes
from tuitune.model.memory_moves import NodeRoom, is_negligible, services_of, size_to_move, why_held
from tuitune.model.naming import label_for_owner
from tuitune.model.tasks import Process
from tuitune.model.text import printable, rough_size
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import (
    Command,
    MisspeltError,
    Note,
    Planning,
    Projection,
    ResolvedSetting,
    Topic,
    number,
)
from tuitune.settings.kinds.host import page_size_name
from tuitune.settings.kinds.selected import SelectorSetting
from tuitune.settings.knobs.memory.knob import LibvirtMemory, ProcessMemory, as_value
from tuitune.settings.values import ValueType, cpu_list_text
from tuitune.system.services import NO_PAGE

# What is said of one process: its change and notes, or why the entry is refused.
Verdict = list[Change | Note] | str


class NodeList(ValueType):
    expected = 'a list of NUMA nodes such as "1" or "0-1"'

    def parse(self, raw: object) -> str:
        try:
            nodes = parse_cpus(re.sub(r"(?i)nodes?\s*:?", " ", cpu_list_text(raw)))
        except InputError:
            raise self._wrong(raw) from None
        if not nodes or max(nodes) >= NO_PAGE:
            raise self._wrong(raw)
        return format_cpus(nodes)


class MemoryNodes(SelectorSetting):
    section = "memory"
    phase = Phase.MEMORY
    parts = Part.MEMORY | Part.VMS  # a process may be a guest of libvirt's
    topic = Topic.MEMORY
    is_per_thread = True

    def current(self, target: str, inventory: Inventory) -> SettingValue | None:
        memory = _process(target, inventory).memory if target.isdecimal() else None
        sizes = memory.by_node.items() if memory else ()
        return format_cpus(node for node, size in sizes if memory and not is_negligible(size, memory.total)) or None

    def require(self, target: str, planning: Planning) -> None:
        wanted = planning.wanted(self.section, target, self.name)
        usable = frozenset(node.id for node in planning.inventory.nodes if node.total != 0) or frozenset({0})
        if missing := parse_cpus(str(wanted)) - usable:
            is_known = missing <= {node.id for node in planning.inventory.nodes}
            cause = f"{describe_nodes(missing)} has no memory" if is_known else f"there is no node {min(missing)}"
            raise MisspeltError(f"{cause}; this machine has memory on {describe_nodes(usable)}")
        super().require(target, planning)

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterable[Change | Note]:
        verdict = planning.once(_plan_moves).get(entry.target, [])
        if isinstance(verdict, str):
            raise InputError(verdict)
        return verdict

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        verdict = planning.once(_plan_moves).get(entry.target, [])
        if any(isinstance(each, Change) for each in verdict):
            process = _process(entry.target, planning.inventory)
            assert process.memory, "no move is planned without it"
            machine.memory[process.pid] = _moved(process.memory, parse_cpus(str(entry.value)))

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterable[Command]:
        return [("memory_on", printable(entry.key.subject), str(entry.value))]


def _process(target: str, inventory: Inventory) -> Process:
    return inventory.process_by_pid[int(target)]


def _plan_moves(planning: Planning) -> dict[str, Verdict]:
    """All entries are planned together, since they compete for the same room."""
    inventory, room = planning.inventory, NodeRoom(planning.inventory)
    for pool in inventory.host.hugepages:
        if (count := planning.wanted("hugepages", f"node{pool.node}", page_size_name(pool.size_kib))) is not None:
            room.resize_pool(pool, number(count))
    by_key: dict[SettingKey, list[ResolvedSetting]] = {}
    for entry in planning.entries.values():
        if entry.key.section == MemoryNodes.section and entry.target.isdecimal():
            by_key.setdefault(entry.key, []).append(entry)
    verdicts: dict[str, Verdict] = {}
    for entries in by_key.values() if len(inventory.nodes) > 1 else ():
        verdicts.update(_plan_entry(entries, room, inventory))
    return verdicts


def _plan_entry(entries: list[ResolvedSetting], room: NodeRoom, inventory: Inventory) -> Iterator[tuple[str, Verdict]]:
    """A selector skips the processes whose memory cannot move. One that has no others is an error."""
    key, nodes = entries[0].key, parse_cpus(str(entries[0].value))
    processes = [_process(entry.target, inventory) for entry in entries]
    due = [process for process in processes if not (process.memory and _is_in_place(process.memory, nodes))]
    held = {process.pid: why for process in due if (why := _why_held(process, nodes, inventory))}
    moving = [(process, process.memory) for process in due if process.memory and process.pid not in held]
    if lack := room.take_all(services_of(moving, inventory), nodes):
        yield entries[0].target, lack
        return
    for pid, why in held.items():
        label = label_for_owner(inventory.process_by_pid[pid], inventory)
        is_all = len(held) == len(processes)
        yield str(pid), f"{label} cannot move: {why}" if is_all else [Note(f"skips {label}: {why}")]
    for process, memory in moving:
        yield str(process.pid), list(_changes(key, process, memory, nodes, inventory))


def _is_in_place(memory: Memory, nodes: NodeSet) -> bool:
    is_there = is_negligible(size_to_move(memory, nodes), memory.total)
    return is_there and (memory.numatune is None or memory.numatune.nodes == nodes or memory.has_vfio)


def _why_held(process: Process, nodes: NodeSet, inventory: Inventory) -> str | None:
    if process.memory is None:
        return "this source does not show its memory"
    cgroup = next((thread.cpusets[-1].cgroup for thread in process.threads if thread.cpusets), "")
    return why_held(process.memory, nodes, inventory, cgroup)


def _changes(
    key: SettingKey, process: Process, memory: Memory, nodes: NodeSet, inventory: Inventory
) -> Iterator[Change | Note]:
    label, first, vm = label_for_owner(process, inventory), process.threads[0], inventory.vm_of_thread.get(process.pid)
    started = min(thread.started for thread in process.threads)
    knob = (LibvirtMemory if memory.numatune else ProcessMemory)(process.pid, started, vm.name if vm else process.name)
    owner = None if memory.numatune else first.uid
    yield Change(knob, f"{label} memory", as_value(memory), format_cpus(nodes), key, Phase.MEMORY, owner=owner)
    if not is_negligible(memory.pinned, memory.total):
        yield Note(f"{rough_size(memory.pinned)} of {label} is pinned for a device's DMA, and stays where it is")


def _moved(memory: Memory, nodes: NodeSet) -> Memory:
    movable = 1 - memory.pinned / max(memory.total, 1)
    arriving = int(size_to_move(memory, nodes) * movable) // len(nodes)
    by_node = {node: size if node in nodes else int(size * (1 - movable)) for node, size in memory.by_node.items()}
    by_node |= {node: by_node.get(node, 0) + arriving for node in nodes}
    numatune = memory.numatune and memory.numatune._replace(mode=LIVE_MODE, nodes=nodes)
    return replace(memory, by_node={node: size for node, size in sorted(by_node.items()) if size}, numatune=numatune)


SETTINGS = (MemoryNodes("nodes", NodeList(), "Moves its pages to these NUMA nodes."),)
