"""Lets this process run ahead of the real-time threads that it makes."""

import ctypes
import os
import struct
import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tuitune.model.scheduling import HIGHEST_PRIORITY
from tuitune.system.live.syscalls import syscall

_SCHED_DEADLINE = 6
_SCHED_FLAG_RESET_ON_FORK = 1
_PERIOD_NS = 20_000_000
# Of a CPU, for all of a process's threads. The kernel must admit an apply and its guard together, on one CPU too.
_RESERVED_SHARE = 0.4
_EVERY_CPU = range(8192)
_MCL_CURRENT = 1


class _Before(NamedTuple):
    policy: int
    parameters: os.sched_param
    cpus: set[int]


@contextmanager
def outranking(priority: int) -> Iterator[None]:
    """Every thread, since a starved one may hold the interpreter's lock. What they start meanwhile is ordinary."""
    # This thread last: once it is ordinary again it may not get to lower the others.
    tids = sorted(map(int, os.listdir("/proc/self/task")), key=lambda tid: tid == threading.get_native_id())
    raised: dict[int, _Before] = {}
    try:
        for tid in tids:
            with suppress(ProcessLookupError):
                before = _Before(os.sched_getscheduler(tid), os.sched_getparam(tid), os.sched_getaffinity(tid))
                is_deadline = before.policy & ~os.SCHED_RESET_ON_FORK == _SCHED_DEADLINE
                if not is_deadline and before.parameters.sched_priority <= priority:
                    raised[tid] = before
                    _raise(tid, priority, _RESERVED_SHARE / len(tids))
        yield
    finally:
        for tid, before in raised.items():
            with suppress(ProcessLookupError):
                _lower(tid, before)


def stay_in_memory() -> None:
    """A page fault may wait for a kernel worker that is starved. Without the privilege, that risk stays."""
    ctypes.CDLL(None).mlockall(_MCL_CURRENT)


def _raise(tid: int, priority: int, share: float) -> None:
    if priority < HIGHEST_PRIORITY:
        # Refused in a cgroup that has no real-time budget, which SCHED_DEADLINE does not need.
        with suppress(PermissionError):
            os.sched_setscheduler(tid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority + 1))
            return
    # A SCHED_DEADLINE thread must have every CPU of its scheduling domain.
    os.sched_setaffinity(tid, _EVERY_CPU)
    runtime = int(_PERIOD_NS * share)
    fields = (48, _SCHED_DEADLINE, _SCHED_FLAG_RESET_ON_FORK, 0, 0, runtime, _PERIOD_NS, _PERIOD_NS)
    syscall("sched_setattr", tid, array("B", struct.pack("=IIQiIQQQ", *fields)), 0)  # struct sched_attr


def _lower(tid: int, before: _Before) -> None:
    try:
        os.sched_setscheduler(tid, before.policy, before.parameters)
    except PermissionError:  # only root may clear the flag
        os.sched_setscheduler(tid, before.policy | os.SCHED_RESET_ON_FORK, before.parameters)
    if os.sched_getaffinity(tid) != before.cpus:
        os.sched_setaffinity(tid, before.cpus)
