"""The nodes' memory, and on which of them the selection runs and has its own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

from tuitune.advice.load.memory import REMOTE_SHARE
from tuitune.model.inventory import HopKey
from tuitune.model.memory import Memory, Node, NodeSet
from tuitune.model.text import counted, rough_size
from tuitune.ui.tabs.map.marks import PATH, STAGED
from tuitune.ui.tabs.map.scene import Scene
from tuitune.ui.toolkit.lines import PLAIN, Line, first_that_fits, fit, justify, meter, width_of
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.memory import hugepage_facts

_LEAST_SHARE = 0.05  # of the work or the memory, for a node to be named
_NARROWEST_NODE = 48
_METER = 8


class Footprint(NamedTuple):
    """The memory of the selection's owners, as the staged layout would leave it."""

    name: str
    memory: Memory
    runs_on: NodeSet
    remote: float
    is_staged: bool

    @property
    def is_remote(self) -> bool:
        return self.remote > REMOTE_SHARE

    def size_on(self, node: int) -> int:
        size = self.memory.by_node.get(node, 0)
        return size if size >= self.memory.total * _LEAST_SHARE else 0


def footprint_of(keys: frozenset[HopKey], scene: Scene) -> Footprint | None:
    situation = scene.situation
    if situation is None:
        return None
    owners = [
        (owner, owner.memory) for pid in scene.owner_pids(keys) if (owner := situation.owners.get(pid)) and owner.memory
    ]
    if not owners:
        return None
    work = Counter[int]()
    for thread in (thread for owner, _ in owners for thread in owner.threads):
        if (cpu := scene.cpu_of(thread.key)) is not None and (node := scene.topology.by_id[cpu].node) is not None:
            work.update({node: situation.weight(thread)})
    memories = [memory for _, memory in owners]
    remote = sum((situation.remote_memory(owner) or 0) * memory.total for owner, memory in owners)
    return Footprint(
        scene.owner_name(owners[0][0].pid) if len(owners) == 1 else counted(len(owners), "process", "processes"),
        _together(memories),
        frozenset(node for node, weight in work.items() if weight > work.total() * _LEAST_SHARE),
        remote / max(sum(memory.total for memory in memories), 1),
        any(memory != scene.memory_now(owner.pid) for owner, memory in owners),
    )


def _together(memories: Sequence[Memory]) -> Memory:
    """What the processes of a service share counts once."""
    if len(memories) == 1:
        return memories[0]
    sharer = max(memories, key=lambda memory: memory.shared + memory.hugetlb)
    total, by_node = 0, Counter[int]()
    for memory in memories:
        own = memory.total if memory is sharer else max(memory.total - memory.shared - memory.hugetlb, 0)
        total += own
        by_node.update({node: size * own // max(memory.total, 1) for node, size in memory.by_node.items()})
    return Memory(total, by_node, any(memory.is_estimate for memory in memories))


def rows_for_nodes(count: int, width: int, height: int) -> int:
    return min(ceil(count / max(width // _NARROWEST_NODE, 1)), max(height // 7, 2))


class NodeRows(NamedTuple):
    scene: Scene
    footprint: Footprint | None
    palette: Palette

    def heading(self, node: Node, title: str, cpus: str, width: int) -> Line:
        """What the selection has here goes on the right, and the node's own facts give way to it."""
        palette = self.palette
        name, brief = [(f" {title}", palette.strong)], [(f" node {node.id}", palette.strong)]
        cpus_text = [(f"  CPUs {cpus}" if cpus else "" if node.cpus else "  no CPUs", palette.muted)]
        gauge, room, free, huge = self._sizes(node)
        facts = [
            name + cpus_text + gauge + room + huge,
            name + gauge + room + huge,
            name + room + huge,
            brief + cpus_text * (not node.cpus) + room + huge,
            name + room,
            brief + room,
            brief + free,
        ]
        right = self._selection(node, is_brief=width < 72)
        return justify(first_that_fits([*facts, brief], width - width_of(right) - 1), right, width)

    def table(self, nodes: Sequence[Node], width: int, rows: int) -> list[Line]:
        """For nodes that head no boxes. Of more than fit, the selection's are kept."""
        across = min(max(width // _NARROWEST_NODE, 1), ceil(len(nodes) / rows))
        by_concern = sorted(nodes, key=lambda node: not self._selection(node, is_brief=True))
        cells = [
            self.heading(node, f"node {node.id}", "", width // across) for node in sorted(by_concern[: across * rows])
        ]
        return [
            fit([span for cell in cells[row * across : (row + 1) * across] for span in cell], width)
            for row in range(rows)
        ]

    def _sizes(self, node: Node) -> tuple[Line, Line, Line, Line]:
        palette = self.palette
        if not node.total or node.free is None:
            nothing = [("  no memory" * (node.total == 0), palette.muted)]
            return [], nothing, nothing, []
        free, pools = rough_size(node.free), hugepage_facts(node.id, self.scene.inventory)
        return (
            [("  ", PLAIN), *meter(1 - node.free / node.total, _METER, palette)],
            [(f"  {free} free of {rough_size(node.total)}", palette.muted)],
            [(f"  {free} free", palette.muted)],
            [(f" · hugepages: {pools}" if pools else "", palette.muted)],
        )

    def _selection(self, node: Node, *, is_brief: bool) -> Line:
        footprint, palette = self.footprint, self.palette
        if footprint is None:
            return []
        line: Line = []
        if node.id in footprint.runs_on:
            text = " threads " if is_brief else f" {PATH.glyph} {footprint.name} runs here "
            line.append((text, palette.badge(palette.path)))
        if size := footprint.size_on(node.id):
            amount = ("about " if footprint.memory.is_estimate else "") + rough_size(size)
            is_away = footprint.is_remote and node.id not in footprint.runs_on
            colour = palette.warning if is_away else palette.staged if footprint.is_staged else palette.path
            what = f"memory {amount}" if is_brief else f"its memory, {amount}"
            line += [
                (" " * bool(line), PLAIN),
                (f" {what}{STAGED.glyph * footprint.is_staged} ", palette.badge(colour)),
            ]
        return [*line, (" ", PLAIN)] if line else []


def shown_nodes(scene: Scene) -> Mapping[int, Node]:
    """None on a machine with one."""
    nodes = scene.inventory.nodes
    return {node.id: node for node in nodes} if len(nodes) > 1 else {}
