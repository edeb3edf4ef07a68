"""What /proc can tell without tracing: how often each interrupt came, and which threads ran there last."""

from collections.abc import Iterator

from tuitune.discover.irq.interrupts import INTERRUPTS, InterruptRow, parse_interrupts, split_tail
from tuitune.discover.tasks.threads import list_ids, read_thread_stat
from tuitune.model.cpus import CpuSet
from tuitune.noise.causes import ROWS, TIMER, irq_cause
from tuitune.noise.result import Cause, Method, Tallies, Tally
from tuitune.sampling.interrupts import local_kind
from tuitune.sampling.waiting import Schedstat, read_schedstat
from tuitune.system.files import Files

_WRAP = 1 << 32


class CounterReader:
    method: Method = "counters"

    def __init__(self, files: Files, cpus: CpuSet) -> None:
        self._files, self._cpus = files, cpus
        self._interrupts: list[dict[tuple[int, str, Cause], int]] = []
        self._threads: list[dict[tuple[int, int], Schedstat]] = []

    def start(self) -> None:
        self._threads = [dict(self._read_threads())]
        self._interrupts = [dict(self._read_interrupts())]

    def poll(self) -> None:
        """Only the first and the last reading count."""

    def stop(self) -> None:
        self._interrupts.append(dict(self._read_interrupts()))
        self._threads.append(dict(self._read_threads()))

    def tallies(self) -> dict[int, Tallies]:
        found: dict[int, Tallies] = {cpu: {} for cpu in self._cpus}
        before, after = self._interrupts
        for key, count in after.items():
            cpu, _, cause = key
            if risen := _rise(before.get(key, 0), count):
                found[cpu][cause] = Tally(risen + found[cpu].get(cause, Tally(0)).times)
        for (pid, tid), new in self._threads[1].items():
            old = self._threads[0].get((pid, tid), Schedstat(0, 0, 0))
            stat = read_thread_stat(self._files, pid, tid) if new.ran > old.ran else None
            if stat and stat.cpu in found:
                tally = Tally(max(new.arrivals - old.arrivals, 1), (new.ran - old.ran) / 1e9)
                found[stat.cpu][Cause("thread", stat.name, tid)] = tally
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

    def _read_threads(self) -> Iterator[tuple[tuple[int, int], Schedstat]]:
        for pid in list_ids(self._files, "/proc"):
            for tid in list_ids(self._files, f"/proc/{pid}/task"):
                if times := read_schedstat(self._files, pid, tid):
                    yield (pid, tid), times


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
