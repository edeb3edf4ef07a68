"""Keeps every other apply off the machine while a trial runs. It never stands in the way of a revert."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tuitune.engine.journal.store import Journal
from tuitune.model.errors import TuituneError
from tuitune.system.base import System


class TrialLock(NamedTuple):
    descriptor: int  # a child that inherits it holds the lock too
    first_id: int  # for as long as it is held, this apply and all later ones are the trial's


@contextmanager
def trial_lock(system: System) -> Iterator[TrialLock]:
    journal = Journal(system)
    with journal.locked():
        refuse_during_trial(system)
        try:
            descriptor = os.open(_path(system), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError as error:
            raise TuituneError(f"{_path(system)} cannot be locked: {error.strerror}") from None
        lock = TrialLock(descriptor, journal.next_id())
    try:
        yield lock
    finally:
        os.close(descriptor)


def refuse_during_trial(system: System) -> None:
    """Call it with the journal locked, so that no trial can start before the write."""
    try:
        with open(_path(system)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return
    except BlockingIOError:
        raise TuituneError("a trial is running, and this would spoil it; wait for it, or stop it") from None
    except OSError as error:
        raise TuituneError(f"{_path(system)} cannot be read: {error.strerror}") from None


def _path(system: System) -> Path:
    return system.state_dir / "trial.lock"
