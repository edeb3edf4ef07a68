"""A process's address space, from `maps` and `numa_maps`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from mmap import PAGESIZE
from typing import NamedTuple

from tuitune.system.files import Files

_MAP = re.compile(r"^([0-9a-f]{1,16})-([0-9a-f]{1,16}) [r-]([w-])[x-]([ps]) ", re.MULTILINE)
# The kernel escapes the spaces and equals signs of a file's name.
_PAGES_ON_NODE = re.compile(r" N([0-9]{1,4})=([0-9]{1,15})")
_PAGE_KIB = re.compile(r" kernelpagesize_kB=([0-9]{1,9})")


class Region(NamedTuple):
    start: int
    end: int
    is_data: bool  # writable or shared: not a program, a library or a mere reservation

    @property
    def size(self) -> int:
        return self.end - self.start


class Resident(NamedTuple):
    """A region that has pages in memory."""

    region: Region
    page_size: int
    by_node: Mapping[int, int]  # bytes

    @property
    def is_hugetlb(self) -> bool:
        return self.page_size > PAGESIZE


def parse_maps(text: str) -> list[Region]:
    return [
        Region(int(start, 16), int(end, 16), writable == "w" or sharing == "s")
        for start, end, writable, sharing in _MAP.findall(text)
    ]


def read_resident(files: Files, pid: int) -> list[Resident]:
    """Walks all its page tables, so it is for a move and not for a look. Raises OSError."""
    regions = {f"{region.start:08x}": region for region in parse_maps(files.read(f"/proc/{pid}/maps"))}
    resident = []
    for line in files.read(f"/proc/{pid}/numa_maps").split("\n"):
        region, kib = regions.get(line.partition(" ")[0]), _PAGE_KIB.search(line)
        if region and kib and (size := int(kib[1]) * 1024):
            by_node = {int(node): int(pages) * size for node, pages in _PAGES_ON_NODE.findall(line)}
            resident += [Resident(region, size, by_node)] if by_node else []
    return resident


def data_by_node(resident: Iterable[Resident]) -> Counter[int]:
    sizes = Counter[int]()
    for each in resident:
        if each.region.is_data:
            sizes.update(each.by_node)
    return sizes
