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
_MOST_PAGES_AT_ONCE = 512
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

    def __init__(self, folder: Path, pipes: dict[int, int]) -> None:
        self._folder, self._pipes = folder, pipes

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
        """Only so many, so that a flood of events cannot hold the reader."""
        with suppress(BlockingIOError):
            for _ in range(_MOST_PAGES_AT_ONCE):
                if not (page := os.read(self._pipes[cpu], PAGESIZE)):
                    return
                yield page

    def lost_events(self, cpu: int) -> int:
        return sum(map(int, _LOST.findall(self.text(f"per_cpu/cpu{cpu}/stats"))))


@contextmanager
def private_instance(files: Files, cpus: CpuSet) -> Iterator[Instance]:
    """Switched off. Raises OSError.

    Its buffers keep their size: a resize runs a worker on every CPU, and waits for ever behind a real-time thread.
    """
    own = read_process_stat(files, os.getpid())
    folder = Path(INSTANCES, f"tuitune-{os.getpid()}-{own.started if own else 0}")
    with ExitStack() as stack:
        folder.mkdir()
        stack.callback(folder.rmdir)
        for name, value in (("tracing_on", "0"), ("tracing_cpumask", format_mask(cpus)), ("options/overwrite", "1")):
            (folder / name).write_text(value)
        pipes = {}
        for cpu in cpus:
            pipes[cpu] = os.open(folder / f"per_cpu/cpu{cpu}/trace_pipe_raw", os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, pipes[cpu])
        yield Instance(folder, pipes)
