"""Goes through a process's pages in batches, so that no system call is long and a move can stop between any two."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuitune.discover.memory.mappings import Resident
from tuitune.settings.move_progress import MoveProgress, report_move
from tuitune.system.base import System
from tuitune.system.services import NO_PAGE

BATCH_BYTES = 64 << 20
# Terabytes of address space with a few pages in them, as sanitizers and some allocators map, would take hours.
_SPARSE_PAGES = 1 << 26
_SPARSE_RATIO = 256


class Batch(NamedTuple):
    resident: Resident
    addresses: range
    nodes: bytes  # of each address, or NO_PAGE


class Walk:
    def __init__(self, system: System, pid: int, doing: str, *, can_cancel: bool) -> None:
        self._system, self._pid, self._doing, self._can_cancel = system, pid, doing, can_cancel
        # Bytes that `numa_maps` counts and the walk did not find, by node. Linux 6.1 hides from move_pages(2) the pages
        # that automatic NUMA balancing has marked.
        self.missed: dict[int, Counter[int]] = {}  # under each region's start

    def over(self, regions: Sequence[Resident]) -> Iterator[Batch]:
        """Only the batches that have pages."""
        total, done, started = sum(sum(each.by_node.values()) for each in regions), 0, self._system.now()
        for each in regions:
            missed = self.missed[each.region.start] = Counter(each.by_node)
            for addresses in _batches(each):
                seconds = self._system.now() - started
                report_move(MoveProgress(self._doing, min(done, total), total, seconds, self._can_cancel))
                nodes = self._system.services.page_nodes(self._pid, addresses)
                found = {node: nodes.count(node) * each.page_size for node in set(nodes) - {NO_PAGE}}
                if found:
                    yield Batch(each, addresses, nodes)
                    missed -= Counter(found)
                    done += sum(found.values())


def _batches(resident: Resident) -> Iterator[range]:
    region, page_size = resident.region, resident.page_size
    if region.size > max(_SPARSE_PAGES * page_size, _SPARSE_RATIO * sum(resident.by_node.values())):
        return
    step = max(BATCH_BYTES, page_size)
    for start in range(region.start, region.end, step):
        yield range(start, min(start + step, region.end), page_size)
