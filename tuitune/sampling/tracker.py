"""Keeps an inventory true of a machine that changes, reading again only what may be out of date."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from tuitune.discover.changes import ChangeDetector
from tuitune.discover.inventory import Discoverer
from tuitune.discover.irq.irqs import reread_irq
from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.scope import OVERVIEW, Part, Scope
from tuitune.discover.tasks.threads import Stat, read_allowed
from tuitune.model.devices import Irq
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.rates import ACTIVE_LOAD
from tuitune.model.tasks import Thread
from tuitune.sampling.tasks import TaskSample
from tuitune.system.base import System

_IRQS_A_TICK = 48
_THREADS_A_TICK = 48
# Nothing announces a change of coalescing, governor or temperature. A larger machine is read less often.
_DISCOVERY_SECONDS = 20
_HOPS_A_DISCOVERY_SECOND = 20
_SOCKET_SECONDS = 5
_QUIET_SECONDS = 30


class Tracker:
    """`inventory` stays the same object until something in it changes."""

    inventory: Inventory
    _next_discovery: float
    _next_sockets: float

    def __init__(self, system: System, scope: Scope = OVERVIEW) -> None:
        self.scope = scope
        self._system = system
        self._discoverer = Discoverer(system)
        self._detector = ChangeDetector(system.files, with_counters=True)
        self._irq_turns, self._thread_turns = RoundRobin(_IRQS_A_TICK), RoundRobin(_THREADS_A_TICK)
        self._active: dict[int, float] = {}  # when each was last active
        self._detector.remember(self.scope)
        self._adopt(self._discoverer.discover(scope))
        self._note_discovery()

    @property
    def stats(self) -> Mapping[int, Stat]:
        return self._discoverer.tasks.stats

    def rediscover(self, *, quiet: bool = True) -> None:
        """Discovers everything again. `quiet` leaves out what interrupts other CPUs to read."""
        self._detector.remember(self.scope)
        fresh = self._discoverer.discover(self._full_scope(), quiet=quiet)
        if fresh != self.inventory:
            self._adopt(fresh)
        self._note_discovery()

    def widen(self, scope: Scope) -> None:
        """Takes a scope that holds the present one."""
        old, self.scope = self.scope, scope
        if self.scope.parts != old.parts:
            self.rediscover()
        elif self.scope != old:
            named = (each for each in self.inventory.processes if scope.names_process(each))
            pids = {process.pid for process in named if not old.names_process(process)}
            self._update_tasks(pids | scope.pids - old.pids, set())
            self._update_paths()

    def update(
        self, tasks: TaskSample, moved_irqs: Iterable[int], followed: Collection[HopKey], *, reshaped: bool
    ) -> None:
        now = self._system.now()
        pids = tasks.stale_pids | self._follow_active(tasks.demands, now) | self._discoverer.tasks.unsettled(self.scope)
        pids |= self._detector.list_processes() ^ self.inventory.process_by_pid.keys()
        settling = self._detector.settling
        if reshaped or now >= self._next_discovery or self._detector.hardware_changed(self.inventory):
            self.rediscover()
            return
        before = self.inventory
        stale = [*self._moved_threads(followed), *(thread for pid in settling for thread in self._threads_of(pid))]
        pids |= settling | {thread.pid for thread in stale}
        self._update_tasks(pids, tasks.stale_tids | {thread.tid for thread in stale})
        if _device_users(self.inventory) != _device_users(before):
            self.rediscover()
            return
        if now >= self._next_sockets:
            self._next_sockets = now + _SOCKET_SECONDS
            self._update_paths(sockets_of=tasks.processes)
        elif self.inventory is not before and _path_ends(self.inventory) != _path_ends(before):
            self._update_paths()
        self._update_irqs([*(("irq", number) for number in moved_irqs), *followed])

    def _full_scope(self) -> Scope:
        return self.scope._replace(pids=self.scope.pids.union(self._active))

    def _note_discovery(self) -> None:
        now = self._system.now()
        self._next_discovery = now + max(_DISCOVERY_SECONDS, len(self.inventory.hops) / _HOPS_A_DISCOVERY_SECOND)
        self._next_sockets = now + _SOCKET_SECONDS

    def _adopt(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._movable_irqs = [irq for irq in inventory.irqs if irq.movable is not False and irq.allowed is not None]
        self._threads = [thread for process in inventory.processes for thread in process.threads]

    def _change(self, **fields: Any) -> None:
        if changed := {name: value for name, value in fields.items() if value != getattr(self.inventory, name)}:
            self._adopt(replace(self.inventory, **changed))

    def _threads_of(self, pid: int) -> tuple[Thread, ...]:
        process = self.inventory.process_by_pid.get(pid)
        return process.threads if process else ()

    def _follow_active(self, loads: Mapping[int, float], now: float) -> set[int]:
        """Active processes get their threads, and lose them after a long quiet. Returns those that do either."""
        own = self._discoverer.tasks.own_pid
        old = self._active
        self._active = {pid: then for pid, then in old.items() if now - then < _QUIET_SECONDS and pid in self.stats}
        self._active.update({pid: now for pid, load in loads.items() if load >= ACTIVE_LOAD and pid != own})
        return {
            pid for pid in self._active.keys() - old.keys() if not self._threads_of(pid)
        } | old.keys() - self._active

    def _moved_threads(self, keys: Iterable[HopKey]) -> list[Thread]:
        hops = [*self._thread_turns.take(self._threads), *map(self.inventory.hops.get, keys)]
        distinct = {hop.tid: hop for hop in hops if isinstance(hop, Thread)}.values()
        return [each for each in distinct if read_allowed(self._system.files, each.pid, each.tid) != each.allowed]

    def _update_tasks(self, pids: set[int], tids: set[int]) -> None:
        if pids:
            processes, vms = self._discoverer.tasks.update(self._full_scope(), pids, tids)
            nodes = self._discoverer.tasks.memory.nodes if Part.MEMORY in self.scope.parts else self.inventory.nodes
            self._change(processes=processes, vms=vms, nodes=nodes)

    def _update_paths(self, sockets_of: Iterable[int] = ()) -> None:
        if Part.PATHS in self.scope.parts:
            self._change(paths=self._discoverer.paths.update(self.inventory, self.scope.links, sockets_of=sockets_of))

    def _update_irqs(self, keys: Iterable[HopKey]) -> None:
        irqs = [*self._irq_turns.take(self._movable_irqs), *map(self.inventory.hops.get, keys)]
        distinct = {irq.number: irq for irq in irqs if isinstance(irq, Irq)}.values()
        if changed := {irq.number: fresh for irq in distinct if (fresh := reread_irq(self._system, irq)) != irq}:
            self._change(irqs=tuple(changed.get(irq.number, irq) for irq in self.inventory.irqs))


def _device_users(inventory: Inventory) -> object:
    """The processes that the rest of the inventory refers to."""
    holders = [(vm.name, vm.vfio) for vm in inventory.vms if vm.vfio]
    return holders, [process.pid for process in inventory.processes_by_name.get("irqbalance", ())]


def _path_ends(inventory: Inventory) -> object:
    """All that the paths take from the tasks, including whether a process's name is its alone."""
    named = inventory.processes_by_name
    return inventory.vms, [(each, len(named[each.name])) for each in inventory.processes if each.threads]
