"""The load of processes and threads, and which of them the inventory no longer describes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.tasks.threads import Stat, read_process_stat, read_thread_stat
from tuitune.model.inventory import Inventory
from tuitune.model.rates import ThreadRates
from tuitune.model.tasks import Process, Thread
from tuitune.system.files import Files

_TICKS_A_SECOND = 100  # USER_HZ
_IDLE_PROCESSES_A_TICK = 64
# User and system time are each rounded down, so a process and its threads can disagree by this much with no cause.
_ROUNDING = 2
# A thread is still read each tick for this many after it last ran.
_LINGER = 5


@dataclass
class TaskSample:
    threads: dict[int, ThreadRates] = field(default_factory=dict)
    processes: dict[int, float] = field(default_factory=dict)
    stale_pids: set[int] = field(default_factory=set)  # gone, renamed, or with other threads than before
    stale_tids: set[int] = field(default_factory=set)

    def mark_stale(self, thread: Thread) -> None:
        self.stale_pids.add(thread.pid)
        self.stale_tids.add(thread.tid)


@dataclass
class _Seen:
    stat: Stat
    at: float
    threads: dict[int, tuple[int, ThreadRates]] = field(default_factory=dict)  # CPU time, and the rates while idle
    active: dict[int, int] = field(default_factory=dict)  # ticks left of lingering
    unexplained: int = 0  # the process's time that none of the threads that were read accounts for


class TaskSampler:
    """A process's own file sums its threads, so it tells when none of them, or none of its idle ones, need be read."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._seen: dict[int, _Seen] = {}
        self._running: set[int] = set()
        self._round_robin = RoundRobin(_IDLE_PROCESSES_A_TICK)
        self._samples = 0
        self._inventory: Inventory | None = None
        self._with_threads: set[int] = set()
        self._others: list[int] = []

    def sample(self, inventory: Inventory, known: Mapping[int, Stat], now: float) -> TaskSample:
        """`known` is each process as the inventory's reader last saw it."""
        processes = inventory.process_by_pid
        sample = TaskSample()
        fresh = self._adopt(inventory, known)
        # Twice everything at the start, so that a command that looks only once sees every active process.
        others = self._others if self._samples < 2 else self._round_robin.take(self._others)
        for pid in {*self._with_threads, *fresh, *others, *(self._running & processes.keys())}:
            self._sample_process(processes[pid], known[pid], now, sample)
        self._running = fresh | sample.processes.keys()
        self._samples += 1
        return sample

    def _adopt(self, inventory: Inventory, known: Mapping[int, Stat]) -> set[int]:
        """Returns the processes that have not been read yet."""
        if inventory is self._inventory:
            return set()
        self._inventory = inventory
        self._with_threads = {process.pid for process in inventory.processes if process.threads}
        # A large machine has thousands of kernel threads that cannot be moved, and their work shows as their CPU's.
        self._others = [each.pid for each in inventory.processes if not each.threads and known[each.pid].movable]
        self._seen = {pid: seen for pid, seen in self._seen.items() if pid in known}
        return set(self._others) - self._seen.keys()

    def _sample_process(self, process: Process, known: Stat, now: float, sample: TaskSample) -> None:
        stat = read_process_stat(self._files, process.pid)
        if stat is None or (stat.name, stat.started) != (known.name, known.started):
            sample.stale_pids.add(process.pid)
            sample.stale_tids.update(thread.tid for thread in process.threads)
            self._seen.pop(process.pid, None)
            return
        seen = self._seen.get(process.pid) or self._seen.setdefault(process.pid, _Seen(stat, now))
        seconds, ticks = now - seen.at, stat.ticks - seen.stat.ticks
        seen.stat, seen.at = stat, now
        if ticks > 0 and seconds > 0:
            sample.processes[process.pid] = ticks / _TICKS_A_SECOND / seconds
        if not process.threads:
            seen.threads.clear()
            return
        if stat.threads != known.threads:
            sample.stale_pids.add(process.pid)
        self._sample_threads(process, seen, ticks, seconds, sample)

    def _sample_threads(self, process: Process, seen: _Seen, ticks: int, seconds: float, sample: TaskSample) -> None:
        rest = []
        seen.unexplained += ticks
        for thread in process.threads:
            if thread.tid not in seen.threads or (ticks and thread.tid in seen.active):
                seen.unexplained -= self._sample_thread(thread, seen, seconds, sample)
            else:
                rest.append(thread)
        if abs(seen.unexplained) > _ROUNDING:
            seen.unexplained = 0
            for thread in rest:
                self._sample_thread(thread, seen, seconds, sample)
        else:
            sample.threads.update({thread.tid: seen.threads[thread.tid][1] for thread in rest})
        if len(seen.threads) > len(process.threads):
            tids = {thread.tid for thread in process.threads}
            seen.threads = {tid: last for tid, last in seen.threads.items() if tid in tids}
        seen.active = {tid: left - 1 for tid, left in seen.active.items() if left}

    def _sample_thread(self, thread: Thread, seen: _Seen, seconds: float, sample: TaskSample) -> int:
        """Returns the CPU time that it has used since it was last read."""
        stat = read_thread_stat(self._files, thread.pid, thread.tid)
        if stat is None or (stat.name, stat.started) != (thread.name, thread.started):
            sample.mark_stale(thread)
            seen.threads.pop(thread.tid, None)
            return 0
        idle = ThreadRates(0.0, stat.cpu)
        ticks = stat.ticks - seen.threads.get(thread.tid, (stat.ticks, idle))[0]
        seen.threads[thread.tid] = stat.ticks, idle
        sample.threads[thread.tid] = idle
        if ticks > 0 and seconds > 0:
            seen.active[thread.tid] = _LINGER
            sample.threads[thread.tid] = ThreadRates(min(ticks / _TICKS_A_SECOND / seconds, 1.0), stat.cpu)
            if thread.allowed and stat.cpu not in thread.allowed:
                sample.mark_stale(thread)
        return ticks
