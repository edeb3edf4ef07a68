"""A process that waits beside a trial, and cleans up if tuitune is killed: it ends the command, and reverts its layout.

It reads a line for each command that starts or ends. Only a killed tuitune closes the pipe without saying `done`.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tuitune.discover.tasks.threads import list_ids
from tuitune.engine.journal.store import Journal
from tuitune.engine.revert import revert
from tuitune.engine.trial_lock import TrialLock, trial_lock
from tuitune.model.errors import TuituneError
from tuitune.system.base import System
from tuitune.system.files import LiveFiles
from tuitune.system.live.system import LiveSystem

GRACE_SECONDS = 2

# The command's children inherit it, so it finds those that have left both its process group and its family tree.
_MARK = "TUITUNE_TRIAL"
_POLL_SECONDS = 0.05


class Cleanup:
    """Holds the trial's lock too, so that nothing is applied before it has finished."""

    def __init__(self, process: "subprocess.Popen[bytes]", lock: TrialLock, mark: str) -> None:
        self.lock = lock
        self.environment = {**os.environ, _MARK: mark}
        self._process = process

    def follow(self, pid: int | None) -> None:
        """The command that runs now, if any."""
        self.tell(str(pid or ""))

    def tell(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())


@contextmanager
def guarded_trial(system: System) -> Iterator[Cleanup]:
    mark = os.urandom(8).hex()
    with trial_lock(system) as lock:
        argv = [sys.executable, "-P", "-m", __name__, os.fspath(system.state_dir), str(lock.first_id), mark]
        with subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock.descriptor],
            start_new_session=True,
        ) as process:
            cleanup = Cleanup(process, lock, mark)
            try:
                if not (process.stdout and process.stdout.readline()):
                    raise TuituneError("the process that cleans up after a killed trial did not start")
                yield cleanup
            finally:
                cleanup.tell("done")


def descendants(pid: int) -> list[int]:
    """The process itself, and all below it."""
    files, family = LiveFiles(), [pid]
    for parent in family:
        for tid in files.names(f"/proc/{parent}/task"):
            family.extend(map(int, (files.text(f"/proc/{parent}/task/{tid}/children") or "").split()))
    return family


def _end_command(pid: int | None, mark: str) -> None:
    family = set(descendants(pid)) if pid else set()

    def signal_all(number: int) -> bool:
        """Returns whether any was still running."""
        roots = filter(_is_running, family | _marked(mark))
        running = {member for root in roots for member in descendants(root) if _is_running(member)}
        family.clear()
        family.update(running)
        for target in (*([-pid] if pid else []), *running):
            with suppress(OSError):
                os.kill(target, number)
        return bool(running)

    for first, then in ((signal.SIGTERM, 0), (signal.SIGKILL, signal.SIGKILL)):
        # One that is stuck in the kernel must not hold up the revert.
        deadline = time.monotonic() + GRACE_SECONDS
        signal_all(first)
        while signal_all(then) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


def _marked(mark: str) -> set[int]:
    files = LiveFiles()
    return {pid for pid in list_ids(files, "/proc") if f"{_MARK}={mark}" in (files.text(f"/proc/{pid}/environ") or "")}


def _is_running(pid: int) -> bool:
    """A zombie with threads left is a process whose first thread has ended."""
    files = LiveFiles()
    state = (files.text(f"/proc/{pid}/stat") or "").rpartition(") ")[2][:1]
    return state not in ("", "Z") or len(list_ids(files, f"/proc/{pid}/task")) > 1


def _revert_from(state_dir: Path, first_id: int) -> None:

    system = LiveSystem(state_dir)
    if left := [entry.id for entry in Journal(system).open_entries() if entry.id >= first_id]:
        revert(system, back_to=left[0])


def _main(state_dir: str, first_id: str, mark: str) -> None:
    # Whatever ends tuitune closes the pipe, which ends this.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    print("ready", flush=True)
    pid = None
    for line in map(str.strip, sys.stdin):
        if line == "done":
            return
        pid = int(line) if line else None
    try:
        _end_command(pid, mark)
    finally:
        _revert_from(Path(state_dir), int(first_id))


if __name__ == "__main__":
    _main(*sys.argv[1:])
