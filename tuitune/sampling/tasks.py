"""The load and the waiting of processes and threads, and which of them the inventory no longer describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.tasks.threads import Stat, read_process_stat, read_thread_stat
from tuitune.model.cpus import CpuSet
from tuitune.model.inventory import Inventory
from tuitune.model.rates import CpuRates, ThreadRates
from tuitune.model.scheduling import POLICIES
from tuitune.model.tasks import Process, Thread
from tuitune.sampling.starved import StarvedSearch
from tuitune.sampling.waiting import Waiting, read_waiting
from tuitune.system.files import Files

_TICKS_A_SECOND = 100  # USER_HZ
_IDLE_PROCESSES_A_TICK = 64
# While the processes that are being followed explain the CPUs' load, to within this, no other has become active.
_NOTABLE_LOAD = 0.04
_IDLE_PROCESSES_AT_REST = 6
_CROWDED_LOAD = 0.5
# User and system time are each rounded down, so a process and its threads can disagree by this much with no cause.
_ROUNDING = 2
# A thread is still read each tick for this many after it last ran.
_LINGER = 5
# Less than this is what any thread waits when it wakes.
_NOTABLE_WAIT = 0.01
# Idle threads are read in turns, in case one has woken and cannot run: first those of the CPUs that are busy.
_CROWDED_THREADS_A_TICK = 96
_OTHER_THREADS_A_TICK = 4
_UNLISTED_THREADS_A_TICK = 16
_UNLISTED_THREADS_AT_FIRST = 2000


@dataclass
class TaskSample:
    threads: dict[int, ThreadRates] = field(default_factory=dict)
    processes: dict[int, float] = field(default_factory=dict)
    waits: dict[int, float] = field(default_factory=dict)  # by pid, of the threads that wait notably
    waiting: list[Thread] = field(default_factory=list)
    next_due: set[int] = field(default_factory=set)  # runnable, waiting, or read only once so far
    runnable: int = 0  # of the threads that were read
    stale_pids: set[int] = field(default_factory=set)  # gone, renamed, or with other threads than before
    stale_tids: set[int] = field(default_factory=set)

    @property
    def demands(self) -> dict[int, float]:
        """Each process's load and wait together."""
        return self.processes | {pid: self.processes.get(pid, 0.0) + wait for pid, wait in self.waits.items()}

    def mark_stale(self, thread: Thread) -> None:
        self.stale_pids.add(thread.pid)
        self.stale_tids.add(thread.tid)


class _Reading(NamedTuple):
    ticks: int
    waiting: Waiting
    idle: ThreadRates  # what stands for it while it is not read


@dataclass
class _Seen:
    stat: Stat
    at: float
    threads: dict[int, _Reading] = field(default_factory=dict)
    active: dict[int, int] = field(default_factory=dict)  # ticks left of lingering
    unexplained: int = 0  # the process's time that none of the threads that were read accounts for


class TaskSampler:
    """A process's own file sums its threads, so it tells when none of them, or none of its idle ones, need be read."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._seen: dict[int, _Seen] = {}
        self._running: set[int] = set()
        self._searching_turns = RoundRobin(_IDLE_PROCESSES_A_TICK)
        self._resting_turns = RoundRobin(_IDLE_PROCESSES_AT_REST)
        self._samples = 0
        self._inventory: Inventory | None = None
        self._with_threads: set[int] = set()
        self._others: list[int] = []
        self._threaded_others: list[int] = []
        self._threads: list[Thread] = []
        self._due: set[int] = set()  # threads to read whether or not their process has run
        self._crowded_turns, self._slow_turns = RoundRobin(_CROWDED_THREADS_A_TICK), RoundRobin(_OTHER_THREADS_A_TICK)
        self._search = StarvedSearch(files)

    def sample(
        self, inventory: Inventory, known: Mapping[int, Stat], now: float, cpus: Mapping[int, CpuRates], runnable: int
    ) -> TaskSample:
        """`known` is each process as the inventory's reader last saw it. `runnable` is the kernel's own count."""
        processes, sample = inventory.process_by_pid, TaskSample()
        fresh = self._adopt(inventory, known)
        crowded = frozenset(cpu for cpu, own in cpus.items() if (own.load or 0.0) >= _CROWDED_LOAD)
        sample.waits = self._search.waits(self._with_threads, now)
        self._due |= self._idle_turn(crowded)
        expected = {*self._with_threads, *fresh, *(self._running & processes.keys())}
        for pid in expected:
            self._sample_process(processes[pid], known[pid], now, sample)

        def hidden() -> int:
            """Runnable threads that have not been found, where one could be starved."""
            return runnable - sample.runnable - len(self._search) if crowded or not self._samples else 0

        unexplained = sum(own.load or 0.0 for own in cpus.values()) - sum(sample.processes.values())
        for pid in self._others_to_read(is_searching=unexplained >= _NOTABLE_LOAD or hidden() > 0):
            if pid not in expected:
                self._sample_process(processes[pid], known[pid], now, sample)
        budget = _UNLISTED_THREADS_A_TICK if self._samples else _UNLISTED_THREADS_AT_FIRST
        self._search.sweep(self._threaded_others, hidden(), budget, now)
        self._due = sample.next_due
        self._running = fresh | sample.processes.keys()
        self._samples += 1
        return sample

    def _others_to_read(self, *, is_searching: bool) -> Sequence[int]:
        """Twice everything at the start, so that a command that looks only once sees every active process."""
        if self._samples < 2:
            return self._others
        return (self._searching_turns if is_searching else self._resting_turns).take(self._others)

    def _idle_turn(self, crowded: CpuSet) -> set[int]:
        """A thread that is starved as it wakes adds nothing to its process's time."""
        turn = {thread.tid for thread in self._slow_turns.take(self._threads)}
        if crowded:
            exposed = [thread.tid for thread in self._threads if self._is_exposed(thread, crowded)]
            turn.update(self._crowded_turns.take(exposed))
        return turn

    def _is_exposed(self, thread: Thread, crowded: CpuSet) -> bool:
        seen = self._seen.get(thread.pid)
        last = seen.threads.get(thread.tid) if seen else None
        if last is None or thread.tid in self._due:
            return False
        return last.idle.cpu in crowded or (thread.allowed is not None and thread.allowed <= crowded)

    def _adopt(self, inventory: Inventory, known: Mapping[int, Stat]) -> set[int]:
        """Returns the processes that have not been read yet."""
        if inventory is self._inventory:
            return set()
        self._inventory = inventory
        self._with_threads = {process.pid for process in inventory.processes if process.threads}
        # A large machine has thousands of kernel threads that cannot be moved, and their work shows as their CPU's.
        self._others = [each.pid for each in inventory.processes if not each.threads and known[each.pid].movable]
        self._threaded_others = [pid for pid in self._others if known[pid].threads > 1]
        self._threads = [thread for process in inventory.processes for thread in process.threads]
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
            if stat.runnable:
                self._search.suspect(process.pid, process.pid, stat, now)
            return
        if stat.threads != known.threads:
            sample.stale_pids.add(process.pid)
        self._sample_threads(process, seen, ticks, seconds, sample)

    def _sample_threads(self, process: Process, seen: _Seen, ticks: int, seconds: float, sample: TaskSample) -> None:
        rest = []
        seen.unexplained += ticks
        for thread in process.threads:
            if thread.tid not in seen.threads or thread.tid in self._due or (ticks and thread.tid in seen.active):
                seen.unexplained -= self._sample_thread(thread, seen, seconds, sample)
            else:
                rest.append(thread)
        if abs(seen.unexplained) > _ROUNDING:
            seen.unexplained = 0
            for thread in rest:
                self._sample_thread(thread, seen, seconds, sample)
        else:
            sample.threads.update({thread.tid: seen.threads[thread.tid].idle for thread in rest})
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
        last = seen.threads.get(thread.tid)
        waiting = read_waiting(self._files, thread.pid, thread.tid, stat, last.waiting if last else None, seen.at)
        idle = ThreadRates(0.0, stat.cpu, 0.0 if waiting.times else None, 0.0 if waiting.switches else None)
        seen.threads[thread.tid] = _Reading(stat.ticks, waiting, idle)
        ticks = stat.ticks - last.ticks if last else 0
        load = min(ticks / _TICKS_A_SECOND / seconds, 1.0) if ticks > 0 and seconds > 0 else 0.0
        wait = waiting.wait and min(waiting.wait, 1.0 - load)
        sample.threads[thread.tid] = ThreadRates(load, stat.cpu, wait, waiting.preemptions)
        sample.runnable += stat.runnable
        if wait and wait >= _NOTABLE_WAIT:
            sample.waiting.append(thread)
            sample.waits[thread.pid] = sample.waits.get(thread.pid, 0.0) + wait
            sample.next_due.add(thread.tid)
        elif stat.runnable or last is None:
            sample.next_due.add(thread.tid)
        if load:
            seen.active[thread.tid] = _LINGER
        if (load or stat.runnable) and thread.allowed and stat.cpu not in thread.allowed:
            sample.mark_stale(thread)
        if (POLICIES.get(stat.policy), stat.priority, stat.nice) != (thread.policy, thread.priority, thread.nice):
            sample.mark_stale(thread)
        return ticks
