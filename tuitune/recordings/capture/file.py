"""A capture on disk: JSON under gzip, with its version first. It comes from elsewhere, so it is bounded and checked."""

import gzip
import json
import re
import zlib
from itertools import pairwise

from tuitune.model.errors import InputError
from tuitune.model.text import binary_size
from tuitune.recordings.capture.contents import Contents, from_json, to_json

VERSION = 1
MAX_BYTES = 128 << 20

_SIGNATURE = "tuitune-capture"
_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"%s"' % _SIGNATURE.encode())
_GZIP_MAGIC = b"\x1f\x8b"
# Each value costs far more in memory than in the file.
_MAX_VALUES = 4_000_000
_FRAME_SECONDS = (0.001, 3600)
_DAMAGED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def is_capture(path: str) -> bool:
    try:
        return _START.match(_read(path, 64)) is not None
    except (OSError, EOFError, zlib.error):
        return False


def encode(contents: Contents) -> str:
    return json.dumps({_SIGNATURE: VERSION, **to_json(contents)}, separators=(",", ":"))


def load(path: str) -> Contents:
    """Raises InputError, with the reason alone."""
    try:
        data = _read(path, MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the capture is cut short or damaged; copy it again") from None
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    check_size(data)
    try:
        stored = json.loads(data)
        if (version := stored[_SIGNATURE]) > VERSION:
            raise InputError(f"it is a version {version} capture and this tuitune reads up to {VERSION}; upgrade it")
        contents = from_json(stored)
    except _DAMAGED:
        raise InputError("the capture is damaged") from None
    times = [0.0, *(frame.seconds for frame in contents.frames)]
    if not all(_FRAME_SECONDS[0] <= later - earlier <= _FRAME_SECONDS[1] for earlier, later in pairwise(times)):
        raise InputError("the capture's samples are out of order")
    return contents


def check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise InputError(f"a capture holds at most {binary_size(MAX_BYTES)} once unpacked")
    if sum(map(data.count, (b",", b"[", b"{"))) > _MAX_VALUES:
        raise InputError(f"a capture holds at most {_MAX_VALUES:,} values")


def _read(path: str, most: int) -> bytes:
    with open(path, "rb") as file:
        return (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file).read(most)
