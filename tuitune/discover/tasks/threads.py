"""One thread's files under /proc."""

import re
from collections.abc import Container, Iterable, Iterator
from functools import cache
from posixpath import dirname
from typing import NamedTuple

from tuitune.discover.cgroup_file import MAX_PATH, is_reachable, path_in
from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.groups import CGROUP_ROOT, CpusetLimit
from tuitune.model.scheduling import POLICIES
from tuitune.model.tasks import Thread
from tuitune.system.files import Files

_PF_KTHREAD = 0x00200000
_PF_NO_SETAFFINITY = 0x04000000

_ALLOWED = re.compile(r"\nCpus_allowed_list:[ \t]*([0-9,-]+)")
_EFFECTIVE_UID = re.compile(r"\nUid:\s+[0-9]+\s+([0-9]{1,10})")
_MAX_DIGITS = 40


class Stat(NamedTuple):
    """A `stat` file. A process's counts are those of all its threads."""

    name: str
    dead: bool
    flags: int
    ticks: int  # CPU time, in hundredths of a second
    threads: int
    started: int
    cpu: int
    policy: int
    parent: int = 0
    session: int = 0
    priority: int = 0
    nice: int = 0
    runnable: bool = False

    @property
    def kernel(self) -> bool:
        return bool(self.flags & _PF_KTHREAD)

    @property
    def movable(self) -> bool:
        return not self.flags & _PF_NO_SETAFFINITY


def parse_stat(text: str) -> Stat | None:
    # The name may hold spaces, parentheses and newlines.
    head, _, tail = text.rpartition(")")
    fields = tail.split(None, 39)
    if len(fields) < 39 or len(fields[11]) + len(fields[12]) > _MAX_DIGITS:
        return None
    try:
        return Stat(
            head.partition("(")[2],
            fields[0] in "ZX",
            int(fields[6]),
            int(fields[11]) + int(fields[12]),
            int(fields[17]),
            int(fields[19]),
            int(fields[36]),
            int(fields[38]),
            int(fields[1]),
            int(fields[3]),
            int(fields[37]),
            int(fields[16]),
            fields[0] == "R",
        )
    except ValueError:
        return None


def read_thread_stat(files: Files, pid: int, tid: int) -> Stat | None:
    stat = parse_stat(files.text(f"/proc/{pid}/task/{tid}/stat") or "")
    return None if stat is None or stat.dead else stat


def read_process_stat(files: Files, pid: int) -> Stat | None:
    stat = parse_stat(files.text(f"/proc/{pid}/stat") or "")
    # A process whose first thread has exited reads as a zombie while the others run on.
    return None if stat is None or (stat.dead and stat.threads < 2) else stat


def list_ids(files: Files, directory: str) -> set[int]:
    return {int(name) for name in files.names(directory) if name.isdecimal() and len(name) < 10}


def has_unknown_threads(files: Files, pids: Iterable[int], known: Container[tuple[str, int]]) -> bool:
    return any(("thread", tid) not in known for pid in pids for tid in list_ids(files, f"/proc/{pid}/task"))


def read_allowed(files: Files, pid: int, tid: int) -> CpuSet | None:
    return list_in(_ALLOWED.search(files.text(f"/proc/{pid}/task/{tid}/status") or ""))


def list_in(found: re.Match[str] | None) -> frozenset[int] | None:
    """The CPUs or nodes in its first group."""
    try:
        return parse_cpus(found[1]) if found else None
    except InputError:
        return None


class ThreadReader:
    """Reads each process and each cgroup once, so it serves one pass and no longer."""

    def __init__(self, files: Files, trusted: Iterable[Thread] = ()) -> None:
        """A `trusted` thread that still exists is taken as it is."""
        self.by_pid: dict[int, tuple[Thread, ...]] = {}
        self._files = files
        self._trusted = {(thread.pid, thread.tid): thread for thread in trusted}
        self._cpusets: dict[str, CpuSet | None] = {}
        self._limits: dict[str, tuple[CpusetLimit, ...]] = {}
        self._written = cache(files.cpus)

    def one(self, pid: int, tid: int) -> Thread | None:
        directory = f"/proc/{pid}/task/{tid}"
        status = self._files.text(f"{directory}/status") or ""
        cgroups = self._files.text(f"{directory}/cgroup") or ""
        # Last, so that a thread that exits meanwhile is gone rather than half known.
        stat = read_thread_stat(self._files, pid, tid)
        if stat is None:
            return None
        if cgroups not in self._cpusets:
            self._cpusets[cgroups] = read_cpuset(self._files, cgroups)
            self._limits[cgroups] = tuple(self._read_limits(cgroups))
        uid = _EFFECTIVE_UID.search(status)
        return Thread(
            tid=tid,
            pid=pid,
            name=stat.name,
            started=stat.started,
            allowed=list_in(_ALLOWED.search(status)),
            cpuset=self._cpusets[cgroups],
            cpusets=self._limits[cgroups],
            movable=stat.movable,
            uid=int(uid[1]) if uid else None,
            policy=POLICIES.get(stat.policy),
            priority=stat.priority,
            nice=stat.nice,
        )

    def all(self, pid: int) -> tuple[Thread, ...]:
        if pid not in self.by_pid:
            tids = sorted(list_ids(self._files, f"/proc/{pid}/task"))
            threads = (self._trusted.get((pid, tid)) or self.one(pid, tid) for tid in tids)
            self.by_pid[pid] = tuple(filter(None, threads))
        return self.by_pid[pid]

    def _read_limits(self, cgroups: str) -> Iterator[CpusetLimit]:
        legacy, path = path_in(cgroups, "cpuset"), ""
        for name in filter(None, (legacy or path_in(cgroups) or "")[:MAX_PATH].split("/")):
            path += f"/{name}"
            cpus = None if name == ".." else self._written(f"{CGROUP_ROOT}{'/cpuset' * bool(legacy)}{path}/cpuset.cpus")
            if cpus is None:
                return
            yield CpusetLimit(path, cpus)


def read_cpuset(files: Files, cgroups: str) -> CpuSet | None:
    """The limit on a thread whose `cgroup` file holds this text."""
    found = find_cpuset(files, cgroups)
    return (found.cpus or None) if found else None


class Cpuset(NamedTuple):
    folder: str
    cpus: CpuSet
    is_inherited: bool  # the thread's own cgroup has none
    is_top: bool  # of all that this cgroup namespace shows


def find_cpuset(files: Files, cgroups: str) -> Cpuset | None:
    if own := path_in(cgroups, "cpuset"):
        root, name = f"{CGROUP_ROOT}/cpuset", "cpuset.effective_cpus"
    else:
        root, name, own = CGROUP_ROOT, "cpuset.cpus.effective", path_in(cgroups)
    if not own or not is_reachable(own):
        return None
    group = own
    # A group without the controller is bound by the nearest ancestor that has it.
    while (cpus := files.cpus(f"{root}{group.rstrip('/')}/{name}")) is None and group.strip("/"):
        group = dirname(group)
    return None if cpus is None else Cpuset(root + group.rstrip("/"), cpus, group != own, not group.strip("/"))
