"""How far an owner's threads are from its memory."""

from collections import Counter
from collections.abc import Iterable

from tuitune.model.cpus import CpuSet
from tuitune.model.memory import Memory
from tuitune.model.topology import Topology

# Up to this share, remote memory is not worth a move.
REMOTE_SHARE = 0.2


def remote_share(memory: Memory | None, work: Iterable[tuple[CpuSet, float]], topology: Topology) -> float | None:
    """The share of the memory that would have to change nodes to lie as this work does. None where it is unknown.

    So a large guest with half of each on two nodes has none, and one that runs on only one of them has a half.
    """
    by_mask: Counter[CpuSet] = Counter()
    for cpus, weight in work:
        by_mask.update({cpus: weight})
    size, total = sum(memory.by_node.values()) if memory else 0, by_mask.total()
    if not (memory and size and total):
        return None
    local = 0.0
    for node, held in memory.by_node.items():
        near = topology.nodes.get(node, frozenset())
        there = sum(weight * len(cpus & near) / len(cpus) for cpus, weight in by_mask.items())
        local += min(held / size, there / total)
    return max(0.0, 1 - local)
