"""The rows of the Sources pane: the tree sorted by rate, with quiet things folded, or filtered."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tuitune.model.devices import Irq
from tuitune.model.groups import Group
from tuitune.model.inventory import Inventory
from tuitune.model.notable import is_pinned
from tuitune.model.rates import ACTIVE_LOAD, BUSY_IRQ_RATE
from tuitune.model.tasks import Thread
from tuitune.model.text import natural_key
from tuitune.ui.tabs.map.scene import FULL_RATE, Scene
from tuitune.ui.tabs.map.sources import (
    Source,
    device_sources,
    group_source,
    nic_sources,
    process_source,
    service_of,
    source_of,
    vm_sources,
)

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
        self.kept_pids: set[int] = set()
        self._notable: set[int] = set()
        self._inventory: Inventory | None = None
        self._settled: dict[str, float] = {}
        self._earlier: dict[str, float] = {}

    def rows(self, scene: Scene) -> list[SourceRow]:
        self._scene = scene
        if scene.inventory is not self._inventory:
            self._take(scene.inventory)
        self._earlier, self._settled = self._settled, {}
        if self.filter:
            everything = (self._nics, self._vms, self._owners(self._tasks), self._devices)
            return [row for group in everything for root in self._sorted(group) for row in self._found(root, 0)]
        devices = self._fold(self._devices, "devices", "devices", _QUIET_DEVICE_RATE)
        return [
            *self._unfold(self._sorted(self._nics), 0, len(self._nics) <= _FEW),
            *self._unfold(self._sorted(self._vms), 0, len(self._vms) <= _FEW),
            *self._unfold(self._sorted(self._owners(self._notable_pids())), 0, False),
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
        self._owner_sources: dict[Group | int, Source] = {}
        self._folds: dict[str, Source] = {}
        self._pinned = {pid for pid, process in self._tasks.items() if is_pinned(process, inventory.topology)}

    def _owners(self, pids: Iterable[int]) -> list[Source]:
        """The units and containers that these run in, and those of them that run in none."""
        inventory, known = self._scene.inventory, self._owner_sources
        owners = dict.fromkeys(service_of(self._tasks[pid]) or pid for pid in sorted(pids) if pid in self._tasks)
        for owner in owners.keys() - known.keys():
            if isinstance(owner, Group):
                known[owner] = group_source(owner, inventory)
            else:
                known[owner] = process_source(self._tasks[owner], inventory)
        return sorted(map(known.__getitem__, owners), key=lambda source: natural_key(source.label))

    def _notable_pids(self) -> set[int]:
        scene, demands = self._scene, self._scene.process_demands
        pids = self._pinned | {pid for pid, demand in demands.items() if demand >= ACTIVE_LOAD} | self.kept_pids
        pids |= {hop.pid for key in scene.staged if isinstance(hop := scene.inventory.hops.get(key), Thread)}
        # One that was busy stays until it is idle.
        pids |= {pid for pid in self._notable if demands.get(pid, 0) >= ACTIVE_LOAD / 4}
        # A service may be busy although none of its many processes is.
        by_service = Counter[Group | None]()
        services = {pid: service_of(self._tasks[pid]) for pid in demands if pid in self._tasks}
        for pid, service in services.items():
            by_service.update({service: demands[pid]})
        self._notable = pids | {pid for pid, each in services.items() if each and by_service[each] >= ACTIVE_LOAD}
        return self._notable

    def _level(self, source: Source) -> float:
        """Its activity when that last halved or doubled, so that noise reorders nothing."""
        if source.id not in self._settled:
            now = activity_of(source, self._scene) + sum(waits_of(source, self._scene))
            before = self._earlier.get(source.id, 0.0)
            if is_polled(source, self._scene):
                now = max(now, FULL_RATE)
            self._settled[source.id] = before if before / 2 < now < before * 2 else now
        return self._settled[source.id]

    def _sorted(self, sources: Sequence[Source]) -> Sequence[Source]:
        if not self.by_rate:
            return sources
        floor = _QUIET_DEVICE_RATE if sources and sources[0].counts_interrupts else ACTIVE_LOAD / 4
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
            if pids := tuple(pid for source in quiet for pid in source.pids):
                selectors = lambda: (each for source in quiet for each in source.selectors)  # noqa: E731
                group = replace(group, kind="group", pids=pids, find_selectors=selectors)
            known = self._folds[id] = replace(group, label=count, note=noun, find_children=lambda: quiet)
        return [*self._sorted(loud), known]

    def _children(self, source: Source) -> Sequence[Source]:
        children = source.children
        if source.kind == "nic" and children and children[0].kind == "queue":
            threshold = max(self._level(source) * _QUIET_QUEUE_SHARE, BUSY_IRQ_RATE)
            if len(children) > _MOST_UNFOLDED_QUEUES:
                return self._fold(children, source.id, "queues", threshold)
        if source.kind == "cgroup":
            return self._fold(children, source.id, "processes", ACTIVE_LOAD)
        # Threads with no role have only their ids for a note, and most of them are idle.
        if children and all(child.note.isdigit() for child in children):
            return self._fold(children, source.id, "threads", ACTIVE_LOAD)
        return children if source.kind in ("vm", "group") else self._sorted(children)

    def _unfold(self, sources: Sequence[Source], depth: int, open_at_first: bool) -> Iterator[SourceRow]:
        for source in sources:
            if source.find_children is None:
                yield SourceRow(source, depth, None)
                continue
            is_long = source.kind == "process" or (
                source.kind == "group"
                and (
                    source.counts_interrupts or source.id.endswith("/quiet") or len(source.hops) > _MOST_UNFOLDED_QUEUES
                )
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
    if source.pids:
        return sum(rates.processes.get(pid, 0.0) for pid in source.pids)
    return sum(rates.threads[tid].load for tid in source.numbers if tid in rates.threads)


def waits_of(source: Source, scene: Scene) -> list[float]:
    return [scene.waits[key] for key in source.keys.intersection(scene.waits)] if scene.waits else []


def is_polled(source: Source, scene: Scene) -> bool:
    return source.counts_interrupts and not scene.rates.polled.isdisjoint(source.numbers)
