"""One process or thread, without a discovery."""

from tuitune.discover.tasks.threads import ThreadReader, list_ids, read_process_stat
from tuitune.model.tasks import Thread
from tuitune.system.base import System


def read_thread(system: System, pid: int, tid: int) -> Thread | None:
    """None once it has exited, even while it is a zombie."""
    return ThreadReader(system.files).one(pid, tid)


def read_thread_unless_gone(system: System, pid: int, tid: int) -> Thread | None:
    """Unlike `read_thread`, raises OSError for a thread that is there and cannot be read."""
    return ThreadReader(system.files.strict).one(pid, tid)


def read_threads(system: System, pid: int) -> tuple[Thread, ...]:
    return ThreadReader(system.files).all(pid)


def find_pids(system: System, comm: str) -> list[int]:
    """Raises OSError rather than miss one."""
    files = system.files.strict
    stats = ((pid, read_process_stat(files, pid)) for pid in sorted(list_ids(files, "/proc")))
    return [pid for pid, stat in stats if stat and stat.name == comm]
