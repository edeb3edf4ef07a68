"""Which nodes one process's memory is on, at a cost that does not grow with its size."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from mmap import PAGESIZE
from posixpath import dirname
from random import Random

from tuitune.discover.cgroup_file import is_reachable, path_in
from tuitune.discover.memory.mappings import Region, parse_maps
from tuitune.discover.memory.nodes import parse_sizes
from tuitune.discover.tasks.threads import list_in
from tuitune.discover.vm.managers import LIBVIRT_RUN
from tuitune.model.groups import CGROUP_ROOT
from tuitune.model.memory import BY_GUEST_NODE, Memory, NodeSet, Numatune
from tuitune.model.tasks import Vm
from tuitune.system.base import System
from tuitune.system.files import Files
from tuitune.system.services import NO_PAGE

_MEMS = re.compile(r"\nMems_allowed_list:[ \t]*([0-9,-]+)")
_ON_NODE = re.compile(r"N([0-9]{1,4})=([0-9]{1,20})")
_OWN_COUNTS = re.compile(r"^(?:anon|shmem) .*", re.MULTILINE)
_HUGETLB_COUNTS = re.compile(r"hugetlb\.\w+\.numa_stat")
_NUMATUNE = re.compile(r"<numatune>(.{0,20000}?)</numatune>", re.DOTALL)
_GUEST_KIB = re.compile(r"""<memory [^<>]{0,80}unit=['"]KiB['"]>([0-9]{1,15})<""")

# How closely a cgroup's total must match a process's, to be taken for that process's.
_AGREEMENT = 0.02
# A little shared memory, such as a program on a tmpfs, is often charged to another cgroup.
_FEW_SHARED_BYTES = 16 << 20
# More file pages than a program and its libraries come to. A cgroup does not tell data files from those.
_MOST_CODE = 256 << 20
# The second is for an address space that is mostly empty.
_SAMPLE_SIZES = (1024, 4096)
_ENOUGH_HITS = 100
_FEWEST_HITS = 4


def read_memory(system: System, pid: int, nodes: NodeSet, vm: Vm | None = None) -> Memory | None:
    """`nodes` are those that have memory."""
    if recorded := system.services.recorded_memory(pid):
        return recorded
    files = system.files
    status = files.text(f"/proc/{pid}/status") or ""
    sizes = parse_sizes(status)
    if "RssAnon" not in sizes:
        return None
    shared, hugetlb, in_files = (sizes.get(name, 0) for name in ("RssShmem", "HugetlbPages", "RssFile"))
    total = sizes["RssAnon"] + shared + hugetlb
    has_data_files, is_estimate = in_files > _MOST_CODE, False
    if has_data_files:
        total, shared = total + in_files, shared + in_files
    by_node: Mapping[int, int] = dict.fromkeys(nodes, total)
    if len(nodes) > 1:
        by_node = {} if has_data_files else _from_cgroup(files, pid, total, shared, hugetlb)
        if not by_node:
            by_node = _from_sample(system, pid, total)
            is_estimate = bool(by_node)
    has_vfio = bool(vm and vm.vfio)
    return Memory(
        total,
        by_node,
        is_estimate,
        shared,
        hugetlb,
        pinned=total if has_vfio else min(total, sizes.get("VmPin", 0)),
        has_vfio=has_vfio,
        allowed=list_in(_MEMS.search(status)),
        numatune=read_numatune(files, vm.name) if vm and vm.manager == "libvirt" and len(nodes) > 1 else None,
    )


def read_allowed_nodes(files: Files, pid: int) -> NodeSet:
    """Raises OSError."""
    return list_in(_MEMS.search(files.read(f"/proc/{pid}/status"))) or NodeSet()


def read_numatune(files: Files, domain: str) -> Numatune:
    status = files.text(f"{LIBVIRT_RUN}/{domain}.xml") or ""
    size, element = _GUEST_KIB.search(status), _NUMATUNE.search(status)
    guest_size = int(size[1]) * 1024 if size else 0
    if element is None:
        return Numatune(guest_size=guest_size)
    if "<memnode" in element[1]:
        return Numatune(BY_GUEST_NODE, guest_size=guest_size)
    mode = re.search(r"""\bmode=['"](\w{1,20})""", element[1])
    nodes = list_in(re.search(r"""\bnodeset=['"]([0-9,-]+)""", element[1]))
    return Numatune(mode[1] if mode else "strict", nodes or NodeSet(), guest_size)


def _from_cgroup(files: Files, pid: int, total: int, shared: int, hugetlb: int) -> dict[int, int]:
    """Nothing where the cgroup holds others' memory too, or the process's is charged elsewhere."""
    own = path_in(files.text(f"/proc/{pid}/cgroup") or "")
    group = own if own and is_reachable(own) else "/"
    # libvirt's threads are in groups below the one that counts memory.
    while group.strip("/") and (counts := files.text(f"{CGROUP_ROOT}{group}/memory.numa_stat")) is None:
        group = dirname(group)
    if not group.strip("/"):
        return {}
    lines = _OWN_COUNTS.findall(counts or "")
    for name in filter(_HUGETLB_COUNTS.fullmatch, files.names(CGROUP_ROOT + group) if hugetlb else ()):
        # Its last line includes the groups below.
        lines.append((files.text(f"{CGROUP_ROOT}{group}/{name}") or "").rpartition("\n")[2])
    by_node = Counter[int]()
    for node, size in _ON_NODE.findall(" ".join(lines)):
        by_node[int(node)] += int(size)
    slack = total * _AGREEMENT + (shared if shared < min(_FEW_SHARED_BYTES, total / 10) else 0)
    return dict(sorted((+by_node).items())) if abs(by_node.total() - total) <= slack else {}


def _from_sample(system: System, pid: int, total: int) -> dict[int, int]:
    regions = [region for region in parse_maps(system.files.text(f"/proc/{pid}/maps") or "") if region.is_data]
    hits = Counter[int]()
    for count in _SAMPLE_SIZES if regions else ():
        try:
            hits = Counter(system.services.page_nodes(pid, _spread_over(regions, count)))
        except OSError:
            return {}
        del hits[NO_PAGE]
        if hits.total() >= _ENOUGH_HITS:
            break
    if hits.total() < _FEWEST_HITS:
        return {}
    return {node: total * count // hits.total() for node, count in sorted(hits.items())}


def _spread_over(regions: Sequence[Region], count: int) -> list[int]:
    """An address from each of that many equal parts. Even distances could fall in step with interleaved pages."""
    ends = list(accumulate(region.size for region in regions))
    # Seeded, so that memory that has not moved gives the same estimate again.
    jitter, part = Random(0).random, ends[-1] / count
    addresses = []
    for number in range(count):
        offset = int((number + jitter()) * part)
        index = min(bisect_right(ends, offset), len(ends) - 1)
        addresses.append((regions[index].end - ends[index] + offset) & -PAGESIZE)
    return addresses
