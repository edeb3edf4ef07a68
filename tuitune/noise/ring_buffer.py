"""The pages of the kernel's trace buffer, as include/linux/ring_buffer.h lays them out on a little-endian machine."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

_FIELD = re.compile(r"field:\s*[^;]*?(\w+)(?:\[\w*\])?;\s*offset:([0-9]+);\s*size:([0-9]+);")
_WORD = struct.Struct("<I").unpack_from
_PADDING, _TIME_EXTEND, _TIME_STAMP = 29, 30, 31
_TYPE_BITS, _DELTA_BITS, _STAMP_BITS = 5, 27, 59
_LENGTH_MASK = (1 << 27) - 1
_MISSED_EVENTS = 1 << 31


class Field(NamedTuple):
    offset: int
    size: int

    def number(self, page: bytes, start: int = 0) -> int:
        return int.from_bytes(page[start + self.offset : start + self.offset + self.size], "little")

    def text(self, page: bytes, start: int) -> str:
        return _string(page[start + self.offset : start + self.offset + self.size])

    def located_text(self, page: bytes, start: int) -> str:
        """For a __data_loc field, which holds a string's length and offset."""
        length, offset = divmod(self.number(page, start), 1 << 16)
        return _string(page[start + offset : start + offset + length])


def _string(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")


def fields_of(description: str) -> dict[str, Field]:
    """From an event's `format`, or from `header_page`."""
    return {name: Field(int(offset), int(size)) for name, offset, size in _FIELD.findall(description)}


class PageFormat:
    def __init__(self, header_page: str) -> None:
        fields = fields_of(header_page)
        self._timestamp, self._commit, self._start = fields["timestamp"], fields["commit"], fields["data"].offset

    def follows_a_loss(self, page: bytes) -> bool:
        return bool(self._commit.number(page) & _MISSED_EVENTS)

    def events(self, page: bytes) -> Iterator[tuple[int, int]]:
        """Each one's time in nanoseconds, and where its record starts."""
        now, position = self._timestamp.number(page), self._start
        end = self._start + (self._commit.number(page) & _LENGTH_MASK)
        while position < end:
            delta, kind = divmod(_WORD(page, position)[0], 1 << _TYPE_BITS)
            position += 4
            if 0 < kind < _PADDING:
                now += delta
                yield now, position
                position += 4 * kind
                continue
            if kind == _PADDING and not delta:
                return
            (word,) = _WORD(page, position)
            if kind == _TIME_EXTEND:
                now += word << _DELTA_BITS | delta
            elif kind == _TIME_STAMP:
                now = now >> _STAMP_BITS << _STAMP_BITS | word << _DELTA_BITS | delta
            else:
                now += delta
                if kind != _PADDING:
                    yield now, position + 4
            position += 4 if kind > _PADDING else word
