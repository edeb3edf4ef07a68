"""The rule about threads that are away from their memory."""

from collections.abc import Iterator

from tuitune.advice.finding import Fix, Observation
from tuitune.advice.rules.placement import are_nominal, replan
from tuitune.advice.situation import Situation
from tuitune.model.cpus import format_cpus
from tuitune.model.layout import Layout
from tuitune.model.memory import describe_nodes
from tuitune.model.memory_moves import NodeRoom, nodes_of, why_held
from tuitune.model.subjects import selector_key

_REMOTE_SHARE = 0.25
# Threads that float are seen on one node now and another later.
_REMOTE_SHARE_FLOATING = 0.75


def memory_remote(situation: Situation) -> Iterator[Observation]:
    inventory, room = situation.inventory, NodeRoom(situation.inventory)
    with_cpus = frozenset(node.id for node in inventory.nodes if node.cpus)
    for owner in situation.owners.values() if len(with_cpus) > 1 else ():
        memory = owner.memory
        # What lies on a node without CPUs was put there on purpose, and no thread can go to it.
        if not (memory and owner.has_much_memory) or memory.share_outside(with_cpus) >= _REMOTE_SHARE:
            continue
        busy = situation.busy_among(thread.key for thread in owner.threads)
        working = busy or [thread for thread in owner.threads if thread.role == "vcpu"]
        floats = situation.crosses_nodes(working)
        if not working or (floats and not busy):
            continue
        share = situation.remote_memory(owner) or 0.0
        if share < (_REMOTE_SHARE_FLOATING if floats else _REMOTE_SHARE):
            continue
        cpus = frozenset().union(*map(situation.cpus_of, working))
        nodes = nodes_of(cpus, inventory)
        evidence = f"{owner.name} runs on {describe_nodes(nodes)}, and has {memory}"
        fix: Fix = replan(situation, owner)
        if not floats and memory.share_outside(nodes) >= _REMOTE_SHARE:
            why_not = why_held(memory, nodes, inventory) or room.take([memory], nodes)
            evidence += f". The pages cannot move: {why_not}" if why_not else ""
            fix = fix if why_not else Layout(settings={selector_key("memory", owner.selector): format_cpus(nodes)})
        hops = frozenset(thread.key for thread in working)
        marked = frozenset(cpu for thread in working if (cpu := situation.cpu_of(thread)) is not None)
        is_near = all(are_nominal(situation, node, memory.main_node) for node in nodes)
        yield Observation(
            "info" if is_near else "warning", owner.name, evidence, fix, hops, marked, needs_its_place=True
        )
