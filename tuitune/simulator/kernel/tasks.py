"""Processes, threads and cpusets."""

import errno
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.groups import is_within
from tuitune.simulator.kernel.cgroups import Cgroups
from tuitune.simulator.kernel.counters import UPTIME, Counter
from tuitune.simulator.kernel.cpus import Cpus
from tuitune.simulator.kernel.sysfs import Attribute, Entries, Later, Raw, Symlink, Sysfs
from tuitune.system.files import FileStat, os_error

_COMM_BYTES = 15
_PF_KTHREAD, _PF_NO_SETAFFINITY, _PF_RANDOMIZE = 0x00200000, 0x04000000, 0x00400000


@dataclass
class Task:
    tid: int
    pid: int
    name: str
    uid: int
    started: int
    cgroup: str
    allowed: CpuSet
    requested: CpuSet  # what to go back to when its cpuset grows
    kernel: bool = False
    bound: bool = False
    load: float = 0.0  # how much of a CPU it would like
    home: int | None = None  # where it runs while it may and there is room
    cpu: int = 0
    parent: int | None = None  # the process that forked it, for as long as that lives
    session: int | None = None  # None for one of its own
    children: list[int] = field(default_factory=list)
    runtime: Counter = field(default_factory=Counter)
    policy: int = 0
    priority: int = 0
    nice: int = 0
    resets_on_fork: bool = False
    is_runnable: bool = False
    starved_since: float | None = None
    waiting: Counter = field(default_factory=Counter)
    sleeps: Counter = field(default_factory=Counter)
    preemptions: Counter = field(default_factory=Counter)


class Tasks:
    def __init__(self, files: Sysfs, cpus: Cpus, now: Callable[[], float], clock: Callable[[], float]) -> None:
        self.by_tid: dict[int, Task] = {}
        self.next_tid = 1
        self.memory_status: Callable[[Task], str] = lambda task: ""
        self._by_pid: dict[int, list[Task]] = {}
        self.cgroups = Cgroups(files, cpus, self._pids_in, self._cpuset_written)
        self.remembers_requests = True  # as Linux does from 6.2
        self._files = files
        self._cpus = cpus
        self._now = now
        self._clock = clock
        self.set_cpuset("/", None)

    def spawn(
        self,
        name: str,
        argv: Sequence[str] = (),
        *,
        load: float = 0.0,
        home: int | None = None,
        cpus: CpuSet | None = None,
        uid: int = 0,
        cgroup: str = "/",
        kernel: bool = False,
    ) -> Task:
        """Starts a process, and gives its first thread."""
        requested = cpus or self._cpus.possible - self._cpus.isolated
        name = name if kernel else name.encode()[:_COMM_BYTES].decode(errors="ignore")
        task = Task(self.next_tid, self.next_tid, name, uid, 0, cgroup, requested, requested, kernel)
        argv = () if kernel else argv or (f"/usr/bin/{name}",)
        self._files.mount(
            f"/proc/{task.pid}",
            {
                **self._directory(task, whole_process=True),
                "cmdline": Raw("".join(f"{word}\0" for word in argv)),
                "exe": Symlink(argv[0]) if argv else None,
                "fd": {},
            },
        )
        self._files.stats[f"/proc/{task.pid}"] = FileStat(0o555, uid)
        if argv and not self._files.exists(argv[0]):
            self._files.put(argv[0], "", FileStat(0o755, 0))
        return self._start(task, load, home)

    def clone(self, parent: Task, name: str | None = None, *, load: float = 0.0, home: int | None = None) -> Task:
        """Starts a thread with its creator's mask, and with its name if the new one is too long."""
        name = name if name and len(name.encode()) <= _COMM_BYTES else parent.name
        task = Task(self.next_tid, parent.pid, name, parent.uid, 0, parent.cgroup, parent.allowed, parent.requested)
        task.parent, task.session = parent.parent, parent.session
        _inherit_scheduling(task, parent)
        return self._start(task, load, home)

    def fork(self, parent: Task, name: str) -> Task:
        """Starts a process with its creator's mask."""
        child = self.spawn(name, cpus=parent.requested, uid=parent.uid, cgroup=parent.cgroup)
        child.parent, child.session = parent.pid, parent.session or parent.pid
        _inherit_scheduling(child, parent)
        parent.children.append(child.pid)
        return child

    def exit(self, task: Task) -> None:
        """Ends a thread, or with its first thread a process."""
        is_process = task.tid == task.pid
        for gone in self._by_pid.pop(task.pid) if is_process else [task]:
            del self.by_tid[gone.tid]
        if is_process:
            for orphan in self.by_tid.values():
                if orphan.parent == task.pid:
                    orphan.parent = None
        else:
            self._by_pid[task.pid].remove(task)
        self._files.remove(f"/proc/{task.pid}" if is_process else f"/proc/{task.pid}/task/{task.tid}")

    def named(self, name: str) -> Task:
        return next(task for task in self.by_tid.values() if task.name == name)

    def open_file(self, task: Task, target: str) -> int:
        descriptor = 3 + len(self._files.names(f"/proc/{task.pid}/fd"))
        self._files.put_link(f"/proc/{task.pid}/fd/{descriptor}", target)
        return descriptor

    def set_affinity(self, tid: int, cpus: CpuSet, uid: int = 0) -> None:
        task = self.by_tid.get(tid)
        if task is None:
            raise os_error(errno.ESRCH)
        if task.bound:
            raise os_error(errno.EINVAL)
        if uid not in (0, task.uid):
            raise os_error(errno.EPERM)
        if not cpus & self.cgroups.effective(task.cgroup):
            raise os_error(errno.EINVAL)
        task.requested = cpus
        self._confine(task)

    def set_cpuset(self, cgroup: str, cpus: CpuSet | None) -> None:
        """Makes the cgroup if need be. None is as much as its parent has."""
        self.cgroups.cpusets.pop(cgroup, None)
        if cpus is not None:
            self.cgroups.cpusets[cgroup] = cpus
        self.cgroups.make(cgroup)
        for task in self.by_tid.values():
            if task.cgroup.startswith(cgroup):
                self._confine(task)

    def move(self, task: Task, cgroup: str) -> None:
        task.cgroup = cgroup
        self.cgroups.make(cgroup)
        self._confine(task)

    def _pids_in(self, cgroup: str) -> list[int]:
        return [pid for pid, tasks in self._by_pid.items() if any(task.cgroup == cgroup for task in tasks)]

    def _cpuset_written(self, cgroup: str) -> None:
        for task in self.by_tid.values():
            if is_within(task.cgroup, cgroup):
                task.requested = task.requested if self.remembers_requests else self._cpus.possible
                self._confine(task)

    def _confine(self, task: Task) -> None:
        cpuset = self.cgroups.effective(task.cgroup)
        if cpuset == self._cpus.online and not any(task.cgroup.startswith(group) for group in self.cgroups.cpusets):
            # The root cpuset leaves offline CPUs in a mask.
            task.allowed = task.requested if task.requested & cpuset else self._cpus.possible
        else:
            task.allowed = task.requested if task.requested <= cpuset else task.requested & cpuset or cpuset

    def _start(self, task: Task, load: float, home: int | None) -> Task:
        task.started, task.load, task.home = max(1, int((UPTIME + self._clock()) * 100)), load, home
        self.by_tid[task.tid] = task
        self._by_pid.setdefault(task.pid, []).append(task)
        self.next_tid += 1
        self.move(task, task.cgroup)
        self._files.mount(f"/proc/{task.pid}/task", {str(task.tid): Later(partial(self._directory, task))})
        self._files.stats[f"/proc/{task.pid}/task/{task.tid}"] = FileStat(0o555, task.uid)
        return task

    def _directory(self, task: Task, whole_process: bool = False) -> Entries:
        return {
            "comm": Attribute(lambda: task.name),
            "stat": Attribute(lambda: self._stat(task, self._by_pid[task.pid] if whole_process else [task])),
            "status": Attribute(partial(self._status, task)),
            "schedstat": Attribute(partial(self._schedstat, task)),
            "cgroup": Attribute(lambda: f"0::{task.cgroup}"),
            "children": Raw(lambda: "".join(f"{pid} " for pid in task.children if pid in self._by_pid)),
        }

    def _stat(self, task: Task, counted: list[Task]) -> str:
        now = self._now()
        ticks = int(sum(each.runtime.at(now) for each in counted) * 100)
        flags = (_PF_KTHREAD if task.kernel else _PF_RANDOMIZE) | (_PF_NO_SETAFFINITY if task.bound else 0)
        return (
            f"{task.tid} ({task.name}) {'R' if task.is_runnable else 'S'} {_parent(task)} {task.pid} "
            f"{task.session or task.pid} 0 -1 {flags} 0 0 0 0 {ticks} 0 0 0 20 {task.nice} "
            f"{len(self._by_pid[task.pid])} 0 {task.started} {'0 ' * 15}17 {task.cpu} {task.priority} {task.policy}"
            f"{' 0' * 11}"
        )

    def _schedstat(self, task: Task) -> str:
        """A wait is counted only once it is over."""
        now = self._now()
        waited = task.waiting.at(now if task.starved_since is None else task.starved_since)
        arrivals = int(task.sleeps.at(now)) + int(task.preemptions.at(now)) + (task.runtime.rate > 0.5)
        return f"{int(task.runtime.at(now) * 1e9)} {int(waited * 1e9)} {arrivals}"

    def _status(self, task: Task) -> str:
        name = task.name.replace("\\", "\\\\").replace("\n", "\\n")
        ids = "\t".join([str(task.uid)] * 4)
        now = self._clock()  # a look at a mask need not bring every counter up to date
        return (
            f"Name:\t{name}\nState:\t{'R (running)' if task.is_runnable else 'S (sleeping)'}\nTgid:\t{task.pid}\n"
            f"Pid:\t{task.tid}\nPPid:\t{_parent(task)}\nUid:\t{ids}\nGid:\t{ids}\nKthread:\t{int(task.kernel)}\n"
            f"Threads:\t{len(self._by_pid[task.pid])}\nCpus_allowed:\t{self._cpus.mask(task.allowed)}\n"
            f"Cpus_allowed_list:\t{format_cpus(task.allowed)}\n{self.memory_status(task)}"
            f"\nvoluntary_ctxt_switches:\t{int(task.sleeps.at(now))}"
            f"\nnonvoluntary_ctxt_switches:\t{int(task.preemptions.at(now))}"
        )


def _inherit_scheduling(child: Task, parent: Task) -> None:
    if not parent.resets_on_fork:
        child.policy, child.priority, child.nice = parent.policy, parent.priority, parent.nice
    elif not parent.priority:
        child.policy, child.nice = parent.policy, max(parent.nice, 0)


def _parent(task: Task) -> int:
    return 0 if task.pid <= 2 else 2 if task.kernel else task.parent or 1
