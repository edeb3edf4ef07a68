"""The journal's lines. Each has its own checksum, so damage costs only the line that it hits."""

import json
import re
import zlib
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

Event = dict[str, Any]

_CHECKSUM = ', "crc": '
# Where a damaged newline has joined two lines. Inside a JSON string these quotes would be escaped.
_LINE_START = re.compile(r'(?=\{"event": )')
_STEP_KEYS = ('"knob": ', '"original": ', '"kept_for": ')
_LABEL = re.compile(r'"label": "([^"\\]{1,200})"')


class JournalLine(NamedTuple):
    number: int
    text: str
    event: Event | None  # None where it does not check out

    @property
    def step_count(self) -> int:
        """How many steps a damaged stretch held, judged by the keys that are left."""
        return max(self.text.count(key) for key in _STEP_KEYS)

    @property
    def labels(self) -> list[str]:
        return _LABEL.findall(self.text)


def encode(event: Event) -> str:
    text = json.dumps(event)
    # The newline comes first, so that a line torn by a crash never runs into the next.
    return f"\n{text[:-1]}{_CHECKSUM}{zlib.crc32(text.encode())}}}"


def decode(text: str) -> Iterator[JournalLine]:
    """Damaged neighbours come as one. A line torn by a crash is left out, since nothing was done on its word."""
    lines = (
        JournalLine(number, piece, _checked(piece))
        for number, line in enumerate(text.split("\n"), start=1)
        for piece in _LINE_START.split(line)
        if piece.strip()
    )
    for is_damaged, group in groupby(lines, key=lambda line: line.event is None):
        stretch = list(group)
        if not is_damaged:
            yield from stretch
        elif not all(_is_torn(line.text) for line in stretch):
            yield JournalLine(stretch[0].number, "".join(line.text for line in stretch), None)


def _checked(text: str) -> Event | None:
    body, _, checksum = text.rpartition(_CHECKSUM)
    if not checksum.startswith(str(zlib.crc32(f"{body}}}".encode()))):
        return None
    try:
        event: Event = json.loads(f"{body}}}")
    except (ValueError, RecursionError):
        return None
    return event


def _is_torn(text: str) -> bool:
    """Whether it is the beginning of a line. After a power cut, zeros may stand for the rest."""
    text = text.rstrip("\0")
    is_closed = text.endswith("}") and (text.count("{") <= text.count("}") or '"interrupts"' in text)
    return '{"'.startswith(text[:2]) and not is_closed and not re.search(r'"crc": [0-9]+[^0-9]', text)
