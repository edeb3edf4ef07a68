"""A file tree whose files can be written and whose directories are rendered on first use."""

import errno
from collections.abc import Callable, Mapping
from functools import lru_cache
from posixpath import relpath
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_mask
from tuitune.system.files import FileStat, os_error
from tuitune.system.tree import Content, FileTree


class Attribute(NamedTuple):
    """A file with a meaning: `show` gives its line, and `store` takes a stripped one or raises OSError."""

    show: Callable[[], object]
    store: Callable[[str], None] | None = None
    mode: int | None = None


class Symlink(NamedTuple):
    target: str


class Raw(NamedTuple):
    """A file that is not one line."""

    content: Content


class Later(NamedTuple):
    """A directory that nobody may ever read."""

    render: Callable[[], "Entries"]


Entries = Mapping[str, "str | int | Attribute | Symlink | Raw | Later | Entries | None"]


class Sysfs(FileTree):
    def __init__(self) -> None:
        super().__init__()
        self._stores: dict[str, Callable[[str], None]] = {}
        self._unrendered: dict[str, Later] = {}

    def mount(self, directory: str, entries: Entries) -> None:
        """Adds to a directory. A plain value is a read-only line, and None is left out."""
        self.put_directory(directory)
        self._render(self.resolve(directory), entries)

    def write(self, path: str, text: str) -> None:
        resolved = self.resolve(path)
        if resolved not in self.contents:
            raise os_error(errno.ENOENT, path)
        if resolved not in self._stores:
            raise os_error(errno.EACCES, path)
        self._stores[resolved](text.strip())

    def remove(self, path: str) -> None:
        for gone in self._walk(self._locate(path)):
            self._unrendered.pop(gone, None)
            self._stores.pop(gone, None)
        super().remove(path)

    def resolve(self, path: str) -> str:
        if path in self.contents or (path in self.directories and path not in self._unrendered):
            return path
        while True:
            nearest = resolved = super().resolve(path)
            while nearest and nearest not in self.directories:
                nearest = nearest.rpartition("/")[0]
            if nearest not in self._unrendered:
                return resolved
            self._render(nearest, self._unrendered.pop(nearest).render())

    def _render(self, directory: str, entries: Entries) -> None:
        listing = self.directories[directory]
        for name, entry in entries.items():
            if entry is None:
                continue
            path = f"{directory}/{name}"
            listing[name] = None
            if isinstance(entry, str | int):
                self.contents[path] = f"{entry}\n"
            elif isinstance(entry, Attribute):
                self._add_attribute(path, entry)
            elif isinstance(entry, Raw):
                self.contents[path] = entry.content
            elif isinstance(entry, Symlink):
                self.links[path] = relpath(entry.target, directory) if path.startswith("/sys/") else entry.target
            elif isinstance(entry, Later):
                self.directories[path] = {}
                self._unrendered[path] = entry
            else:
                self.directories.setdefault(path, {})
                self._render(path, entry)

    def _add_attribute(self, path: str, attribute: Attribute) -> None:
        self.contents[path] = lambda: f"{attribute.show()}\n"
        if attribute.store:
            self._stores[path] = attribute.store
        if attribute.mode:
            self.stats[path] = FileStat(attribute.mode, 0)


def write_only(store: Callable[[str], None]) -> Attribute:
    def show() -> str:
        raise os_error(errno.EACCES)

    return Attribute(show, store, 0o200)


def stored_number(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise os_error(errno.EINVAL)
    return int(text)


@lru_cache(maxsize=1024)
def padded_mask(cpus: CpuSet, possible: int) -> str:
    """A mask as the kernel prints it: as wide as the machine."""
    digits = format_mask(cpus).replace(",", "").zfill(-(-possible // 4))
    return ",".join(digits[max(0, end - 8) : end] for end in reversed(range(len(digits), 0, -8)))
