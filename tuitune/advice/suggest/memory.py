"""Keeping threads with their memory, or moving it with them."""

from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

from tuitune.advice.load.memory import REMOTE_SHARE, remote_share
from tuitune.advice.situation import Owner, Situation
from tuitune.model.cpus import CpuSet
from tuitune.model.memory import Memory
from tuitune.model.memory_moves import NodeRoom, why_held
from tuitune.model.topology import Topology

_MOSTLY = 0.75


class MemoryOutcome(NamedTuple):
    remote: float = 0.0  # the share, where it is enough to matter
    move_to: int | None = None  # the node
    is_stranded: bool = False  # more of it would be remote than is now


def memory_outcome(situation: Situation, owner: Owner, masks: Mapping[int, CpuSet], room: NodeRoom) -> MemoryOutcome:
    """With its threads on these masks, by thread id. It takes nothing from `room`."""
    if (memory := memory_of(situation, owner)) is None:
        return MemoryOutcome()
    threads, topology = [thread for thread in owner.threads if thread.tid in masks], situation.topology
    work = [(masks[thread.tid], situation.weight(thread)) for thread in threads if masks[thread.tid]]
    # vCPUs that are quiet now may be the busy ones later.
    vcpus = [(masks[thread.tid], 1.0) for thread in threads if thread.vcpu is not None and masks[thread.tid]]
    remote = max(remote_share(memory, each, topology) or 0.0 for each in (work, vcpus))
    if remote <= REMOTE_SHARE:
        return MemoryOutcome()
    node = _node_of(work, topology)
    vcpus_agree = not vcpus or node == _node_of(vcpus, topology)
    if node is not None and vcpus_agree and why_not_to(situation, owner, node, room) is None:
        return MemoryOutcome(move_to=node)
    return MemoryOutcome(round(remote, 1), None, remote > remote_now(situation, owner) + 0.01)


def can_run_on(situation: Situation, owner: Owner, node: int | None) -> bool:
    """Whether its memory is on this node, or could be."""
    masks = {thread.tid: situation.nodes[node] for thread in owner.threads} if node is not None else {}
    return not memory_outcome(situation, owner, masks, NodeRoom(situation.inventory)).remote


def why_not_to(situation: Situation, owner: Owner, node: int, room: NodeRoom) -> str | None:
    if not (owner.memory and owner.memory.by_node):
        return "where it lies could not be read"
    nodes = frozenset({node})
    return why_held(owner.memory, nodes, situation.inventory) or copy(room).take([owner.memory], nodes)


def memory_of(situation: Situation, owner: Owner) -> Memory | None:
    """None where it does not matter. What cannot be read is taken to be on the node that all its work is on."""
    if len(situation.nodes) == 1 or not (owner.has_much_memory if owner.memory else owner.vm):
        return None
    if owner.memory and owner.memory.by_node:
        return owner.memory
    node = _node_now(situation, owner)
    return None if node is None else Memory(1, {node: 1})


def remote_now(situation: Situation, owner: Owner) -> float:
    """The share, where it is enough to matter. Threads that float are seen on one node now and another later."""
    share = situation.remote_memory(owner) if owner.has_much_memory and len(situation.nodes) > 1 else None
    if not share or share <= REMOTE_SHARE:
        return 0.0
    floats = situation.crosses_nodes(thread for thread in owner.threads if thread.role in (None, "vcpu"))
    return 0.0 if floats and (share < _MOSTLY or not situation.rates.seconds) else share


def remote_as_allowed(situation: Situation, owner: Owner) -> float:
    """By its masks, as a move is costed. Where a floating thread was seen is chance, and must not decide a plan."""
    if not situation.rates.seconds:
        return round(remote_now(situation, owner), 1)
    threads = [thread for thread in owner.threads if thread.role in (None, "vcpu", "unknown")]
    work = [(situation.predicted.shared_over(thread), situation.weight(thread)) for thread in threads]
    share = remote_share(memory_of(situation, owner), work, situation.topology) or 0.0
    return round(share, 1) if share > REMOTE_SHARE else 0.0


def node_changes(situation: Situation, owner: Owner, move_to: int | None) -> int:
    """0 where its threads stay on their node, 1 where they go to its memory or take it along, and otherwise 2."""
    if remote_now(situation, owner) < _MOSTLY:
        return int(move_to is not None)
    return 1 if move_to is None else 2 * (move_to != _node_now(situation, owner))


def _node_now(situation: Situation, owner: Owner) -> int | None:
    work = [(situation.cpus_of(thread), situation.weight(thread)) for thread in owner.threads]
    return _node_of([each for each in work if all(each)], situation.topology)


def _node_of(work: list[tuple[CpuSet, float]], topology: Topology) -> int | None:
    """The one that nearly all of it runs on."""
    for node in topology.nodes:
        remote = None if node is None else remote_share(Memory(1, {node: 1}), work, topology)
        if remote is not None and remote <= REMOTE_SHARE:
            return node
    return None
