"""What /proc can tell without tracing: how often each interrupt came, and which threads ran there last."""

from collections.abc import Callable, Iterable, Iterator

from tuitune.discover.irq.interrupts import INTERRUPTS, InterruptRow, parse_interrupts, split_tail
from tuitune.discover.tasks.threads import list_ids, read_thread_stat
from tuitune.model.cpus import CpuSet
from tuitune.noise.causes import ROWS, TIMER, irq_cause
from tuitune.noise.result import Cause, Method, Tallies, Tally
from tuitune.sampling.interrupts import local_kind
from tuitune.sampling.waiting import Schedstat, read_schedstat
from tuitune.system.base import System

_WRAP = 1 << 32


class ThreadClocks:
    """How long some threads have run between `start` and `stop`, each on the CPU where it ran last."""

    def __init__(self, system: System, cpus: CpuSet, threads: Callable[[], Iterable[tuple[int, int]]]) -> None:
        """`threads` gives process and thread ids."""
        self._system, self._cpus, self._threads = system, cpus, threads
        self._first: dict[tuple[int, int], Schedstat] = {}
        self._began = self._ended = 0.0  # the first reading
        self.tallies: dict[int, Tallies] = {cpu: {} for cpu in cpus}

    def start(self) -> None:
        self._began, self._first, self._ended = self._system.now(), self._read(), self._system.now()

    def stop(self) -> None:
        # A reading of every thread of a large host takes a while, which is no part of the watch.
        now = self._system.now()
        share = (now - self._ended) / (now - self._began) if now > self._began else 1.0
        for (pid, tid), new in self._read().items():
            old = self._first.get((pid, tid), Schedstat(0, 0, 0))
            stat = read_thread_stat(self._system.files, pid, tid) if new.ran > old.ran else None
            if stat and stat.cpu in self._cpus:
                times, seconds = (new.arrivals - old.arrivals) * share, (new.ran - old.ran) * share / 1e9
                self.tallies[stat.cpu][Cause("thread", stat.name, tid)] = Tally(max(round(times), 1), seconds)

    def _read(self) -> dict[tuple[int, int], Schedstat]:
        return {ids: times for ids in self._threads() if (times := read_schedstat(self._system.files, *ids))}


class CounterReader:
    method: Method = "counters"

    def __init__(self, system: System, cpus: CpuSet) -> None:
        self._files, self._cpus = system.files, cpus
        self._clocks = ThreadClocks(system, cpus, self._every_thread)
        self._interrupts: list[dict[tuple[int, str, Cause], int]] = []

    def start(self) -> None:
        self._clocks.start()
        self._interrupts = [dict(self._read_interrupts())]

    def poll(self) -> None:
        """Only the first and the last reading count."""

    def stop(self) -> None:
        self._interrupts.append(dict(self._read_interrupts()))
        self._clocks.stop()

    def tallies(self) -> dict[int, Tallies]:
        found = {cpu: dict(threads) for cpu, threads in self._clocks.tallies.items()}
        before, after = self._interrupts
        for key, count in after.items():
            cpu, _, cause = key
            if risen := _rise(before.get(key, 0), count):
                found[cpu][cause] = Tally(risen + found[cpu].get(cause, Tally(0)).times)
        return found

    def lost_events(self, cpu: int) -> int:
        return 0

    def _read_interrupts(self) -> Iterator[tuple[tuple[int, str, Cause], int]]:
        for path, cause_of in ((INTERRUPTS, _interrupt_cause), ("/proc/softirqs", _softirq_cause)):
            table = parse_interrupts(self._files.text(path) or "")
            for row in table.rows:
                counts = row.counts.split()
                if len(counts) == len(table.cpus) and (cause := cause_of(row)):
                    watched = ((cpu, count) for cpu, count in zip(table.cpus, counts, strict=True) if cpu in self._cpus)
                    yield from (((cpu, row.label, cause), int(count)) for cpu, count in watched)

    def _every_thread(self) -> Iterator[tuple[int, int]]:
        for pid in list_ids(self._files, "/proc"):
            yield from ((pid, tid) for tid in list_ids(self._files, f"/proc/{pid}/task"))


def _rise(old: int, new: int) -> int:
    """A count that has fallen has wrapped, or else its IRQ was made anew."""
    risen = (new - old) % _WRAP
    return risen if risen < _WRAP // 2 else new


def _interrupt_cause(row: InterruptRow) -> Cause | None:
    if row.number is not None:
        return irq_cause(row.number, split_tail(row.tail).name)
    kind = local_kind(row)
    return TIMER if kind == "timers" else ROWS.get(row.label, Cause("ipi", "IPI")) if kind else None


def _softirq_cause(row: InterruptRow) -> Cause:
    return Cause("softirq", row.label)
