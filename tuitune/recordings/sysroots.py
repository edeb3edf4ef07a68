"""Loads the sys/ and proc/ of an untrusted folder or tar archive into memory.

Links are followed only inside the loaded tree, so none can lead out of it, and nothing is written to disk.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple

from tuitune.model.errors import InputError
from tuitune.model.text import binary_size
from tuitune.recordings.archives import Archive, check_count, open_archive
from tuitune.system.files import FileStat
from tuitune.system.tree import Content, FileTree

MAX_FILE_BYTES = 64 << 20
MAX_KEPT_BYTES = 256 << 20
_MAX_PATH = 1024
_MAX_DEPTH = 40
_PAGE = 4096
_ROOT_SEARCH_DEPTH = 5

# The last two are where old systems mounted their cpusets.
_WANTED = frozenset({"sys", "proc", "cgroup", "cpuset"})
_KNOWN_PATHS = ("/sys/devices/system/cpu/", "/proc/interrupts/")
# Large, and of no use here: shared memory, the kernel's memory, a PCI device's.
_NEVER_READ = re.compile(r"^/dev/(?!cpuset/)|/(?:kcore|resource[0-9]+(?:_wc)?)$")
_NO_MACHINE = "it holds neither sys/devices/system/cpu nor proc/interrupts"


class _Entry(NamedTuple):
    path: str
    content: Content | None = None
    target: str | None = None
    mode: int = 0o644


def read_archive(file: IO[bytes]) -> FileTree:
    with open_archive(file) as archive:
        entries = list(_members(archive))
    root = _only({entry.path[:at] for entry in entries if (at := _known_path_at(entry.path)) >= 0})
    return _tree(entry._replace(path=entry.path[len(root) :]) for entry in entries if entry.path.startswith(f"{root}/"))


def read_folder(path: str) -> FileTree:
    """Files are read when they are asked for."""
    level = [path.rstrip("/")]
    for _ in range(_ROOT_SEARCH_DEPTH):
        if roots := {root for root in level if any(os.path.lexists(root + mark[:-1]) for mark in _KNOWN_PATHS)}:
            return _tree(list(_files_under(_only(roots))))
        level = [entry.path for folder in level[:100] for entry in _list(folder) if entry.is_dir(follow_symlinks=False)]
    raise InputError(_NO_MACHINE)


def _known_path_at(path: str) -> int:
    return max(f"{path}/".find(known) for known in _KNOWN_PATHS)


def _only(roots: set[str]) -> str:
    """The machine's own root. Deeper ones are copies inside it, such as a container's."""
    if not roots:
        raise InputError(_NO_MACHINE)
    first, *others = sorted(roots, key=lambda root: (len(root), root))
    if rival := next((root for root in others if not root.startswith(f"{first}/")), None):
        raise InputError(f"it holds several machines ({first} and {rival}); name the folder of one")
    return first


def _tree(entries: Iterable[_Entry]) -> FileTree:
    tree = FileTree()
    for entry in entries:
        if entry.target is not None:
            if _is_short(entry.target):
                tree.put_link(entry.path, entry.target)
        elif entry.content is not None:
            tree.put(entry.path, entry.content, None if entry.mode & 0o200 else FileStat(entry.mode, 0))
        else:
            tree.put_directory(entry.path)
    return tree


def _members(archive: Archive) -> Iterator[_Entry]:
    texts: dict[str | None, str] = {}
    kept = 0
    for member in archive.members():
        path = _wanted_path(member.name)
        if path is None:
            continue
        if member.isdir() or member.issym():
            yield _Entry(path, target=member.linkname if member.issym() else None)
        elif member.islnk() and (original := _wanted_path(member.linkname)) in texts:
            yield _Entry(path, texts[original], mode=member.mode)
        elif member.isreg():
            kept += member.size
            _check_size(member.name, member.size, kept)
            texts[path] = _as_text(archive.read(member))
            yield _Entry(path, texts[path], mode=member.mode)


def _check_size(name: str, size: int, total: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} in it is larger than {binary_size(MAX_FILE_BYTES)}")
    if total > MAX_KEPT_BYTES:
        raise InputError(f"its sys/ and proc/ are larger than {binary_size(MAX_KEPT_BYTES)}")


def _as_text(data: bytes) -> str:
    """Every sysfs file claims to be a page long, and tar fills the rest with zeros."""
    unpadded = data.rstrip(b"\0")
    return (unpadded if unpadded.endswith(b"\n") else data).decode(errors="replace")


def _is_short(path: str) -> bool:
    return len(path) <= _MAX_PATH and path.count("/") <= _MAX_DEPTH


def _wanted_path(name: str) -> str | None:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    is_sound = _is_short(name) and ".." not in parts
    return "/" + "/".join(parts) if is_sound and not _WANTED.isdisjoint(parts) else None


def _files_under(root: str) -> Iterator[_Entry]:
    tops = [entry for entry in _list(root) if entry.name in _WANTED or entry.name == "dev"]
    pending = [(entry, 1) for entry in tops]
    count = kept = 0
    while pending:
        count += 1
        check_count(count + len(pending) - 1)
        entry, depth = pending.pop()
        path = entry.path[len(root) :]
        try:
            if entry.is_symlink():
                yield _Entry(path, target=os.readlink(entry.path))
            elif entry.is_dir() and depth < _MAX_DEPTH:
                yield _Entry(path)
                pending += [(child, depth + 1) for child in _list(entry.path)]
            elif entry.is_file() and not _NEVER_READ.search(path):
                status = entry.stat()
                if status.st_size > _PAGE:
                    kept += status.st_size
                    _check_size(path[1:], status.st_size, kept)
                yield _Entry(path, partial(_read_file, entry.path), mode=status.st_mode & 0o777)
        except OSError:
            continue


def _list(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder or "/") as entries:
            return list(entries)
    except OSError:
        return []


def _read_file(path: str) -> str:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        # Asking for the limit at once would allocate it for each tiny file.
        size = min(max(os.fstat(file.fileno()).st_size, 1 << 16), MAX_FILE_BYTES)
        return _as_text(file.read(size) or b"")
