"""Every process, with its threads where the scope asks for them."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from tuitune.discover.scope import Part, Scope
from tuitune.discover.sysfs import CPU_DIR
from tuitune.discover.tasks.threads import Stat, ThreadReader, list_ids, read_allowed, read_process_stat
from tuitune.model.cpus import CpuSet
from tuitune.model.tasks import NAPI_PREFIX, Process, Thread, Vm
from tuitune.system.base import System

if TYPE_CHECKING:
    from tuitune.discover.groups.reader import GroupReader
    from tuitune.discover.memory.reader import MemoryReader
    from tuitune.discover.vm.vms import VmReader

Tasks = tuple[tuple[Process, ...], tuple[Vm, ...]]


class TaskReader:
    """Remembers what it has read, so that `update` pays only for what has changed."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._stats: dict[int, Stat] = {}
        self._processes: dict[int, Process] = {}
        self._threads: dict[int, tuple[Thread, ...]] = {}
        self._vms: dict[int, Vm] = {}

    @property
    def stats(self) -> Mapping[int, Stat]:
        """Each process as it was when last read."""
        return self._stats

    def read(self, scope: Scope) -> Tasks:
        """Reads everything afresh, except what a QEMU monitor has already answered."""
        if Part.VMS in scope.parts:
            self._vm_reader.forget_devices()
        if Part.MEMORY in scope.parts:
            self.memory.start_full_read()
        if Part.OWNERS in scope.parts:
            self._group_reader.forget()
        self._threads = {}
        return self.update(scope, list_ids(self._system.files, "/proc") | self._stats.keys())

    def update(self, scope: Scope, pids: Collection[int], tids: Collection[int] = ()) -> Tasks:
        """Reads only these processes, which may be new or gone, and of their threads the new ones and `tids`."""
        earlier = [thread for pid in pids for thread in self._threads.pop(pid, ())]
        threads = ThreadReader(self._system.files, (thread for thread in earlier if thread.tid not in tids))
        unpinned = self._unpinned() if Part.PLACED in scope.parts else None
        groups = self._group_reader.for_one_pass() if Part.OWNERS in scope.parts else None
        for pid in pids:
            stat = read_process_stat(self._system.files, pid)
            if stat is None:
                self._stats.pop(pid, None)
                self._processes.pop(pid, None)
                continue
            process = Process(pid, stat.name, kernel=stat.kernel)
            if groups and not stat.kernel:
                process = groups.with_groups(process)
            wanted = Part.ALL_THREADS in scope.parts or scope.names_process(process)
            wanted = wanted or (unpinned is not None and self._is_placed(pid, stat, unpinned))
            self._stats[pid] = stat
            self._processes[pid] = process._replace(threads=threads.all(pid)) if wanted else process
        self._vms = self._vm_reader.update(scope, self._stats, pids, threads) if Part.VMS in scope.parts else {}
        self._threads.update(threads.by_pid)
        return self.memory.added_to(*self._tasks(), scope, pids) if Part.MEMORY in scope.parts else self._tasks()

    def unsettled(self, scope: Scope) -> set[int]:
        """VMs with threads of unknown role, whose monitors are due to be asked again, and memory in flux."""
        in_flux = self.memory.due() if Part.MEMORY in scope.parts else set()
        return in_flux | (self._vm_reader.due() if self._vms else set())

    @cached_property
    def memory(self) -> "MemoryReader":
        from tuitune.discover.memory.reader import MemoryReader

        return MemoryReader(self._system)

    @cached_property
    def _vm_reader(self) -> "VmReader":
        from tuitune.discover.vm.vms import VmReader

        return VmReader(self._system)

    @cached_property
    def _group_reader(self) -> "GroupReader":
        from tuitune.discover.groups.reader import GroupReader

        return GroupReader(self._system.files)

    @cached_property
    def own_pid(self) -> int | None:
        """tuitune's own process, where it runs on this system."""
        link = self._system.files.link("/proc/self") or ""
        return int(link) if link.isdecimal() else None

    def _unpinned(self) -> CpuSet:
        """What a process inherits when nobody has placed it."""
        inherited = read_allowed(self._system.files, 1, 1)
        online = self._system.files.cpus(f"{CPU_DIR}/online")
        return inherited & online if inherited and online else inherited or online or frozenset()

    def _is_placed(self, pid: int, stat: Stat, unpinned: CpuSet) -> bool:
        if stat.kernel:
            return stat.name.startswith(NAPI_PREFIX)
        if stat.name == "ovs-vswitchd":
            return True
        allowed = read_allowed(self._system.files, pid, pid)
        return allowed is not None and not unpinned <= allowed and pid != self.own_pid

    def _tasks(self) -> Tasks:
        """A VM's threads, with their roles, are also those of its processes."""
        processes = dict(self._processes)
        for vm in self._vms.values():
            for pid in {thread.pid for thread in vm.threads}:
                threads = tuple(thread for thread in vm.threads if thread.pid == pid)
                processes[pid] = processes[pid]._replace(threads=threads)
        return tuple(processes[pid] for pid in sorted(processes)), tuple(self._vms[pid] for pid in sorted(self._vms))
