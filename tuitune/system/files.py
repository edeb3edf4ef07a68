"""Reading /proc and /sys, wherever they are."""

import errno
import os
from abc import ABC, abstractmethod
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.errors import InputError

# What procfs and sysfs answer once a process, a device or its file is gone.
GONE = (errno.ENOENT, errno.ESRCH, errno.ENODEV)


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

    def text_unless_gone(self, path: str) -> str | None:
        """Unlike `text`, raises OSError for a file that is there and cannot be read."""
        try:
            return self.read(path).strip()
        except OSError as error:
            if error.errno in GONE:
                return None
            raise

    def names_unless_gone(self, path: str) -> list[str]:
        """Unlike `names`, raises OSError for a directory that is there and cannot be listed."""
        try:
            return self.listing(path)
        except OSError as error:
            if error.errno in GONE:
                return []
            raise

    def link_unless_gone(self, path: str) -> str | None:
        """Unlike `link`, raises OSError for a link that is there and cannot be read."""
        return self.link(path)

    def text(self, path: str) -> str | None:
        try:
            return self.read(path).strip()
        except OSError:
            return None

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
        # Without a buffer: a tick reads thousands of small files.
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace")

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

    def link_unless_gone(self, path: str) -> str | None:
        try:
            return os.readlink(path)
        except OSError as error:
            if error.errno in GONE:
                return None
            raise

    def stat(self, path: str) -> FileStat | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return FileStat(status.st_mode & 0o7777, status.st_uid)

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)
