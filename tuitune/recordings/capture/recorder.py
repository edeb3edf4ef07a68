"""Takes a capture: watches a machine through a tracer, keeps what may be kept, and adds samples."""

import gzip
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tuitune.discover.tasks.threads import ThreadReader
from tuitune.model.inventory import Inventory
from tuitune.model.topology import Topology
from tuitune.recordings.capture.contents import Contents, Frame, difference
from tuitune.recordings.capture.file import check_size, encode
from tuitune.recordings.capture.privacy import Aliases, own_cpuset_files, redact
from tuitune.recordings.capture.task_files import add_irqbalance, add_thread, add_vm, bare_stat
from tuitune.recordings.capture.tracing import TracedSystem
from tuitune.sampling.monitor import observe
from tuitune.system.base import System
from tuitune.system.files import Files

_COUNTERS = re.compile(r"/proc/(?:stat|interrupts|softirqs|net/dev|net/softnet_stat)|/sys/.*/cpuidle/state[0-9]+/time")


class Capture(NamedTuple):
    data: bytes
    inventory: Inventory


def take_capture(system: System, seconds: int, extras: Callable[[Topology], Mapping[str, str]]) -> Capture:
    """`extras` gives more files to carry, by path."""
    traced, aliases = TracedSystem(system), Aliases()
    inventory = observe(traced).inventory
    contents = traced.seen
    redact(contents, aliases)
    thread_stats = _add_tasks(contents, inventory, system.files, aliases)
    contents.files |= own_cpuset_files(inventory.topology.online - inventory.topology.outside_cpuset)
    contents.files |= extras(inventory.topology)
    counters = _Counters(system.files, list(filter(_COUNTERS.fullmatch, contents.files)), thread_stats, aliases)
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


def _add_tasks(contents: Contents, inventory: Inventory, files: Files, aliases: Aliases) -> dict[str, list[str]]:
    """Every process gets its threads, so that any can be staged. Returns their `stat` files under its own."""
    reader, stats = ThreadReader(files), {}
    for process in inventory.processes:
        threads = process.threads or reader.all(process.pid)
        stats[f"/proc/{process.pid}/stat"] = [f"/proc/{process.pid}/task/{thread.tid}/stat" for thread in threads]
        for thread in threads:
            add_thread(contents, thread, aliases)
    contents.services.known_memory = {each.pid: each.memory for each in inventory.processes if each.memory}
    for vm in inventory.vms:
        add_vm(contents, vm, files, aliases)
    if inventory.host.irqbalance:
        add_irqbalance(contents, inventory.host.irqbalance.pid)
    return stats


class _Counters:
    def __init__(
        self, files: Files, paths: Sequence[str], tasks: Mapping[str, Sequence[str]], aliases: Aliases
    ) -> None:
        self.texts: dict[str, str] = {}
        self._files = files
        self._paths = paths
        self._tasks = tasks
        self._aliases = aliases

    def read(self) -> dict[str, str]:
        """Those that have changed. A task that has exited stays as it was."""
        fresh: dict[str, str] = {}
        for path in self._paths:
            with suppress(OSError):
                self._note(fresh, path, self._files.read(path))
        for process, threads in self._tasks.items():
            if self._note_stat(fresh, process):
                for thread in threads:
                    self._note_stat(fresh, thread)
        self.texts = self.texts | fresh
        return fresh

    def _note_stat(self, fresh: dict[str, str], path: str) -> bool:
        return self._note(fresh, path, bare_stat(self._files.text(path) or "", self._aliases))

    def _note(self, fresh: dict[str, str], path: str, text: str) -> bool:
        if text and text != self.texts.get(path):
            fresh[path] = text
        return path in fresh
