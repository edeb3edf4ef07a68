"""Whether memory can move to other nodes, and back again."""

from collections import Counter
from collections.abc import Iterable

from tuitune.model.cpus import CpuSet
from tuitune.model.host import Hugepages
from tuitune.model.inventory import Inventory
from tuitune.model.memory import BY_GUEST_NODE, LIVE_MODE, Memory, NodeSet, describe_nodes
from tuitune.model.tasks import Process
from tuitune.model.text import binary_size, rough_size

_STRAY_SHARE = 0.01
_STRAY_BYTES = 1 << 20


def nodes_of(cpus: CpuSet, inventory: Inventory) -> NodeSet:
    return frozenset(node.id for node in inventory.nodes if not node.cpus.isdisjoint(cpus))


def is_negligible(size: int, total: int) -> bool:
    """A running process always has a few pages that are in use by the kernel, or were made a moment ago."""
    return size <= max(total * _STRAY_SHARE, _STRAY_BYTES)


def size_to_move(memory: Memory, nodes: NodeSet) -> int:
    """All of it, where it is not known where it is."""
    return memory.outside(nodes) if memory.by_node else memory.total


def services_of(owners: Iterable[tuple[Process, Memory]], inventory: Inventory) -> list[list[Memory]]:
    """Processes of one name are taken to share their shared memory, and guests to share none."""
    services: dict[str | int, list[Memory]] = {}
    for process, memory in owners:
        services.setdefault(process.pid if process.pid in inventory.vm_of_thread else process.name, []).append(memory)
    return list(services.values())


def sizes_to_move(service: Iterable[Memory], nodes: NodeSet) -> tuple[int, int]:
    """In ordinary pages and in hugepages. What its processes share counts once."""
    private = shared = huge = 0.0
    for memory in service:
        share = size_to_move(memory, nodes) / max(memory.total, 1)
        private += (memory.total - memory.shared - memory.hugetlb) * share
        shared, huge = max(shared, memory.shared * share), max(huge, memory.hugetlb * share)
    return int(private + shared), int(huge)


def why_immovable(memory: Memory, nodes: NodeSet, inventory: Inventory) -> str | None:
    """What keeps one owner's memory from these nodes, with too little room."""
    return why_held(memory, nodes, inventory) or NodeRoom(inventory).take([memory], nodes)


def why_held(memory: Memory, nodes: NodeSet, inventory: Inventory, cgroup: str = "") -> str | None:
    """What keeps it from going there or from coming back, however much room there is."""
    if memory.has_vfio:
        return "a device is passed through with vfio, which pins all of it; it can change nodes only at a restart"
    if memory.pinned and is_negligible(memory.total - memory.pinned, memory.total):
        return "all of it is pinned for a device's DMA"
    mode = memory.numatune and memory.numatune.mode
    if mode == BY_GUEST_NODE:
        return "its <numatune> has a <memnode>, which libvirt cannot change while it runs"
    if mode and mode != LIVE_MODE:
        return f"its <numatune> has the mode {mode}, and libvirt moves a running guest only in the mode {LIVE_MODE}"
    if memory.allowed is not None and not mode:
        if not nodes <= memory.allowed:
            return f"its cpuset.mems holds it to {describe_nodes(memory.allowed)}" + (cgroup and f" ({cgroup})")
        if not is_negligible(memory.outside(memory.allowed), memory.total):
            return f"its cpuset.mems is {describe_nodes(memory.allowed)}, so what lies elsewhere could not go back"
    for pool in _pools_in_use(memory, inventory):
        if pool.surplus and pool.node not in nodes and memory.by_node.get(pool.node, 1):
            return f"its hugepages on node {pool.node} are surplus ones, which leave no pool to go back to"
    return None


class NodeRoom:
    """What the nodes have left as one move after another is planned. What leaves a node is not counted on."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._bytes = Counter({node.id: node.room for node in inventory.nodes})
        self._pages = Counter({(pool.node, pool.size_kib): pool.free for pool in inventory.host.hugepages})

    def __copy__(self) -> "NodeRoom":
        other = NodeRoom(self._inventory)
        other._bytes, other._pages = self._bytes.copy(), self._pages.copy()
        return other

    def resize_pool(self, pool: Hugepages, count: int) -> None:
        self._pages[pool.node, pool.size_kib] += count - pool.total
        self._bytes[pool.node] -= (count - pool.total) * pool.size_kib * 1024

    def take(self, memories: Iterable[Memory], nodes: NodeSet) -> str | None:
        """For the processes of one service. Says what is short, if anything is."""
        return self.take_all([list(memories)], nodes)

    def take_all(self, services: Iterable[list[Memory]], nodes: NodeSet) -> str | None:
        needed = 0
        for memories in services:
            ordinary, huge = sizes_to_move(memories, nodes)
            needed += ordinary + sum(map(_untouched, memories))
            if huge and (lack := self._take_hugepages(max(memories, key=lambda each: each.hugetlb), huge, nodes)):
                return lack
        return self._take_bytes(needed, nodes)

    def _take_bytes(self, size: int, nodes: NodeSet) -> str | None:
        room = sum(max(0, self._bytes[node]) for node in nodes)
        if size > room:
            return f"it needs {rough_size(size)} on {describe_nodes(nodes)}, where there is room for {rough_size(room)}"
        for node in nodes:
            self._bytes[node] -= size * max(0, self._bytes[node]) // max(room, 1)
        return None

    def _take_hugepages(self, memory: Memory, size: int, nodes: NodeSet) -> str | None:
        lack = None
        for kib in sorted({pool.size_kib for pool in _pools_in_use(memory, self._inventory)}):
            count, free = round(size / (kib * 1024)), sum(self._pages[node, kib] for node in nodes)
            if count <= free:
                for node in nodes:
                    taken = min(count, self._pages[node, kib])
                    self._pages[node, kib] -= taken
                    count -= taken
                return None
            lack = (
                f"it needs {count:,} free hugepages of {binary_size(kib * 1024)} on {describe_nodes(nodes)}, "
                f"where there are {free:,}; [hugepages.node{min(nodes)}] reserves more"
            )
        return lack


def _untouched(memory: Memory) -> int:
    """libvirt binds a guest to its nodes, and it is killed if they run out as it grows."""
    return max(0, memory.numatune.guest_size - memory.total) if memory.numatune and not memory.hugetlb else 0


def _pools_in_use(memory: Memory, inventory: Inventory) -> list[Hugepages]:
    """Those that its hugepages can have come from. Only a walk of its page tables would tell their size."""
    used = Counter[int]()
    for pool in inventory.host.hugepages:
        used[pool.size_kib] += (pool.total - pool.free) * pool.size_kib * 1024
    sizes = {kib for kib, size in used.items() if 0 < memory.hugetlb <= size and memory.hugetlb % (kib * 1024) == 0}
    sizes = sizes or {kib for kib, size in used.items() if size and memory.hugetlb}
    return [pool for pool in inventory.host.hugepages if pool.size_kib in sizes]
