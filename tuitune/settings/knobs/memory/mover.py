"""Moves one process's pages to some nodes, or back to where they were."""

import errno
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from mmap import PAGESIZE
from typing import NamedTuple

from tuitune.discover.memory.mappings import Resident, data_by_node, read_resident
from tuitune.discover.memory.nodes import read_hugepages, read_node, spare_bytes
from tuitune.model.memory import NodeSet, describe_nodes
from tuitune.model.memory_moves import is_negligible
from tuitune.model.text import binary_size, printable, rough_size
from tuitune.settings.knobs.memory.origins import Origins
from tuitune.settings.knobs.memory.walk import BATCH_BYTES, Batch, Walk
from tuitune.system.base import System
from tuitune.system.services import NO_PAGE

# A small process may share all its pages with its parent, which only root can move.
_MOST_STUCK_BYTES = 16 << 20
_MOST_STUCK_SHARE = 0.1


class _Bundle(NamedTuple):
    """Pages that one call can move."""

    node: int
    page_size: int
    is_data: bool


class Mover:
    """Raises OSError."""

    def __init__(self, system: System, pid: int, name: str) -> None:
        self._system, self._pid, self._name = system, pid, printable(name)
        self._moved = self._stuck = 0

    def gather(self, nodes: NodeSet) -> None:
        """Pages that are on one of the nodes stay. Each batch of the others goes to the one with the most room."""

        def room(node: int) -> int:
            return read_node(self._system.files, node).room

        def destinations(batch: Batch) -> bytes:
            target = max(sorted(nodes), key=lambda node: self._room(node, batch.resident.page_size, room))
            return batch.nodes.translate(bytes(node if node in nodes else target for node in range(256)))

        doing = f"moving the memory of {self._name} to {describe_nodes(nodes)}"
        walk = Walk(self._system, self._pid, doing, can_cancel=True)
        astray = [each for each in self._resident() if not each.by_node.keys() <= nodes]
        missed = self._move_all(walk, astray, destinations, room)
        self._sweep({node: size for node, size in missed.items() if node not in nodes}, max(nodes, key=room), room)
        if not self._moved and self._stuck > _MOST_STUCK_BYTES:
            raise OSError(errno.EBUSY, "none of its pages would move: they are pinned, or shared with other processes")

    def send_back(self, origins: Origins) -> None:
        def room(node: int) -> int:
            return spare_bytes(self._system.files, node) or 0

        walk = Walk(self._system, self._pid, f"moving the memory of {self._name} back", can_cancel=False)
        for is_last in (False, True):
            self._stuck, resident = 0, self._resident()
            astray = [each for each in resident if not origins.is_in_place(each)]
            missed = self._move_all(walk, astray, origins.nodes_for, room)
            del missed[origins.main_node]
            # A sweep takes every page along, and leaves them all for a second walk to find.
            if is_last or origins.main_node == NO_PAGE or not self._sweep(missed, origins.main_node, room):
                break
        if self._stuck > max(_MOST_STUCK_BYTES, data_by_node(resident).total() * _MOST_STUCK_SHARE):
            raise OSError(errno.EBUSY, f"{rough_size(self._stuck)} would not move back, and may have been pinned since")

    def _resident(self) -> list[Resident]:
        return read_resident(self._system.files, self._pid)

    def _move_all(
        self, walk: Walk, regions: list[Resident], destinations: Callable[[Batch], bytes], room: Callable[[int], int]
    ) -> Counter[int]:
        """Returns the bytes of data on each node that the walk did not find."""
        # Each call that moves pages interrupts every CPU, so small regions share one.
        waiting: dict[_Bundle, Sequence[int]] = {}
        for batch in walk.over(regions):
            wanted = destinations(batch)
            for node in sorted(set(wanted) - {NO_PAGE}):
                bundle = _Bundle(node, batch.resident.page_size, batch.resident.region.is_data)
                earlier, addresses = waiting.pop(bundle, ()), _bound_for(node, batch, wanted)
                waiting[bundle] = addresses = [*earlier, *addresses] if earlier else addresses
                if len(addresses) * bundle.page_size >= BATCH_BYTES // 2:
                    self._move(waiting.pop(bundle), bundle, room)
        for bundle, addresses in waiting.items():
            if addresses:
                self._move(addresses, bundle, room)
        return sum((walk.missed[each.region.start] for each in regions if each.region.is_data), Counter[int]())

    def _move(self, addresses: Sequence[int], bundle: _Bundle, room: Callable[[int], int]) -> None:
        node, page_size, is_data = bundle
        if not is_data:
            # Of programs and libraries, only the pages that no other process maps.
            with suppress(OSError):
                self._system.control.move_pages(self._pid, addresses, node, shared_too=False)
            return
        if len(addresses) * page_size > self._room(node, page_size, room):
            # Without free hugepages the kernel would make some, and the pools would change sizes.
            what = f"free hugepages of {binary_size(page_size)}" if page_size > PAGESIZE else "room"
            raise OSError(errno.ENOMEM, f"node {node} has run out of {what}")
        self._system.control.move_pages(self._pid, addresses, node, shared_too=self._system.uid == 0)
        found = self._system.services.page_nodes(self._pid, addresses)
        self._moved += found.count(node) * page_size
        self._stuck += (len(found) - found.count(node) - found.count(NO_PAGE)) * page_size

    def _room(self, node: int, page_size: int, room: Callable[[int], int]) -> int:
        if page_size == PAGESIZE:
            return room(node)
        pools = (pool for pool in read_hugepages(self._system.files) if pool.size_kib * 1024 == page_size)
        return sum(pool.free for pool in pools if pool.node == node) * page_size

    def _sweep(self, missed: dict[int, int], node: int, room: Callable[[int], int]) -> bool:
        """Hands what a walk cannot find to migrate_pages(2). Returns whether there was any."""
        if is_negligible(sum(missed.values()), self._moved):
            return False
        sizes = data_by_node(each for each in self._resident() if not each.is_hugetlb)
        if (size := sum(sizes[source] for source in missed)) > room(node):
            raise OSError(errno.ENOMEM, f"node {node} has run out of room")
        self._system.control.migrate_pages(self._pid, frozenset(missed), node)
        self._moved += size
        return True


def _bound_for(node: int, batch: Batch, wanted: bytes) -> Sequence[int]:
    if wanted.count(node) == len(wanted) and node not in batch.nodes and NO_PAGE not in batch.nodes:
        return batch.addresses
    pages = zip(batch.addresses, batch.nodes, wanted, strict=True) if wanted != batch.nodes else ()
    return [address for address, now, then in pages if then == node and now != node and now != NO_PAGE]
