"""A tracing instance of tuitune's own, which no other tracer shares."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from mmap import PAGESIZE
from pathlib import Path

from tuitune.discover.tasks.threads import read_process_stat
from tuitune.model.cpus import CpuSet, format_mask
from tuitune.system.files import Files

INSTANCES = "/sys/kernel/tracing/instances"

_OWNER = re.compile(r"tuitune-([0-9]+)-([0-9]+)")
_MOST_KIB_A_CPU = 4096
_MOST_KIB = 128 << 10
_LOST = re.compile(r"^(?:overrun|commit overrun|dropped events): ([0-9]+)", re.MULTILINE)


def remove_abandoned_instances(files: Files) -> None:
    """Those of a tuitune that was killed. The kernel refuses to remove one that is still open."""
    for name in files.names(INSTANCES):
        if owner := _OWNER.fullmatch(name):
            stat = read_process_stat(files, int(owner[1]))
            if stat is None or stat.started != int(owner[2]):
                with suppress(OSError):
                    os.rmdir(f"{INSTANCES}/{name}")


class Instance:
    """Raises OSError."""

    def __init__(self, folder: Path, pipes: dict[int, int], buffer_kib: int) -> None:
        self._folder, self._pipes = folder, pipes
        self._most_pages = buffer_kib * 1024 // PAGESIZE + 2

    def text(self, name: str) -> str:
        return (self._folder / name).read_text()

    def enable(self, events: Iterable[str]) -> dict[str, str]:
        """The format of each of these that the kernel has."""
        present = [event for event in events if (self._folder / "events" / event).exists()]
        for event in present:
            (self._folder / "events" / event / "enable").write_text("1")
        return {event: self.text(f"events/{event}/format") for event in present}

    def switch(self, is_on: bool) -> None:
        (self._folder / "tracing_on").write_text(str(int(is_on)))

    def pages(self, cpu: int) -> Iterator[bytes]:
        """At most a buffer's worth, so that a flood of events cannot hold the reader."""
        with suppress(BlockingIOError):
            for _ in range(self._most_pages):
                if not (page := os.read(self._pipes[cpu], PAGESIZE)):
                    return
                yield page

    def lost_events(self, cpu: int) -> int:
        return sum(map(int, _LOST.findall(self.text(f"per_cpu/cpu{cpu}/stats"))))


@contextmanager
def private_instance(files: Files, cpus: CpuSet) -> Iterator[Instance]:
    """Switched off, and with room only for these CPUs. Raises OSError."""
    own = read_process_stat(files, os.getpid())
    folder = Path(INSTANCES, f"tuitune-{os.getpid()}-{own.started if own else 0}")
    buffer_kib = min(_MOST_KIB_A_CPU, _MOST_KIB // len(cpus))
    settings = {
        "tracing_on": 0,
        "buffer_size_kb": 1,
        "tracing_cpumask": format_mask(cpus),
        "options/overwrite": 1,
        "options/disable_on_free": 1,
        **{f"per_cpu/cpu{cpu}/buffer_size_kb": buffer_kib for cpu in cpus},
    }
    with ExitStack() as stack:

        def opened(name: str, flags: int) -> int:
            descriptor = os.open(folder / name, flags)
            stack.callback(os.close, descriptor)
            return descriptor

        folder.mkdir()
        stack.callback(folder.rmdir)
        # When this closes, as at a kill, the kernel stops tracing and frees the buffers.
        opened("free_buffer", os.O_WRONLY)
        for name, value in settings.items():
            (folder / name).write_text(str(value))
        pipes = {cpu: opened(f"per_cpu/cpu{cpu}/trace_pipe_raw", os.O_RDONLY | os.O_NONBLOCK) for cpu in cpus}
        yield Instance(folder, pipes, buffer_kib)
