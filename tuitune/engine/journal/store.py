"""What happened, written before it happens: one file of JSON lines for each apply."""

import fcntl
import os
import re
import signal
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from tuitune.engine.journal.entry import Entry, State
from tuitune.engine.journal.file import JournalError as JournalError
from tuitune.engine.journal.file import header_of, load_entry
from tuitune.engine.journal.lines import Event, encode
from tuitune.system.base import System
from tuitune.system.files import LiveFiles

CLOSED_ENTRIES_KEPT = 500

# Longer than an apply that waits for several links.
_LOCK_SECONDS = 120


class Journal:
    """Open entries lie in its folder and the others in `closed/`, so a long history slows no change."""

    def __init__(self, system: System) -> None:
        self._system = system
        self.folder = system.state_dir / "journal"
        self._closed = self.folder / "closed"
        self._is_locked = False
        self._after_unlocking = ExitStack()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held from the first read to the last write, so that two tuitunes cannot interleave."""
        with self._reporting("written"):
            for folder in (self.folder, self._closed):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._check_private()
            lock = os.open(self.folder, os.O_RDONLY)
        # Ctrl+Z waits, since a stopped holder would keep out every revert.
        signals = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
        try:
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise JournalError(
                        f"{_holder(lock)} has held the journal in {self.folder} for {_LOCK_SECONDS} s. "
                        "It is safe to end it with kill -9 and try again: its originals are on disk"
                    )
                time.sleep(0.02)
            self._is_locked = True
            yield
        finally:
            self._is_locked = False
            os.close(lock)
            signal.pthread_sigmask(signal.SIG_SETMASK, signals)
            self._after_unlocking.close()

    def until_unlocked(self, context: AbstractContextManager[None]) -> None:
        """Enters it now, and leaves it once the lock is free."""
        self._after_unlocking.enter_context(context)

    def peek(self, entry_id: int) -> Entry | None:
        """An open entry, without the lock and without touching the disk for more than its file."""
        is_held = self.is_held_elsewhere()
        entry = load_entry(self.folder / f"{entry_id}.jsonl", self._boot())
        if entry and entry.state == "applying" and not (is_held or self.is_held_elsewhere()):
            entry.state = "interrupted"
        return entry

    def open_entries(self) -> list[Entry]:
        """Oldest first."""
        entries = self._load_all(self.folder)
        if self._is_locked:
            for entry in entries:
                if not entry.is_open:
                    self.close(entry, entry.state)
        return [entry for entry in entries if entry.is_open]

    def entries(self) -> list[Entry]:
        entries = {entry.id: entry for entry in self._load_all(self.folder) + self._load_all(self._closed)}
        return [entries[number] for number in sorted(entries)]

    def stamp(self) -> list[tuple[str, int, int]] | None:
        """Differs whenever the entries do, and is cheap enough for every tick."""
        with suppress(OSError):
            return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in self.folder.iterdir())
        return None

    def next_id(self) -> int:
        return max((*_ids(self.folder), *_ids(self._closed)), default=0) + 1

    def begin(self, layout: str, note: str = "") -> Entry:
        with self._reporting("written"):
            entry = Entry(self.next_id(), time.time(), self._boot(), layout, note)
            try:
                _append(self._path(entry), [header_of(entry)], sync=False)
                for folder in (self.folder, self.folder.parent):
                    _sync(folder)
            except OSError:
                self._path(entry).unlink(missing_ok=True)
                raise
        return entry

    def record(self, entry: Entry, *events: Event) -> None:
        """On disk when this returns. For whatever a revert will need."""
        with self._reporting("written"):
            try:
                _append(self._path(entry), events, sync=True)
            except OSError:
                # Steps are numbered by their place in the file, so none may stay that the entry has not seen.
                entry.steps[:] = (load_entry(self._path(entry), entry.boot) or entry).steps
                raise
        for event in events:
            entry.absorb(event)

    def remark(self, entry: Entry, *events: Event) -> None:
        """For what can be worked out again from the kernel. A full disk must not stop a revert."""
        with suppress(OSError):
            _append(self._path(entry), events, sync=False)
        for event in events:
            entry.absorb(event)

    def close(self, entry: Entry, state: State) -> None:
        self.remark(entry, {"event": "state", "state": state})
        with suppress(OSError):
            for old in _ids(self._closed)[: -CLOSED_ENTRIES_KEPT + 1]:
                (self._closed / f"{old}.jsonl").unlink()
            self._path(entry).rename(self._closed / self._path(entry).name)
        with suppress(OSError):
            self._path(entry).unlink()

    def compact(self, entry: Entry, dropped: Collection[int]) -> None:
        """Replaces the file with one that lacks these steps and past reapplies. `entry` is then out of date."""
        if entry.is_damaged:
            return
        draft = self.folder / "draft"
        with self._reporting("written"):
            draft.unlink(missing_ok=True)
            _append(draft, [header_of(entry), *entry.as_events(dropped)], sync=True)
            draft.rename(self._path(entry))
            _sync(self.folder)

    def size(self) -> int:
        """Of the open entries, in bytes."""
        return sum(size for _, size, _ in self.stamp() or ())

    def forget(self, entry_id: int) -> None:
        """Drops an entry from the history, if it is closed."""
        with suppress(OSError):
            (self._closed / f"{entry_id}.jsonl").unlink()

    def note(self, text: str) -> None:
        """Adds something to the history that changed nothing, such as a trial's result."""
        with self.locked():
            self.close(self.begin("", text), "note")

    def _path(self, entry: Entry) -> Path:
        return self.folder / f"{entry.id}.jsonl"

    def _boot(self) -> str:
        # Taking an id that cannot be read for another boot would close every entry.
        return self._system.files.strict.text("/proc/sys/kernel/random/boot_id") or ""

    def _load_all(self, folder: Path) -> list[Entry]:
        with self._reporting("read"):
            numbers = _ids(folder)
            if numbers:
                self._check_private()
            boot = self._boot() if numbers else ""
            entries = [entry for number in numbers if (entry := load_entry(folder / f"{number}.jsonl", boot))]
        for entry in entries:
            if folder == self._closed and entry.is_open:
                entry.state = "reverted"  # on a disk too full to say so
            elif entry.is_open and entry.boot != boot:
                entry.state = "ended by a reboot"
            elif entry.state == "applying" and (entry is not entries[-1] or not self.is_held_elsewhere()):
                entry.state = "interrupted"
        return entries

    def is_held_elsewhere(self) -> bool:
        if self._is_locked:
            return False
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            return not _try_lock(lock, fcntl.LOCK_SH)
        finally:
            os.close(lock)

    def _check_private(self) -> None:
        """Whoever can write a journal can make its owner write anything to the kernel."""
        status = self.folder.lstat()
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
            raise JournalError(f"{self.folder} must be a folder that you own and that nobody else can write to")

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JournalError(f"the journal in {self.folder} cannot be {verb}: {error.strerror}") from None


def _append(path: Path, events: Iterable[Event], *, sync: bool) -> None:
    with open(path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write("".join(map(encode, events)))
        if sync:
            file.flush()
            os.fsync(file.fileno())


def _holder(lock: int) -> str:
    pattern = rf"FLOCK +\w+ +WRITE +([1-9][0-9]*) \w+:\w+:{os.fstat(lock).st_ino} "
    found = re.search(pattern, LiveFiles().text("/proc/locks") or "")
    return f"process {found[1]}" if found else "another tuitune"


def _ids(folder: Path) -> list[int]:
    try:
        stems = [name.removesuffix(".jsonl") for name in os.listdir(folder) if name.endswith(".jsonl")]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
