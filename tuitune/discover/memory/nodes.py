"""Each NUMA node's size, free memory and hugepages."""

import re
from collections.abc import Iterable

from tuitune.discover.sysfs import NODE_DIR, cpu_set, numbered, whole_number
from tuitune.model.host import Hugepages
from tuitune.model.memory import Node
from tuitune.system.files import Files

_KIB = re.compile(r"(\S{1,40}):[ \t]+([0-9]{1,15}) kB")
_SPARE = ("MemFree", "Active(file)", "Inactive(file)", "SReclaimable")
# Free memory never stands still. It is news once it has changed by this share of its node.
_SHIFT = 0.02


def parse_sizes(text: str) -> dict[str, int]:
    """The lines of a `meminfo` or `status` file that give a size, in bytes."""
    return {name: int(kib) * 1024 for name, kib in _KIB.findall(text)}


def read_nodes(files: Files, known: Iterable[Node] = ()) -> tuple[Node, ...]:
    """A `known` node stands unless it has shifted."""
    earlier = {node.id: node for node in known}
    fresh = (read_node(files, number) for number in numbered(files, NODE_DIR, "node"))
    return tuple(earlier[node.id] if _is_as_before(node, earlier.get(node.id)) else node for node in fresh)


def read_hugepages(files: Files) -> tuple[Hugepages, ...]:
    pools = []
    for node in numbered(files, NODE_DIR, "node"):
        folder = f"{NODE_DIR}/node{node}/hugepages"
        for name in files.names(folder):
            size = whole_number(name.removeprefix("hugepages-").removesuffix("kB"))
            total = files.integer(f"{folder}/{name}/nr_hugepages")
            if size and total is not None:
                counts = (total and files.integer(f"{folder}/{name}/{kind}_hugepages") for kind in ("free", "surplus"))
                pools.append(Hugepages(node, size, total, *(count or 0 for count in counts)))
    return tuple(sorted(pools))


def read_node(files: Files, number: int) -> Node:
    folder = f"{NODE_DIR}/node{number}"
    sizes = parse_sizes(files.text(f"{folder}/meminfo") or "")
    cpus = cpu_set(files, f"{folder}/cpulist", f"{folder}/cpumap") or frozenset()
    return Node(number, cpus, sizes.get("MemTotal"), sizes.get("MemFree"), sizes.get("Inactive(file)", 0))


def spare_bytes(files: Files, node: int) -> int | None:
    """What the node could give if it dropped all its caches."""
    sizes = parse_sizes(files.text(f"{NODE_DIR}/node{node}/meminfo") or "")
    return sum(sizes.get(name, 0) for name in _SPARE) if sizes else None


def _is_as_before(node: Node, before: Node | None) -> bool:
    if before is None or (node.cpus, node.total) != (before.cpus, before.total):
        return False
    shift = max(abs((node.free or 0) - (before.free or 0)), abs(node.room - before.room))
    return shift <= (node.total or 0) * _SHIFT
