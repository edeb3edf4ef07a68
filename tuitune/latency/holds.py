"""Finds the CPUs that a polling thread holds. The scheduler would give the probe turns there, at its expense."""

import os
import re
from collections.abc import Iterator

from tuitune.discover.tasks.processes import read_thread
from tuitune.model.cpus import CpuSet
from tuitune.model.text import printable
from tuitune.system.base import System

_WATCH_SECONDS = 0.1


def held_cpus(system: System, cpus: CpuSet, *, only_realtime: bool = False) -> dict[int, str]:
    """Each CPU, with the reason, that has a thread pinned to it alone which does not sleep while it is watched."""
    running = {
        (pid, tid, cpu): sleeps
        for pid, tid, cpu in _pinned_threads(system)
        if cpu in cpus and (sleeps := _sleeps_if_running(system, pid, tid)) is not None
    }
    if running:
        system.sleep(_WATCH_SECONDS)
    awake = [
        (cpu, thread)
        for (pid, tid, cpu), sleeps in running.items()
        if _sleeps_if_running(system, pid, tid) == sleeps and (thread := read_thread(system, pid, tid))
    ]
    # The threads that a holder starves never get to sleep either, so the likeliest holder comes last and wins.
    awake.sort(key=lambda each: (each[1].realtime, each[1].movable))
    return {
        cpu: f"held by the {'real-time' if one.realtime else 'polling'} thread {printable(one.name)} ({one.tid})"
        for cpu, one in awake
        if one.realtime or not only_realtime
    }


def _pinned_threads(system: System) -> Iterator[tuple[int, int, int]]:
    pids = {int(name) for name in system.files.names("/proc") if name.isdigit()} - {os.getpid()}
    for pid in pids:
        for tid in map(int, system.files.names(f"/proc/{pid}/task")):
            try:
                # Far cheaper than reading the status of every thread on the machine.
                allowed = os.sched_getaffinity(tid)
            except OSError:
                continue
            if len(allowed) == 1:
                yield pid, tid, allowed.pop()


def _sleeps_if_running(system: System, pid: int, tid: int) -> int | None:
    status = system.files.text(f"/proc/{pid}/task/{tid}/status") or ""
    sleeps = re.search(r"^State:\tR.*^voluntary_ctxt_switches:\t(\d+)", status, re.MULTILINE | re.DOTALL)
    return int(sleeps[1]) if sleeps else None
