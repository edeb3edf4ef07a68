"""The rows of the Sources pane: the tree sorted by rate, with quiet things folded, or filtered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tuitune.model.devices import Irq
from tuitune.model.inventory import Inventory
from tuitune.model.tasks import Process, Thread
from tuitune.model.text import natural_key
from tuitune.ui.tabs.map.scene import BUSY_LOAD, BUSY_RATE, FULL_RATE, Scene
from tuitune.ui.tabs.map.sources import Source, device_sources, nic_sources, process_source, source_of, vm_sources

# With more NICs or VMs than this, they start folded.
_FEW = 3
_MOST_UNFOLDED_QUEUES = 8
_QUIET_DEVICE_RATE = 10
_QUIET_QUEUE_SHARE = 0.02


class SourceRow(NamedTuple):
    source: Source
    depth: int
    is_open: bool | None  # None where there is nothing to unfold


class Outline:
    def __init__(self) -> None:
        self.by_rate = True
        self.filter = ""
        self.toggled: dict[str, bool] = {}
        self.kept: set[str] = set()  # ids that stay in view however quiet they become
        self._inventory: Inventory | None = None
        self._settled: dict[str, float] = {}
        self._earlier: dict[str, float] = {}

    def rows(self, scene: Scene) -> list[SourceRow]:
        self._scene = scene
        if scene.inventory is not self._inventory:
            self._take(scene.inventory)
        self._earlier, self._settled = self._settled, {}
        if self.filter:
            everything = (self._nics, self._vms, [*map(self._process, self._tasks.values())], self._devices)
            return [row for group in everything for root in self._sorted(group) for row in self._found(root, 0)]
        devices = self._fold(self._devices, "devices", "devices", _QUIET_DEVICE_RATE)
        return [
            *self._unfold(self._sorted(self._nics), 0, len(self._nics) <= _FEW),
            *self._unfold(self._sorted(self._vms), 0, len(self._vms) <= _FEW),
            *self._unfold(self._sorted(self._notable_processes()), 0, False),
            *self._unfold(devices, 0, False),
        ]

    def matches(self, source: Source) -> bool:
        text = f"{source.title} {source.note}".casefold()
        return all(word in text for word in self.filter.casefold().split())

    def _take(self, inventory: Inventory) -> None:
        self._inventory = inventory
        devices = device_sources(inventory)
        # A recording may show a card's queues and not the name of its interface.
        cards = [one for one in devices if any(isinstance(hop, Irq) and hop.queue is not None for hop in one.hops)]
        self._nics, self._vms = [*nic_sources(inventory), *cards], vm_sources(inventory)
        self._devices = [one for one in devices if one not in cards]
        in_vms = {vm.pid for vm in inventory.vms} | {thread.pid for vm in inventory.vms for thread in vm.threads}
        self._tasks = {process.pid: process for process in inventory.processes if process.pid not in in_vms}
        self._processes: dict[int, Source] = {}
        self._folds: dict[str, Source] = {}
        # Clearing a core narrows every process a little, which is no pin.
        few = len(inventory.topology.online) // 2
        self._pinned = {
            pid
            for pid, process in self._tasks.items()
            if any(thread.movable and thread.allowed and len(thread.allowed) <= few for thread in process.threads)
            and (not process.kernel or process.name.startswith("napi/"))
        }

    def _process(self, process: Process) -> Source:
        if process.pid not in self._processes:
            self._processes[process.pid] = process_source(process, self._scene.inventory)
        return self._processes[process.pid]

    def _notable_processes(self) -> list[Source]:
        scene = self._scene
        pids = self._pinned | {pid for pid, load in scene.rates.processes.items() if load >= BUSY_LOAD}
        pids |= {hop.pid for key in scene.staged if isinstance(hop := scene.inventory.hops.get(key), Thread)}
        pids |= {int(id[4:]) for id in self.kept if id.startswith("pid:")}
        # One that was busy stays until it is idle.
        pids |= {pid for pid in scene.rates.processes if self._earlier.get(f"pid:{pid}", 0) >= BUSY_LOAD / 4}
        sources = [self._process(self._tasks[pid]) for pid in sorted(pids) if pid in self._tasks]
        return sorted(sources, key=lambda source: natural_key(source.label))

    def _level(self, source: Source) -> float:
        """Its activity when that last halved or doubled, so that noise reorders nothing."""
        if source.id not in self._settled:
            now, before = activity_of(source, self._scene), self._earlier.get(source.id, 0.0)
            if is_polled(source, self._scene):
                now = max(now, FULL_RATE)
            self._settled[source.id] = before if before / 2 < now < before * 2 else now
        return self._settled[source.id]

    def _sorted(self, sources: Sequence[Source]) -> Sequence[Source]:
        if not self.by_rate:
            return sources
        floor = _QUIET_DEVICE_RATE if sources and sources[0].counts_interrupts else BUSY_LOAD / 4
        return sorted(sources, key=lambda source: -max(self._level(source), floor))

    def _fold(self, sources: Sequence[Source], id: str, noun: str, threshold: float) -> list[Source]:
        loud = [source for source in sources if self._level(source) >= threshold or source.id in self.kept]
        quiet = [source for source in sources if source not in loud]
        if len(quiet) < 3:
            return list(self._sorted(sources))
        count = f"{len(quiet)} {'quiet' if self._scene.rates.seconds else 'other'}"
        known = self._folds.get(id)
        if known is None or known.children != quiet or known.label != count:
            hops = [hop for source in quiet for hop in source.hops]
            group = source_of(hops, self._scene.inventory, id=f"{id}/quiet", title=f"{count} {noun}")
            known = self._folds[id] = replace(group, label=count, note=noun, find_children=lambda: quiet)
        return [*self._sorted(loud), known]

    def _children(self, source: Source) -> Sequence[Source]:
        children = source.children
        if source.kind == "nic" and children and children[0].kind == "queue":
            threshold = max(self._level(source) * _QUIET_QUEUE_SHARE, BUSY_RATE)
            if len(children) > _MOST_UNFOLDED_QUEUES:
                return self._fold(children, source.id, "queues", threshold)
        # Threads with no role have only their ids for a note, and most of them are idle.
        if children and all(child.note.isdigit() for child in children):
            return self._fold(children, source.id, "threads", BUSY_LOAD)
        return children if source.kind in ("vm", "group") else self._sorted(children)

    def _unfold(self, sources: Sequence[Source], depth: int, open_at_first: bool) -> Iterator[SourceRow]:
        for source in sources:
            if source.find_children is None:
                yield SourceRow(source, depth, None)
                continue
            is_long = source.kind == "group" and (
                source.counts_interrupts or source.id.endswith("/quiet") or len(source.hops) > _MOST_UNFOLDED_QUEUES
            )
            is_open = self.toggled.get(source.id, open_at_first and not is_long)
            yield SourceRow(source, depth, is_open)
            if is_open:
                yield from self._unfold(self._children(source), depth + 1, True)

    def _found(self, source: Source, depth: int) -> list[SourceRow]:
        if self.matches(source):
            return list(self._unfold([source], depth, False))
        below = [row for child in source.children for row in self._found(child, depth + 1)]
        return [SourceRow(source, depth, True), *below] if below else []


def activity_of(source: Source, scene: Scene) -> float:
    """Interrupts a second, or load in cores."""
    rates = scene.rates
    if source.counts_interrupts:
        return sum(rates.irqs[number] for number in rates.irqs.keys() & source.numbers)
    if source.pid is not None:
        return rates.processes.get(source.pid, 0.0)
    return sum(rates.threads[tid].load for tid in source.numbers if tid in rates.threads)


def is_polled(source: Source, scene: Scene) -> bool:
    return source.counts_interrupts and not scene.rates.polled.isdisjoint(source.numbers)
