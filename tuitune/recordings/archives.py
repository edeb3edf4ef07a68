"""Walks an untrusted tar archive, within limits."""

import bz2
import gzip
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from tuitune.model.errors import InputError
from tuitune.model.text import binary_size

MAX_ENTRIES = 300_000
MAX_UNPACKED_BYTES = 4 << 30
# Logs and sysfs compress up to about fifty times, and a bomb a thousand times or more.
_MAX_RATIO = 200
_ANY_RATIO_BYTES = 256 << 20
_MAX_HEADER_BYTES = 1 << 18
_COUNT_AHEAD_FROM = 25_000
_CHUNK = 1 << 20
_TYPE_OFFSET = 156

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def is_archive(head: bytes) -> bool:
    return head.startswith(b"ustar", 257) or head.startswith(tuple(_DECOMPRESSORS))


def check_count(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(f"it has more than {MAX_ENTRIES:,} entries")


class _Metered:
    """tarfile reads long names and sparse maps whole, whatever their size, and takes a bad header for the end."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.allowance = _MAX_HEADER_BYTES
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowance:
            raise InputError("it is damaged: a header has an impossible size")
        self.allowance -= size
        self.last = self.stream.read(size)
        return self.last

    def seekable(self) -> bool:
        return True


class Archive:
    def __init__(self, stream: IO[bytes], packed_bytes: int) -> None:
        self._most_bytes = min(max(packed_bytes * _MAX_RATIO, _ANY_RATIO_BYTES), MAX_UNPACKED_BYTES)
        self._input = _Metered(stream)
        self._tar = tarfile.TarFile(fileobj=cast("IO[bytes]", self._input), errors="replace")

    def members(self) -> Iterator[tarfile.TarInfo]:
        for count, member in enumerate(iter(self._tar.next, None), 1):
            check_count(count)
            if member.size < 0 or not member.offset < self._tar.offset <= self._most_bytes:
                raise InputError(f"it unpacks to more than {binary_size(self._most_bytes)}")
            if count == _COUNT_AHEAD_FROM:
                self._count_ahead(count)
            yield member
            self._input.allowance = _MAX_HEADER_BYTES
            # tarfile would keep a copy of each for every member.
            for headers in (member.pax_headers, self._tar.pax_headers):
                cast("dict[str, str]", headers).clear()
        if self._input.last != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError
        self._input.stream.read(_CHUNK)  # the compressor's checksum comes last

    def read(self, member: tarfile.TarInfo) -> bytes:
        """The current member, whose size the caller has checked."""
        self._input.allowance = member.size
        file = self._tar.extractfile(member)
        return file.read() if file else b""

    def _count_ahead(self, count: int) -> None:
        """Counts a run of small members without parsing their headers, which is what takes the time."""
        stream = self._input.stream
        start = stream.tell()
        while True:
            chunk = stream.read(_CHUNK)
            types = chunk[_TYPE_OFFSET :: tarfile.BLOCKSIZE]
            found = chunk.count(b"\0ustar") - sum(map(types.count, (b"x", b"L", b"K")))
            count += found
            check_count(count)
            if found < _CHUNK // (8 * tarfile.BLOCKSIZE):
                break
        stream.seek(start)


@contextmanager
def open_archive(file: IO[bytes]) -> Iterator[Archive]:
    file.seek(0)
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    stream = next((unpack(file) for magic, unpack in _DECOMPRESSORS.items() if head.startswith(magic)), file)
    try:
        with stream:
            yield Archive(stream, os.fstat(file.fileno()).st_size)
    except (tarfile.TarError, EOFError, OSError, ValueError, IndexError, RecursionError, zlib.error, lzma.LZMAError):
        raise InputError("it is not a tar archive, or it is damaged or cut short") from None
