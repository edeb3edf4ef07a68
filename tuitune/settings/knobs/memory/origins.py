"""Which node each page was on before a move. A guest's halves must not trade places on the way back."""

import zlib
from base64 import b64decode, b64encode
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tuitune.discover.memory.mappings import Resident
from tuitune.model.memory import NodeSet
from tuitune.model.memory_moves import is_negligible
from tuitune.settings.knobs.memory.walk import Batch, Walk
from tuitune.system.services import NO_PAGE


class Origin(NamedTuple):
    """A range of addresses. As a list, it is part of the journal's format."""

    start: int
    end: int
    node: int  # of all its pages that no other range places one by one, or NO_PAGE
    page_size: int = 0
    pages: str = ""  # a byte for each page, with its node or NO_PAGE, through zlib and base64


def note_origins(resident: Sequence[Resident], walk: Walk) -> list[list[Any]]:
    """Only a region that lies on several nodes is noted page by page."""
    spread = [each for each in resident if len(each.by_node) > 1]
    origins = [Origin(*each.region[:2], min(each.by_node)) for each in resident if len(each.by_node) == 1]
    for batch in walk.over(spread):
        packed = b64encode(zlib.compress(batch.nodes)).decode()
        origins.append(Origin(batch.addresses.start, batch.addresses.stop, NO_PAGE, batch.addresses.step, packed))
    for each in spread:
        missed = walk.missed[each.region.start]
        if not is_negligible(missed.total(), sum(each.by_node.values())):
            origins.append(Origin(*each.region[:2], missed.most_common(1)[0][0]))
    return [list(origin if origin.pages else origin[:3]) for origin in origins]


class Origins:
    def __init__(self, noted: Sequence[Sequence[Any]], sizes: Counter[int], allowed: NodeSet) -> None:
        """`sizes` are the bytes of data that each node had, and `allowed` the nodes of the process's cpuset."""
        origins = sorted(Origin(*each) for each in noted)
        self._ranges = [origin for origin in origins if not origin.pages]
        self._pages = [origin for origin in origins if origin.pages]
        self.main_node = sizes.most_common(1)[0][0] if sizes else NO_PAGE
        # What has been allocated since stays if it is on a node that the process used anyway.
        used = {node for node, size in sizes.items() if not is_negligible(size, sizes.total())}
        self._otherwise = bytes(node if node in used else self.main_node for node in range(256))
        # A few pages of shared files may have lain on a node where no move can take them.
        self._reachable = bytes(node if node in allowed | used else self.main_node for node in range(256))

    def is_in_place(self, resident: Resident) -> bool:
        """As far as can be told without a walk."""
        start, end = resident.region[:2]
        if any(_overlapping(self._pages, start, end)):
            return False
        ranges = list(_overlapping(self._ranges, start, end))
        is_covered = len(ranges) == 1 and ranges[0].start <= start and end <= ranges[0].end
        wanted = {each.node for each in ranges} | (set() if is_covered else {self._otherwise[min(resident.by_node)]})
        return len(wanted) == 1 and wanted == resident.by_node.keys()

    def nodes_for(self, batch: Batch) -> bytes:
        addresses = batch.addresses
        wanted = bytearray(batch.nodes.translate(self._otherwise))
        for origin in _overlapping(self._ranges, addresses.start, addresses.stop):
            first, last = _slice_of(addresses, origin)
            wanted[first:last] = bytes([origin.node]) * (last - first)
        for origin in _overlapping(self._pages, addresses.start, addresses.stop):
            first, last = _slice_of(addresses, origin)
            skipped = (addresses[first] - origin.start) // addresses.step
            pages = zlib.decompress(b64decode(origin.pages))[skipped : skipped + last - first]
            if origin.page_size != addresses.step:
                continue  # something else has been mapped there
            if NO_PAGE in pages:
                pages = bytes(old if old != NO_PAGE else new for old, new in zip(pages, wanted[first:], strict=False))
            wanted[first:last] = pages
        return bytes(wanted).translate(self._reachable)


def _overlapping(origins: Sequence[Origin], start: int, end: int) -> Iterator[Origin]:
    """They are in order, and do not overlap each other."""
    for index in range(bisect_right(origins, start, key=lambda origin: origin.end), len(origins)):
        if origins[index].start >= end:
            return
        yield origins[index]


def _slice_of(addresses: range, origin: Origin) -> tuple[int, int]:
    first = max(origin.start - addresses.start, 0) // addresses.step
    return first, max(first, min((origin.end - addresses.start) // addresses.step, len(addresses)))
