"""Memory by NUMA node. Sizes are in bytes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.text import rough_size

NodeSet = frozenset[int]

# The one mode in which libvirt 8 and later changes the nodes of a running guest.
LIVE_MODE = "restrictive"
# In place of a mode, where each of the guest's own nodes is bound by itself.
BY_GUEST_NODE = "memnode"

# Left free on a node, so that a move does not push it into reclaim.
_RESERVE = 0.03


class Node(NamedTuple):
    """Its hugepages are in `Host.hugepages`, and count towards `total` but not `free`."""

    id: int
    cpus: CpuSet = frozenset()  # none for CXL or high-bandwidth memory
    total: int | None = None
    free: int | None = None
    reclaimable: int = 0  # page cache that has not been used lately

    @property
    def room(self) -> int:
        """How much may be moved here."""
        return max(0, (self.free or 0) + self.reclaimable - int((self.total or 0) * _RESERVE))


class Numatune(NamedTuple):
    """What libvirt has on record for a running guest."""

    mode: str | None = None  # None where the domain has no <numatune>
    nodes: NodeSet = frozenset()
    guest_size: int = 0  # what the guest may come to use


@dataclass(frozen=True)
class Memory:
    """A process's resident data, with its hugepages. Its program and libraries, which others share, are left out."""

    total: int
    by_node: Mapping[int, int] = field(default_factory=dict, hash=False)  # empty where it cannot be told
    is_estimate: bool = False  # `by_node` comes from a sample of its pages
    shared: int = 0  # of `total`, what other processes may map too, apart from hugepages
    hugetlb: int = 0
    pinned: int = 0  # for a device's DMA, so it never moves
    has_vfio: bool = False  # which pins all of a guest
    allowed: NodeSet | None = None  # its cpuset.mems
    numatune: Numatune | None = None  # None unless libvirt manages it

    def outside(self, nodes: Collection[int]) -> int:
        """How much is known to be on other nodes than these."""
        return sum(size for node, size in self.by_node.items() if node not in nodes)

    def share_outside(self, nodes: Collection[int]) -> float:
        return self.outside(nodes) / max(self.total, 1)

    @property
    def main_node(self) -> int | None:
        return max(self.by_node, key=self.by_node.__getitem__, default=None)

    def __str__(self) -> str:
        if not self.by_node:
            return rough_size(self.total)
        return f"{'about ' if self.is_estimate else ''}{describe_sizes(self.by_node)}"


def describe_nodes(nodes: Collection[int]) -> str:
    return f"node{'s' if len(nodes) > 1 else ''} {format_cpus(nodes)}"


def describe_sizes(by_node: Mapping[int, int]) -> str:
    """Such as "7.5 GiB on node 0, 512 MiB on node 1". What rounds to none of the whole is left out."""
    least = sum(by_node.values()) / 200
    return ", ".join(f"{rough_size(size)} on node {node}" for node, size in sorted(by_node.items()) if size > least)
