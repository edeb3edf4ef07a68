"""NUMA nodes and the memory of processes, all of it in pages of 2 MiB."""

import errno
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from mmap import PAGESIZE

from tuitune.model.cpus import format_cpus
from tuitune.model.memory import NodeSet
from tuitune.simulator.kernel.cpus import Cpus
from tuitune.simulator.kernel.sysfs import Attribute, Entries, Raw, Sysfs, stored_number
from tuitune.simulator.kernel.tasks import Task, Tasks
from tuitune.system.files import os_error
from tuitune.system.services import NO_PAGE, Services

PAGE = 2 << 20

_NODE_DIR = "/sys/devices/system/node"
_FIRST_ADDRESS = 0x7E00_0000_0000
_KERNELS_OWN_PAGES = 700


@dataclass
class Region:
    start: int
    nodes: bytearray  # of each page
    hugetlb: bool = False
    pinned: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.nodes) * PAGE


class Memory:
    def __init__(self, files: Sysfs, cpus: Cpus, tasks: Tasks) -> None:
        self.sizes: dict[int, int] = {}
        self.pools = Counter[tuple[int, int]]()  # hugepages by node and KiB
        self._regions: dict[int, list[Region]] = {}
        self._mems: dict[str, NodeSet] = {}
        self._files, self._tasks = files, tasks
        tasks.memory_status = self._status
        for node in range(cpus.processor.packages):
            self.add_node(node, cpus.processor.node_gib << 30)

    def add_node(self, node: int, size: int) -> None:
        """One beyond the packages has no CPUs."""
        self.sizes[node] = size
        pools = {f"hugepages-{kib}kB": self._pool(node, kib) for kib in (2048, 2**20)}
        self._files.mount(f"{_NODE_DIR}/node{node}", {"meminfo": Raw(partial(self._meminfo, node)), "hugepages": pools})
        self._files.mount(_NODE_DIR, {"online": format_cpus(self.sizes)})

    def allocate(self, task: Task, size: int, *nodes: int, hugetlb: bool = False, pinned: bool = False) -> Region:
        """Its pages lie on these nodes in turn."""
        regions, count = self._regions.setdefault(task.pid, []), size // PAGE
        start = regions[-1].end + PAGE if regions else _FIRST_ADDRESS
        regions.append(Region(start, (bytearray(nodes) * count)[:count], hugetlb, pinned))
        maps = {"maps": Raw(partial(self._maps, task.pid)), "numa_maps": Raw(partial(self._numa_maps, task.pid))}
        self._files.mount(f"/proc/{task.pid}", maps)
        if (group := task.cgroup.removesuffix("/emulator")) != "/":
            self._files.mount(f"/sys/fs/cgroup{group}", {"memory.numa_stat": Raw(partial(self._numa_stat, group))})
        return regions[-1]

    def regions_of(self, pid: int) -> list[Region]:
        return self._regions.get(pid, []) if pid in self._tasks.by_tid else []

    def by_node(self, pid: int) -> dict[int, int]:
        return {node: pages * PAGE for node, pages in self._pages(self.regions_of(pid)).items()}

    def set_mems(self, cgroup: str, nodes: NodeSet) -> None:
        """As cgroup v2 does, it moves what lies outside them."""
        self._mems[cgroup] = nodes
        for pid in self._regions.keys() & self._tasks.by_tid.keys():
            if self._tasks.by_tid[pid].cgroup.startswith(cgroup):
                self.migrate_pages(pid, frozenset(self.sizes) - nodes, min(nodes), 0)

    def page_nodes(self, pid: int, addresses: Sequence[int], uid: int) -> bytes:
        regions = self._reach(pid, uid)
        if isinstance(addresses, range) and addresses.step == PAGESIZE and len(addresses) > PAGE // PAGESIZE:
            runs = range(addresses.start, addresses.stop, PAGE)
            return b"".join(bytes([_node_at(regions, run)]) * (PAGE // PAGESIZE) for run in runs)[: len(addresses)]
        return bytes(_node_at(regions, address) for address in addresses)

    def move_pages(self, pid: int, addresses: Sequence[int], node: int, uid: int) -> None:
        regions = self._reach(pid, uid)
        if not self.sizes.get(node):
            raise os_error(errno.ENODEV)
        if node not in self._allowed(self._tasks.by_tid[pid]):
            raise os_error(errno.EACCES)
        is_dense = isinstance(addresses, range) and addresses.step == PAGESIZE
        pages = sorted({address // PAGE for address in (addresses[:: PAGE // PAGESIZE] if is_dense else addresses)})
        for region in regions:
            first = region.start // PAGE
            self._move(region, [page - first for page in pages if 0 <= page - first < len(region.nodes)], node)

    def migrate_pages(self, pid: int, sources: NodeSet, node: int, uid: int) -> None:
        for region in self._reach(pid, uid):
            self._move(region, [page for page, now in enumerate(region.nodes) if now in sources], node)

    def _move(self, region: Region, pages: list[int], node: int) -> None:
        if pages and not region.pinned:
            room = self._free_hugepages(node, 2048) if region.hugetlb else self._free(node) // PAGE
            for page in pages[:room]:
                region.nodes[page] = node
            if len(pages) > room:
                raise os_error(errno.ENOMEM)

    def _reach(self, pid: int, uid: int) -> list[Region]:
        if pid not in self._tasks.by_tid:
            raise os_error(errno.ESRCH)
        if uid not in (0, self._tasks.by_tid[pid].uid):
            raise os_error(errno.EPERM)
        return self.regions_of(pid)

    def _allowed(self, task: Task) -> NodeSet:
        groups = [group for group in self._mems if task.cgroup.startswith(group)]
        return self._mems[max(groups, key=len)] if groups else frozenset(self.sizes)

    def _pages(self, regions: Iterable[Region]) -> Counter[int]:
        regions = list(regions)
        return +Counter({node: sum(region.nodes.count(node) for region in regions) for node in self.sizes})

    def _used(self, node: int, *, hugetlb: bool) -> int:
        regions = (region for pid in self._regions for region in self.regions_of(pid))
        return sum(region.nodes.count(node) for region in regions if region.hugetlb == hugetlb)

    def _free(self, node: int) -> int:
        reserved = sum(count * kib * 1024 for (home, kib), count in self.pools.items() if home == node)
        return max(0, self.sizes[node] - reserved - (self._used(node, hugetlb=False) + _KERNELS_OWN_PAGES) * PAGE)

    def _free_hugepages(self, node: int, kib: int) -> int:
        return max(0, self.pools[node, kib] - (self._used(node, hugetlb=True) if kib * 1024 == PAGE else 0))

    def _pool(self, node: int, kib: int) -> Entries:
        def resize(text: str) -> None:
            """Half of a node is as much as can be had in one piece."""
            self.pools[node, kib] = min(stored_number(text), self.sizes[node] // 2 // (kib * 1024))

        return {
            "nr_hugepages": Attribute(lambda: self.pools[node, kib], resize),
            "free_hugepages": Attribute(partial(self._free_hugepages, node, kib)),
            "surplus_hugepages": 0,
        }

    def _meminfo(self, node: int) -> str:
        sizes = {"MemTotal": self.sizes[node], "MemFree": self._free(node), "Inactive(file)": 0}
        return "".join(f"Node {node} {name}: {size >> 10:14} kB\n" for name, size in sizes.items())

    def _status(self, task: Task) -> str:
        regions = self.regions_of(task.pid)
        kinds = {"RssAnon": False, "HugetlbPages": True} if regions else {}
        pages = {name: sum(len(each.nodes) for each in regions if each.hugetlb == huge) for name, huge in kinds.items()}
        sizes = "".join(f"{name}:\t{count * PAGE >> 10:8} kB\n" for name, count in pages.items())
        return f"{sizes}Mems_allowed_list:\t{format_cpus(self._allowed(task))}"

    def _maps(self, pid: int) -> str:
        return "".join(f"{each.start:x}-{each.end:x} rw-p 00000000 00:00 0\n" for each in self.regions_of(pid))

    def _numa_maps(self, pid: int) -> str:
        lines = []
        for region in self.regions_of(pid):
            size = PAGE if region.hugetlb else PAGESIZE
            counts = "".join(f" N{node}={pages * PAGE // size}" for node, pages in self._pages([region]).items())
            lines.append(f"{region.start:x} default{counts} kernelpagesize_kB={size >> 10}\n")
        return "".join(lines)

    def _numa_stat(self, group: str) -> str:
        tasks = (self._tasks.by_tid[pid] for pid in self._regions if pid in self._tasks.by_tid)
        members = (task.pid for task in tasks if f"{task.cgroup}/".startswith(f"{group}/"))
        pages = self._pages(region for pid in members for region in self.regions_of(pid) if not region.hugetlb)
        return f"anon {' '.join(f'N{node}={pages[node] * PAGE}' for node in self.sizes)}\n"


class PageServices(Services):
    def __init__(self, memory: Memory, uid: Callable[[], int]) -> None:
        super().__init__()
        self._memory, self._uid = memory, uid

    def page_nodes(self, pid: int, addresses: Sequence[int]) -> bytes:
        return self._memory.page_nodes(pid, addresses, self._uid())


def _node_at(regions: list[Region], address: int) -> int:
    for region in regions:
        if region.start <= address < region.end:
            return region.nodes[(address - region.start) // PAGE]
    return NO_PAGE
