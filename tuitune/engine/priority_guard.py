"""The guard of a timed apply with real-time priorities: `python -m tuitune.engine.priority_guard DIR ENTRY PRIORITY`.

Those threads may starve all else: the holder of the journal's lock, and the kernel threads that a disk write or a page
fault waits for. So this runs above them, from memory, and takes the priorities back before it asks for the lock.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import tuitune.settings.table  # noqa: F401 - with every knob that the journal may name
from tuitune.engine.consent import ROLLBACK_SECONDS
from tuitune.engine.guard import POLL_SECONDS, announce, detach, guard, is_told_to_end
from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.restoring.inherited_pins import release_priorities, steps_in_force
from tuitune.engine.restoring.restorer import restore_step
from tuitune.model.scheduling import GUARD_NAME
from tuitune.settings.knobs.thread_scheduling import ThreadScheduling
from tuitune.system.base import System
from tuitune.system.live.precedence import stay_in_memory
from tuitune.system.live.system import LiveSystem


def rescue(system: System, entry_id: int, held: list[Step], must_end: Callable[[], bool]) -> bool:
    """Returns whether it took the priorities back. It writes nothing to disk; the rollback that follows does."""
    entry = _wait_until_overdue(system, entry_id, must_end)
    if entry is None:
        return False
    for step in reversed(_priority_steps(entry)):
        step.undone, _ = restore_step(system, step)
    release_priorities(system, entry.writes, held, is_retry=False)
    return True


def _wait_until_overdue(system: System, entry_id: int, must_end: Callable[[], bool]) -> Entry | None:
    """None once the apply is confirmed or undone."""
    journal, stalled_at = Journal(system), None
    while True:
        entry = journal.peek(entry_id)
        if entry is None and not journal.is_held_elsewhere():
            return journal.peek(entry_id)  # unless it was begun and killed between the two looks
        if entry and entry.state not in ("applying", "interrupted", "unconfirmed"):
            return None
        if must_end() or (entry and entry.state == "interrupted"):
            return entry
        if entry and _priority_steps(entry):
            # An apply or a revert that is stuck has no deadline.
            stalled_at = None if entry.deadline else stalled_at or system.now() + ROLLBACK_SECONDS
            if system.now() >= (entry.deadline or stalled_at or 0):
                return entry
        elif entry and entry.state == "unconfirmed":
            return None
        system.sleep(POLL_SECONDS)


def _priority_steps(entry: Entry) -> list[Step]:
    return [step for step in entry.writes if isinstance(step.knob, ThreadScheduling) and not step.is_settled]


def _main(state_dir: str, entry_id: int, priority: int) -> None:
    detach()
    system = LiveSystem(Path(state_dir))
    Path("/proc/self/comm").write_text(GUARD_NAME)
    held = steps_in_force(Journal(system), entry_id)
    is_rescued = False
    with system.control.outranking(priority):
        stay_in_memory()
        announce()
        with suppress(JournalError, OSError):
            is_rescued = rescue(system, entry_id, held, is_told_to_end)
    guard(system, entry_id, lambda: is_rescued or is_told_to_end())


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
