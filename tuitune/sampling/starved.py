"""Finds waiting in processes whose threads are not listed. One that never gets a CPU shows no load to go by."""

from collections.abc import Sequence

from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.tasks.threads import Stat, list_ids, read_thread_stat
from tuitune.sampling.waiting import Waiting, read_waiting
from tuitune.system.files import Files

_MOST_SUSPECTS = 256


class StarvedSearch:
    """Follows one runnable thread of each such process for as long as it stays runnable."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._suspects: dict[int, tuple[int, Waiting]] = {}
        self._round_robin = RoundRobin(1)
        self._pid = 0
        self._unread: list[int] = []

    def __len__(self) -> int:
        return len(self._suspects)

    def suspect(self, pid: int, tid: int, stat: Stat, now: float) -> None:
        if pid not in self._suspects and len(self._suspects) < _MOST_SUSPECTS:
            self._suspects[pid] = tid, read_waiting(self._files, pid, tid, stat, None, now)

    def waits(self, listed: set[int], now: float) -> dict[int, float]:
        """By pid, since the last call."""
        waits = {}
        suspects, self._suspects = self._suspects, {}
        for pid, (tid, last) in suspects.items():
            if pid not in listed and (stat := read_thread_stat(self._files, pid, tid)):
                reading = read_waiting(self._files, pid, tid, stat, last, now)
                waits[pid] = reading.wait or 0.0
                if stat.runnable:
                    self._suspects[pid] = tid, reading
        return waits

    def sweep(self, pids: Sequence[int], missing: int, budget: int, now: float) -> None:
        """A process's own state is only its first thread's. Goes on through the others until `missing` are found."""
        processes_left = len(pids)
        while missing > 0 and budget > 0 and (self._unread or processes_left):
            budget -= 1
            if not self._unread:
                processes_left -= 1
                (self._pid,) = self._round_robin.take(pids)
                self._unread = list(list_ids(self._files, f"/proc/{self._pid}/task") - {self._pid})
                continue
            tid = self._unread.pop()
            stat = read_thread_stat(self._files, self._pid, tid)
            if stat and stat.runnable and self._pid not in self._suspects:
                missing -= 1
                self.suspect(self._pid, tid, stat, now)
