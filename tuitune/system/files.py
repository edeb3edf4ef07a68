"""Reading /proc and /sys, wherever they are."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from stat import S_ISREG
from typing import NamedTuple, TypeVar

from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.errors import InputError

Result = TypeVar("Result")

# What procfs and sysfs answer once a process, a device or its file is gone.
GONE = (errno.ENOENT, errno.ESRCH, errno.ENODEV)
_READ_BYTES = 1 << 16


class FileStat(NamedTuple):
    mode: int  # permission bits
    uid: int


def os_error(code: int, path: str | None = None) -> OSError:
    return OSError(code, os.strerror(code), path)


class Files(ABC):
    """Paths are absolute, as the machine itself would name them."""

    @abstractmethod
    def read(self, path: str) -> str:
        """Raises OSError."""

    @abstractmethod
    def names(self, path: str) -> list[str]:
        """A directory's entries in no order, or none where it cannot be listed."""

    @abstractmethod
    def link(self, path: str) -> str | None:
        """A symbolic link's target as written."""

    @abstractmethod
    def stat(self, path: str) -> FileStat | None:
        """Follows links."""

    @abstractmethod
    def resolve(self, path: str) -> str:
        """The path without links, whether or not it exists."""

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def listing(self, path: str) -> list[str]:
        """Like `names`, but raises OSError."""
        names = self.names(path)
        if not names and not self.exists(path):
            raise os_error(errno.ENOENT, path)
        return names

    def read_link(self, path: str) -> str | None:
        """Like `link`, but may raise OSError."""
        return self.link(path)

    @property
    def strict(self) -> "Files":
        """For a revert, which must not take what it cannot read for something that is gone."""
        return _StrictFiles(self)

    def text(self, path: str) -> str | None:
        try:
            return self.read(path).strip()
        except OSError:
            return None

    def untrusted_text(self, path: str, most_bytes: int, *, owner: int | None = None) -> str | None:
        """Of a file that a user or a container can replace: None unless it is plain, small and this `owner`'s."""
        status, text = self.stat(path), self.text(path)
        return text if status and text is not None and len(text) <= most_bytes and owner in (None, status.uid) else None

    def integer(self, path: str) -> int | None:
        try:
            return int(self.read(path))
        except (OSError, ValueError):
            return None

    def cpus(self, path: str) -> CpuSet | None:
        try:
            return parse_cpus(self.read(path))
        except (OSError, InputError):
            return None


class LiveFiles(Files):
    def read(self, path: str) -> str:
        # A file object would nearly double the system calls, and a tick reads thousands of small files.
        descriptor, parts = os.open(path, os.O_RDONLY), []
        try:
            while part := os.read(descriptor, _READ_BYTES):
                parts.append(part)
        finally:
            os.close(descriptor)
        return b"".join(parts).decode(errors="replace")

    def untrusted_text(self, path: str, most_bytes: int, *, owner: int | None = None) -> str | None:
        # O_PATH opens nothing, so neither a pipe nor a device is woken before it is known for one.
        try:
            handle = os.open(path, os.O_PATH | os.O_CLOEXEC)
        except (OSError, ValueError):
            return None
        try:
            status = os.fstat(handle)
            if not S_ISREG(status.st_mode) or owner not in (None, status.st_uid):
                return None
            with open(os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                # Files of /proc, some of which a read would drain, have no size.
                data = file.read(min(status.st_size, most_bytes + 1)) or b""
            return data.decode(errors="replace").strip() if len(data) <= most_bytes else None
        except OSError:
            return None
        finally:
            os.close(handle)

    def names(self, path: str) -> list[str]:
        try:
            return os.listdir(path)
        except OSError:
            return []

    def listing(self, path: str) -> list[str]:
        return os.listdir(path)

    def link(self, path: str) -> str | None:
        try:
            return os.readlink(path)
        except OSError:
            return None

    def read_link(self, path: str) -> str | None:
        return os.readlink(path)

    def stat(self, path: str) -> FileStat | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return FileStat(status.st_mode & 0o7777, status.st_uid)

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)


class _StrictFiles(Files):
    """`text`, `names`, `link` and `cpus` are empty only for what is gone, and raise OSError for any other failure."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def text(self, path: str) -> str | None:
        text = _unless_gone(self._files.read, path)
        return text and text.strip()

    def names(self, path: str) -> list[str]:
        return _unless_gone(self._files.listing, path) or []

    def link(self, path: str) -> str | None:
        return _unless_gone(self._files.read_link, path)

    def cpus(self, path: str) -> CpuSet | None:
        text = self.text(path)
        return None if text is None else parse_cpus(text)

    def read(self, path: str) -> str:
        return self._files.read(path)

    def stat(self, path: str) -> FileStat | None:
        return self._files.stat(path)

    def resolve(self, path: str) -> str:
        return self._files.resolve(path)


def _unless_gone(read: Callable[[str], Result], path: str) -> Result | None:
    try:
        return read(path)
    except OSError as error:
        if error.errno in GONE:
            return None
        raise
