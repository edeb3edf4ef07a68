"""The detached process that rolls back a timed apply: `python -m tuitune.tuning.guard STATE_DIR ENTRY`."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tuitune.system.base import System
from tuitune.system.live import LiveSystem
from tuitune.tuning.journal import Journal, JournalError
from tuitune.tuning.revert import roll_back_overdue

_POLL_SECONDS = 0.25


def guard(system: System, entry_id: int) -> None:
    journal = Journal(system)
    while True:
        # The apply holds the lock until its last write, however long that takes.
        with suppress(JournalError):
            roll_back_overdue(system, entry_id)
            break
        if not journal.folder.exists():
            return
        system.sleep(_POLL_SECONDS)
    while deadlines := [entry.deadline for entry in journal.open_entries() if entry.id == entry_id and entry.deadline]:
        stamp = journal.stamp()
        while system.now() < deadlines[0] and journal.stamp() == stamp:
            system.sleep(_POLL_SECONDS)
        roll_back_overdue(system, entry_id)


def _detach() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.chdir("/")
    if os.fork():
        os._exit(0)
    print("ready", flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    _detach()
    guard(LiveSystem(Path(sys.argv[1])), int(sys.argv[2]))
