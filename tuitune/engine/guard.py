"""The detached process that rolls back a timed apply: `python -m tuitune.engine.guard STATE_DIR ENTRY`."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.revert import roll_back_overdue
from tuitune.system.base import System
from tuitune.system.live.system import LiveSystem

POLL_SECONDS = 0.25


def guard(system: System, entry_id: int, must_end: Callable[[], bool]) -> None:
    """Returns once the apply is confirmed or undone. Told to end sooner, it rolls back first."""
    journal = Journal(system)
    while journal.folder.exists():
        is_last_try = must_end()
        # The lock may be held for any length of time, and a journal that cannot be read may be mended.
        with suppress(JournalError):
            # After a rollback on a disk that takes no writes, the entry still reads as unconfirmed.
            if roll_back_overdue(system, entry_id, early=is_last_try):
                return
            stamp = journal.stamp()
            entry = next((entry for entry in journal.open_entries() if entry.id == entry_id), None)
            if entry is None or entry.state in ("applied", "partly reverted"):
                return
            while system.now() < (entry.deadline or 0) and journal.stamp() == stamp and not must_end():
                system.sleep(POLL_SECONDS)
        if is_last_try:
            return
        system.sleep(POLL_SECONDS)


def detach() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # systemd sends SIGTERM when it ends a login session or a unit, and SIGKILL only later.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    os.chdir("/")
    if os.fork():
        os._exit(0)


def is_told_to_end() -> bool:
    return signal.SIGTERM in signal.sigpending()


def announce() -> None:
    print("ready", flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    detach()
    announce()
    guard(LiveSystem(Path(sys.argv[1])), int(sys.argv[2]), is_told_to_end)
