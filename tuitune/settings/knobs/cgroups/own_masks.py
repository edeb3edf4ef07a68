"""Threads that have fewer CPUs than their cpuset. Before Linux 6.2 any change of that cpuset gives them all of it."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tuitune.discover.tasks.threads import ThreadReader, read_allowed, read_process_stat
from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.tasks import Thread
from tuitune.settings.knobs.base import Value
from tuitune.settings.knobs.cgroups import tree
from tuitune.settings.knobs.thread_affinity import ThreadAffinity
from tuitune.system.base import System
from tuitune.system.files import Files

_MAX_GENERATIONS = 256


@dataclass(frozen=True)
class OwnMask(ThreadAffinity):
    """Only saved, and written only where a change of cpuset has taken it away."""

    kind = "own-mask"

    def differs_in_detail(self, system: System, original: Value) -> bool:
        return False


def has_own_mask(thread: Thread) -> bool:
    return bool(thread.movable and thread.allowed and thread.cpuset and not thread.cpuset <= thread.allowed)


def threads_under(files: Files, cgroup: str) -> list[Thread]:
    """No cpuset moves what runs in the root itself."""
    reader = ThreadReader(files.strict)
    pids = {pid for each in tree.subtree(files, cgroup) if each for pid in _pids_in(files, each)}
    return [thread for pid in sorted(pids) for thread in reader.all(pid)]


@contextmanager
def keeping_own_masks(system: System, cgroup: str) -> Iterator[None]:
    pinned = list(filter(has_own_mask, threads_under(system.files, cgroup)))
    try:
        yield
    finally:
        reader = ThreadReader(system.files.strict)
        for before in pinned:
            now = reader.one(before.pid, before.tid)
            if now and now.started == before.started:
                _narrow(system, now, before.allowed)


def hand_down_masks(system: System, cgroup: str, since: int, masks: Mapping[str, str]) -> None:
    """Gives what has started since that tick the mask that it would have inherited. `masks` are by pid, from then."""
    for thread in threads_under(system.files, cgroup):
        if thread.started >= since and (elder := _elder_of(system.files, thread.pid, since)):
            # Process 1 is how isolcpus and CPUAffinity= in system.conf reach a service.
            mask = read_allowed(system.files, 1, 1) if elder == 1 else parse_cpus(masks.get(str(elder), ""))
            _narrow(system, thread, mask)


def _elder_of(files: Files, pid: int, since: int) -> int | None:
    for _ in range(_MAX_GENERATIONS):
        stat = read_process_stat(files.strict, pid)
        if stat is None or stat.started < since:
            return stat and pid
        pid = stat.parent
    return None


def _narrow(system: System, thread: Thread, mask: CpuSet | None) -> None:
    """Unless it has a mask of its own already, or this one would change nothing."""
    cpuset = thread.cpuset
    if thread.movable and mask and cpuset and not has_own_mask(thread) and mask & cpuset and not cpuset <= mask:
        with suppress(ProcessLookupError), tree.unless_busy():
            system.control.set_affinity(thread.tid, mask)


def _pids_in(files: Files, cgroup: str) -> list[int]:
    try:
        return [int(pid) for pid in (tree.text_of(files, cgroup, "cgroup.procs") or "").split() if pid != "0"]
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return []  # it holds threads, whose processes its parent lists
