"""What it takes to give threads a real-time priority, which can starve everything else, tuitune included."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tuitune.discover.tasks.privileges import may_set_any_priority
from tuitune.model.errors import TuituneError
from tuitune.model.scheduling import HIGHEST_PRIORITY
from tuitune.system.base import System


def is_realtime_unbounded(system: System) -> bool:
    return system.files.integer("/proc/sys/kernel/sched_rt_runtime_us") == -1


def describe_realtime(system: System) -> str:
    """Why tuitune asks."""
    return (
        "A busy real-time thread keeps ordinary ones off its CPU, your shell and the kernel's workers among them, "
        f"and can lock you out.{' Real-time throttling is off here.' if is_realtime_unbounded(system) else ''}"
    )


@contextmanager
def outranking(system: System, priority: int) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(system.control.outranking(priority))
        except OSError as error:
            cause = _why_not(system, priority, error)
            raise TuituneError(
                f"tuitune must run above real-time priority {priority} to be able to take it back, and {cause}"
            ) from None
        yield


def _why_not(system: System, priority: int, error: OSError) -> str:
    if not may_set_any_priority(system):
        limit = f", or an RLIMIT_RTPRIO of {priority + 1}" if priority < HIGHEST_PRIORITY else ""
        return f"that needs root with CAP_SYS_NICE{limit}"
    causes: dict[int | None, str] = {
        errno.EPERM: "its cpuset denies it SCHED_DEADLINE",
        errno.EBUSY: "the CPUs have no SCHED_DEADLINE bandwidth left",
    }
    cause = causes.get(error.errno, f"SCHED_DEADLINE fails: {error.strerror}")
    if priority < HIGHEST_PRIORITY:
        return f"its cgroup has no real-time budget, and {cause}"
    return f"{cause}; use {HIGHEST_PRIORITY - 1} or less"
