"""How long one thread waits for a CPU, and how often it loses one."""

import math
import re
from typing import NamedTuple

from tuitune.discover.tasks.threads import Stat
from tuitune.system.files import Files

_SCHEDSTAT = re.compile(r"([0-9]{1,20}) ([0-9]{1,20}) ([0-9]{1,20})")
SWITCHES = re.compile(r"\nvoluntary_ctxt_switches:\s+([0-9]{1,20})\nnonvoluntary_ctxt_switches:\s+([0-9]{1,20})")


class Schedstat(NamedTuple):
    ran: int  # nanoseconds
    waited: int  # grows only when the thread next gets a CPU
    arrivals: int


class Switches(NamedTuple):
    voluntary: int
    forced: int


class Waiting(NamedTuple):
    """One reading of a thread, and its rates since the one before."""

    at: float
    is_runnable: bool
    times: Schedstat | None
    switches: Switches | None
    wait: float | None = None
    preemptions: float | None = None
    advance: float = 0.0  # seconds that the kernel has yet to count, and that must not be reported then
    unseen: float = math.inf  # the longest that it may have been waiting already, unreported

    @property
    def is_running(self) -> bool:
        """A thread that is on a CPU has arrived once more than it has left."""
        return bool(self.is_runnable and self.times and self.switches and self.times.arrivals > sum(self.switches))


def read_schedstat(files: Files, pid: int, tid: int) -> Schedstat | None:
    found = _SCHEDSTAT.match(files.text(f"/proc/{pid}/task/{tid}/schedstat") or "")
    return Schedstat(*map(int, found.groups())) if found else None


def read_waiting(files: Files, pid: int, tid: int, stat: Stat, last: Waiting | None, now: float) -> Waiting:
    times = read_schedstat(files, pid, tid)
    if times and stat.ticks and not times.ran:
        times = None  # the kernel prints zeros while its accounting is off
    if last and times and times == last.times and not last.is_running:
        switches = last.switches
    else:
        found = SWITCHES.search(files.text(f"/proc/{pid}/task/{tid}/status") or "")
        switches = Switches(*map(int, found.groups())) if found else None
    reading = Waiting(now, stat.runnable, times, switches)
    return _with_rates(last, reading) if last and now > last.at else reading


def _with_rates(old: Waiting, new: Waiting) -> Waiting:
    seconds = new.at - old.at
    preemptions = max(new.switches.forced - old.switches.forced, 0) / seconds if old.switches and new.switches else None
    if not (old.times and new.times):
        return new._replace(preemptions=preemptions)
    not_running = max(seconds - max(new.times.ran - old.times.ran, 0) / 1e9, 0.0)
    counted = (new.times.waited - old.times.waited) / 1e9 - old.advance
    has_arrived = new.times.arrivals != old.times.arrivals
    has_slept = new.switches.voluntary != old.switches.voluntary if old.switches and new.switches else has_arrived
    if has_slept or not (old.is_runnable and new.is_runnable) or (new.is_running and not old.advance):
        # More than fits is a wait that began before the last reading.
        waited = min(max(counted, 0.0), not_running)
        return new._replace(wait=waited / seconds, preemptions=preemptions, unseen=not_running - waited)
    # It waited whenever it did not run, whatever the kernel has counted so far.
    advance = max(not_running - counted, 0.0)
    if new.is_running:
        advance = 0.0
    elif has_arrived:
        advance = min(advance, not_running)
    else:
        advance += old.unseen
    return new._replace(wait=not_running / seconds, preemptions=preemptions, advance=advance, unseen=0.0)
