"""The memory that pins leave behind when they take threads to another node."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tuitune.model.assignment import Assignment
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Layout
from tuitune.model.matching import match
from tuitune.model.memory import Memory, NodeSet, describe_nodes
from tuitune.model.memory_moves import NodeRoom, is_negligible, nodes_of, services_of, sizes_to_move, why_held
from tuitune.model.naming import label_for, label_for_owner, selector_for_process, selector_for_vm
from tuitune.model.selectors import Selector
from tuitune.model.subjects import targets_of
from tuitune.model.tasks import Process, Thread
from tuitune.model.text import counted, printable, rough_size

# Less than this is not worth a word, or a move.
_NOTABLE_SHARE = 0.1
# For a part of an owner's threads. Half of a guest that spans two nodes is remote to each of its vCPUs anyway.
_NOTABLE_SHARE_FOR_SOME = 0.75


class LeftBehind(NamedTuple):
    selector: Selector  # as [memory] takes it
    nodes: NodeSet  # where the threads go
    fact: str  # safe to print: "16 GiB of pg's memory stays on node 0, remote from its threads on node 1"
    obstacle: str | None  # why the memory cannot or should not follow
    is_held: bool = False  # it cannot

    @property
    def advice(self) -> str:
        if self.obstacle:
            return f"{self.fact}; {self.obstacle}"
        entry = printable(f'"{self.selector}" = "{format_cpus(self.nodes)}"')
        return f"{self.fact}; `pin --memory` moves it too, as does {entry} under [memory]"


class _Owner(NamedTuple):
    process: Process
    memory: Memory
    pin: Selector
    nodes: NodeSet
    only: tuple[Thread, ...]  # the threads that go there, unless all that matter do


def placed_memory(layout: Layout, inventory: Inventory) -> set[int]:
    """The processes that a layout's [memory] has a word for."""
    targets = (target for key in layout.settings if key.section == "memory" for target in targets_of(key, inventory))
    return {int(target) for target in targets if target.isdecimal()}


def working_nodes(process: Process, assignments: Mapping[HopKey, Assignment], inventory: Inventory) -> NodeSet:
    """Those that its threads may run on once these are made. A guest's memory is used by its vCPUs."""
    threads = [thread for thread in process.threads if thread.role == "vcpu"] or process.threads
    masks = {assignments[each.key].cpus if each.key in assignments else each.allowed or CpuSet() for each in threads}
    return nodes_of(CpuSet().union(*masks), inventory)


def left_behind(
    assignments: Mapping[HopKey, Assignment], inventory: Inventory, skipped: Collection[int] = ()
) -> list[LeftBehind]:
    """One for each selector of a pin where that names the right processes, or else one for each process."""
    if len(inventory.nodes) < 2:
        return []
    pids = dict.fromkeys(hop.pid for hop, _, _ in assignments.values() if isinstance(hop, Thread))
    processes = [inventory.process_by_pid[pid] for pid in pids if pid not in skipped]
    groups: dict[tuple[Selector, NodeSet, bool], list[_Owner]] = {}
    for owner in filter(None, (_owner(process, assignments, inventory) for process in processes)):
        groups.setdefault((owner.pin.whole, owner.nodes, bool(owner.only)), []).append(owner)
    room = NodeRoom(inventory)
    return [
        _summary(selector, part, room, inventory)
        for owners in groups.values()
        for selector, part in _named(owners, assignments, skipped, inventory)
    ]


def _owner(process: Process, assignments: Mapping[HopKey, Assignment], inventory: Inventory) -> _Owner | None:
    memory = process.memory
    if memory is None:
        return None
    pinned = tuple(thread for thread in process.threads if thread.key in assignments)
    pin = assignments[pinned[0].key].selector

    def becomes_remote(before: NodeSet, after: NodeSet, share: float) -> bool:
        more = memory.outside(after) - memory.outside(before)
        return more > memory.total * share and not is_negligible(more, memory.total)

    nodes = working_nodes(process, assignments, inventory)
    if becomes_remote(working_nodes(process, {}, inventory), nodes, _NOTABLE_SHARE):
        return _Owner(process, memory, pin, nodes, ())
    some = process._replace(threads=tuple(thread._replace(role=None) for thread in pinned))
    nodes = working_nodes(some, assignments, inventory)
    if becomes_remote(working_nodes(some, {}, inventory), nodes, _NOTABLE_SHARE_FOR_SOME):
        return _Owner(process, memory, pin, nodes, pinned)
    return None


def _named(
    owners: list[_Owner], assignments: Mapping[HopKey, Assignment], skipped: Collection[int], inventory: Inventory
) -> Iterator[tuple[Selector, list[_Owner]]]:
    whole, nodes = owners[0].pin.whole, owners[0].nodes
    pids = {hop.pid for hop in match(whole, inventory) if isinstance(hop, Thread)}
    members = (process for process in map(inventory.process_by_pid.__getitem__, pids) if not process.kernel)
    if owners[0].only or all(
        each.pid not in skipped and working_nodes(each, assignments, inventory) == nodes for each in members
    ):
        yield whole, owners
        return
    for owner in owners:
        vm = inventory.vm_of_thread.get(owner.process.pid)
        yield selector_for_vm(vm, inventory) if vm else selector_for_process(owner.process, inventory), [owner]


def _summary(selector: Selector, owners: list[_Owner], room: NodeRoom, inventory: Inventory) -> LeftBehind:
    nodes, memories = owners[0].nodes, [owner.memory for owner in owners]
    services = services_of(((owner.process, owner.memory) for owner in owners), inventory)
    size = sum(sum(sizes_to_move(service, nodes)) for service in services)
    sources = {node for each in memories for node, part in each.by_node.items() if not is_negligible(part, each.total)}
    about = "about " if any(memory.is_estimate for memory in memories) else ""
    name = label_for_owner(owners[0].process, inventory) if len(owners) == 1 else printable(str(selector))
    fact = f"{about}{rough_size(size)} of the memory of {name} stays on {describe_nodes(sources - nodes)}, remote from "
    if only := [thread for owner in owners for thread in owner.only]:
        who = label_for(only[0], inventory) if len(only) == 1 else counted(len(only), "thread")
        return LeftBehind(selector, nodes, f"{fact}{who} on {describe_nodes(nodes)}", "its other threads still use it")
    reasons = [why_held(memory, nodes, inventory) for memory in memories]
    if without := nodes - {node.id for node in inventory.nodes if node.total}:
        why: str | None = f"{describe_nodes(without)} has no memory"
    else:
        why = reasons[0] if all(reasons) else room.take_all(services, nodes)
    fact += f"its threads on {describe_nodes(nodes)}"
    return LeftBehind(selector, nodes, fact, why and f"it cannot move: {why}", bool(why))
