"""Loads the sys/ and proc/ of an untrusted folder or tar archive into memory.

Links are followed only inside the loaded tree, so none can lead out of it, and nothing is written to disk.
"""

import lzma
import os
import tarfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from tuitune.model.errors import InputError
from tuitune.model.text import binary_size
from tuitune.system.files import FileStat
from tuitune.system.tree import Content, FileTree

MAX_FILE_BYTES = 64 << 20
MAX_KEPT_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 4 << 30
MAX_ENTRIES = 300_000
# Logs and sysfs compress up to about fifty times, and a bomb a thousand times or more.
_MAX_RATIO = 200
_MAX_HEADER_BYTES = 1 << 16
_MAX_PATH = 1024
_MAX_DEPTH = 40
_ROOT_SEARCH_DEPTH = 3

# The last two are where old systems mounted their cpusets.
_WANTED = frozenset({"sys", "proc", "cgroup", "cpuset"})
_LANDMARKS = ("/sys/devices/system/cpu/", "/proc/interrupts/")
_NO_MACHINE = "it holds neither sys/devices/system/cpu nor proc/interrupts"


class _Entry(NamedTuple):
    path: str
    content: Content | None = None
    target: str | None = None
    mode: int = 0o644


class _BoundedMember(tarfile.TarInfo):
    __slots__ = ()

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        # tarfile's hook for subclasses, called before it reads an extended header whole or skips a member's data.
        is_header = self.type in (b"x", b"g", b"X", b"L", b"K")
        if self.size < 0 or (is_header and self.size > _MAX_HEADER_BYTES):
            raise InputError("it is damaged: a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def read_archive(file: IO[bytes]) -> FileTree:
    most_bytes = min(max(os.fstat(file.fileno()).st_size * _MAX_RATIO, MAX_KEPT_BYTES), MAX_UNPACKED_BYTES)
    try:
        with tarfile.open(fileobj=file, tarinfo=_BoundedMember, errors="replace") as archive:
            entries = list(_members(archive, most_bytes))
    except (tarfile.TarError, EOFError, OSError, ValueError, RecursionError, zlib.error, lzma.LZMAError):
        raise InputError("it is not a tar archive, or it is damaged or cut short") from None
    root = _only({entry.path[:at] for entry in entries if (at := _landmark_at(entry.path)) >= 0})
    return _tree(entry._replace(path=entry.path[len(root) :]) for entry in entries if entry.path.startswith(f"{root}/"))


def read_folder(path: str) -> FileTree:
    """Files are read when they are asked for."""
    level = [path.rstrip("/")]
    for _ in range(_ROOT_SEARCH_DEPTH):
        if roots := {root for root in level if any(os.path.lexists(root + mark[:-1]) for mark in _LANDMARKS)}:
            return _tree(_files_under(_only(roots)))
        level = [entry.path for folder in level[:100] for entry in _list(folder) if entry.is_dir(follow_symlinks=False)]
    raise InputError(_NO_MACHINE)


def _landmark_at(path: str) -> int:
    return max(f"{path}/".find(landmark) for landmark in _LANDMARKS)


def _only(roots: set[str]) -> str:
    """The machine's own root. Deeper ones are copies inside it, such as a container's."""
    if not roots:
        raise InputError(_NO_MACHINE)
    first, *others = sorted(roots, key=lambda root: (len(root), root))
    if rival := next((root for root in others if not root.startswith(f"{first}/")), None):
        raise InputError(f"it holds several machines ({first} and {rival}); name the folder of one")
    return first


def _tree(entries: Iterator[_Entry]) -> FileTree:
    tree = FileTree()
    for count, entry in enumerate(entries):
        _check_count(count)
        if entry.target is not None:
            tree.put_link(entry.path, entry.target[:_MAX_PATH])
        elif entry.content is not None:
            tree.put(entry.path, entry.content, None if entry.mode & 0o200 else FileStat(entry.mode, 0))
        else:
            tree.put_directory(entry.path)
    return tree


def _check_count(entries: int) -> None:
    if entries >= MAX_ENTRIES:
        raise InputError(f"it has more than {MAX_ENTRIES:,} entries")


def _members(archive: tarfile.TarFile, most_bytes: int) -> Iterator[_Entry]:
    texts: dict[str | None, str] = {}
    kept = 0
    for count, member in enumerate(archive):
        _check_count(count)
        if member.size < 0 or member.offset_data + member.size > most_bytes:
            raise InputError(f"it unpacks to more than {binary_size(most_bytes)}")
        path = _wanted_path(member.name)
        if path is None:
            continue
        if member.isdir() or member.issym():
            yield _Entry(path, target=member.linkname if member.issym() else None)
        elif member.islnk() and (original := _wanted_path(member.linkname)) in texts:
            yield _Entry(path, texts[original], mode=member.mode)
        elif member.isreg() and (file := archive.extractfile(member)):
            kept += member.size
            _check_size(member.name, member.size, kept)
            texts[path] = file.read().decode(errors="replace")
            yield _Entry(path, texts[path], mode=member.mode)


def _check_size(name: str, size: int, total: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} in it is larger than {binary_size(MAX_FILE_BYTES)}")
    if total > MAX_KEPT_BYTES:
        raise InputError(f"its sys/ and proc/ are larger than {binary_size(MAX_KEPT_BYTES)}")


def _wanted_path(name: str) -> str | None:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    is_sound = len(name) <= _MAX_PATH and len(parts) <= _MAX_DEPTH and ".." not in parts
    return "/" + "/".join(parts) if is_sound and not _WANTED.isdisjoint(parts) else None


def _files_under(root: str) -> Iterator[_Entry]:
    tops = [entry for entry in _list(root) if entry.name in _WANTED or entry.name == "dev"]
    pending = [(entry, 1) for entry in tops]
    while pending:
        entry, depth = pending.pop()
        path = entry.path[len(root) :]
        try:
            if entry.is_symlink():
                yield _Entry(path, target=os.readlink(entry.path))
            elif entry.is_dir() and depth < _MAX_DEPTH:
                yield _Entry(path)
                pending += [(child, depth + 1) for child in _list(entry.path)]
            elif entry.is_file():
                status = entry.stat()
                if path == "/proc/interrupts":
                    _check_size(path[1:], status.st_size, 0)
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
        return (file.read(size) or b"").decode(errors="replace")
