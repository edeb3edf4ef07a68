"""A file system in memory."""

import errno
from collections.abc import Callable, Iterator
from posixpath import split

from tuitune.system.files import Files, FileStat, os_error

# A callable is asked at each read, as procfs would be.
Content = str | Callable[[], str]

_MAX_LINKS = 40
_DEFAULT_STAT = FileStat(0o644, 0)


class FileTree(Files):
    def __init__(self) -> None:
        self.contents: dict[str, Content] = {}
        self.links: dict[str, str] = {}
        self.stats: dict[str, FileStat] = {}
        self.directories: dict[str, dict[str, None]] = {"/": {}}

    def put(self, path: str, content: Content, stat: FileStat | None = None) -> None:
        path = self._enter(path)
        self.contents[path] = content
        if stat:
            self.stats[path] = stat

    def put_link(self, path: str, target: str) -> None:
        self.links[self._enter(path)] = target

    def put_directory(self, path: str) -> None:
        self._make_directory(self.resolve(path))

    def remove(self, path: str) -> None:
        """Removes a file, a link, or a directory with all that it holds."""
        path = self._locate(path)
        parent, name = split(path)
        self.directories.get(parent, {}).pop(name, None)
        for gone in list(self._walk(path)):
            for table in (self.contents, self.links, self.stats, self.directories):
                table.pop(gone, None)

    def read(self, path: str) -> str:
        content = self.contents.get(path)
        if content is None:
            content = self.contents.get(self.resolve(path))
        if content is None:
            raise os_error(errno.ENOENT, path)
        return content if isinstance(content, str) else content()

    def names(self, path: str) -> list[str]:
        return list(self.directories.get(self.resolve(path), ()))

    def link(self, path: str) -> str | None:
        return self.links.get(self._locate(path))

    def stat(self, path: str) -> FileStat | None:
        path = self.resolve(path)
        return self.stats.get(path, _DEFAULT_STAT) if path in self.contents or path in self.directories else None

    def resolve(self, path: str) -> str:
        if path in self.directories or path in self.contents:
            return path
        resolved, pending, followed = "", path.split("/")[::-1], 0
        while pending:
            name = pending.pop()
            if name == "..":
                resolved = resolved.rpartition("/")[0]
            elif name not in ("", "."):
                target = self.links.get(f"{resolved}/{name}") if followed < _MAX_LINKS else None
                if target is None:
                    resolved += f"/{name}"
                else:
                    followed += 1
                    pending += target.split("/")[::-1]
                    resolved = "" if target.startswith("/") else resolved
        return resolved or "/"

    def _locate(self, path: str) -> str:
        """Follows every link but the last."""
        parent, name = split(path)
        return f"{self.resolve(parent).rstrip('/')}/{name}"

    def _enter(self, path: str) -> str:
        path = self._locate(path)
        parent, name = split(path)
        self._make_directory(parent)
        self.directories[parent][name] = None
        return path

    def _make_directory(self, path: str) -> None:
        missing = []
        while path not in self.directories:
            missing.append(path)
            path = split(path)[0]
        for directory in reversed(missing):
            parent, name = split(directory)
            self.directories[parent][name] = None
            self.directories[directory] = {}

    def _walk(self, path: str) -> Iterator[str]:
        yield path
        for name in self.directories.get(path, ()):
            yield from self._walk(f"{path}/{name}")
