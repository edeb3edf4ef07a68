"""Takes a capture: watches a machine through a tracer, keeps what may be kept, and adds samples."""

import gzip
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tuitune.discover.tasks.threads import ThreadReader
from tuitune.model.inventory import Inventory
from tuitune.model.topology import Topology
from tuitune.recordings.capture.contents import Contents, Frame, difference
from tuitune.recordings.capture.file import check_size, encode
from tuitune.recordings.capture.group_files import CgroupPaths, add_groups
from tuitune.recordings.capture.privacy import Aliases, own_cpuset_files, redact
from tuitune.recordings.capture.task_files import add_irqbalance, add_thread, add_vm, bare_stat
from tuitune.recordings.capture.tracing import TracedSystem
from tuitune.recordings.capture.waiting_files import Readers, add_quotas, thread_counters
from tuitune.sampling.monitor import observe
from tuitune.system.base import System
from tuitune.system.files import Files

_COUNTERS = re.compile(
    r"/proc/(?:stat|interrupts|softirqs|net/dev|net/softnet_stat)"
    r"|/sys/(?:.*/cpuidle/state[0-9]+/time|.*/scaling_cur_freq|kernel/debug/kvm/.*)"
)


class Capture(NamedTuple):
    data: bytes
    inventory: Inventory


class _TaskCounters(NamedTuple):
    process: Readers
    threads: Readers
    is_shown: bool  # its threads are read even while its time stands still, since they may be starved


def take_capture(system: System, seconds: int, extras: Callable[[Topology], Mapping[str, str]]) -> Capture:
    """`extras` gives more files to carry, by path."""
    traced, aliases = TracedSystem(system), Aliases()
    inventory = observe(traced).inventory
    contents = traced.seen
    redact(contents, aliases)
    tasks, quotas = _add_tasks(contents, inventory, system.files, aliases)
    contents.files |= own_cpuset_files(inventory.topology.online - inventory.topology.outside_cpuset)
    contents.files |= extras(inventory.topology)
    whole: Readers = {path: partial(system.files.read, path) for path in contents.files if _COUNTERS.fullmatch(path)}
    counters = _Counters(whole | quotas, tasks)
    start = system.now()
    contents.files |= counters.read()
    for second in range(1, seconds + 1):
        system.sleep(max(start + second - system.now(), 0.1))
        before = counters.texts
        elapsed = round(system.now() - start, 4)
        changes = {path: difference(before.get(path, ""), text) for path, text in counters.read().items()}
        contents.frames.append(Frame(elapsed, changes))
    data = aliases.interface_names(encode(contents)).encode()
    check_size(data)
    return Capture(gzip.compress(data, compresslevel=6, mtime=0), inventory)


def _add_tasks(
    contents: Contents, inventory: Inventory, files: Files, aliases: Aliases
) -> tuple[list[_TaskCounters], Readers]:
    """Every process gets its threads, so that any can be staged. Returns their counters, and their quotas'."""

    def stat(directory: str) -> Readers:
        return {f"{directory}/stat": lambda: bare_stat(files.text(f"{directory}/stat") or "", aliases)}

    paths = CgroupPaths(aliases)
    add_groups(contents, inventory, paths, aliases)
    reader, tasks, everyone = ThreadReader(files), [], []
    for process in inventory.processes:
        counters: Readers = {}
        for thread in process.threads or reader.all(process.pid):
            add_thread(contents, thread, paths, aliases)
            counters |= stat(f"/proc/{process.pid}/task/{thread.tid}") | thread_counters(contents, thread, files)
            everyone.append(thread)
        tasks.append(_TaskCounters(stat(f"/proc/{process.pid}"), counters, bool(process.threads)))
    contents.services.known_memory = {each.pid: each.memory for each in inventory.processes if each.memory}
    for vm in inventory.vms:
        add_vm(contents, vm, files, aliases)
    if inventory.host.irqbalance:
        add_irqbalance(contents, inventory.host.irqbalance.pid)
    return tasks, add_quotas(contents, everyone, files)


class _Counters:
    def __init__(self, readers: Readers, tasks: Sequence[_TaskCounters]) -> None:
        self.texts: dict[str, str] = {}
        self._readers = readers
        self._tasks = tasks

    def read(self) -> dict[str, str]:
        """Those that have changed. A task that has exited stays as it was."""
        fresh = self._changed(self._readers)
        for task in self._tasks:
            if (process := self._changed(task.process)) or task.is_shown:
                fresh |= process | self._changed(task.threads)
        self.texts = self.texts | fresh
        return fresh

    def _changed(self, readers: Readers) -> dict[str, str]:
        changed = {}
        for path, read in readers.items():
            with suppress(OSError):
                if (text := read()) and text != self.texts.get(path):
                    changed[path] = text
        return changed
