"""Names for IRQs and threads that survive a reboot, such as nic:eth0/queue:3."""

import re
from typing import NamedTuple

from tuitune.model.errors import InputError, did_you_mean

MAX_SELECTOR_LENGTH = 512

PARTS = {
    "nic": ("queue",),
    "pci": ("vector",),
    "irq": (),
    "vm": ("vcpu", "iothread", "vhost", "emulator", "vfio"),
    "process": ("thread",),
    "pid": ("thread",),
}
_NUMBERED_PARTS = ("queue", "vector", "vcpu")
_PARTS_NEEDING_DETAIL = ("queue", "vector", "thread")
_PARTS_WITHOUT_DETAIL = ("vhost", "emulator", "vfio")

_NAME_AND_PART = re.compile(r"((?:\\.|[^/])*+)(?:/(.*))?", re.DOTALL)
_PADDED = re.compile(r"\s*+((?:\s*+(?:\\.|\S))*+)\s*", re.DOTALL)
_PCI_ADDRESS = re.compile(r"([0-9a-f]{4,8}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


class Selector(NamedTuple):
    """`vm:pg/vcpu:2` is Selector("vm", "pg", "vcpu", "2")."""

    kind: str
    name: str
    part: str | None = None
    detail: str | None = None

    def __str__(self) -> str:
        part = f"/{self.part}" if self.part else ""
        detail = "" if self.detail is None else f":{_escape(self.detail)}"
        return f"{self.kind}:{_escape(self.name)}{part}{detail}"


def parse_selector(text: str) -> Selector:
    if len(text) > MAX_SELECTOR_LENGTH:
        raise InputError(f"a selector is at most {MAX_SELECTOR_LENGTH} characters long")
    # An argument that is not UTF-8 must come out as the same bytes do when they are read from /proc.
    text = text.encode(errors="surrogateescape").decode(errors="replace")
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{text.strip()!r} is not a selector: {error}") from None


def _parse(text: str) -> Selector:
    kind, colon, rest = text.partition(":")
    kind = kind.strip().lower()
    if not colon or kind not in PARTS:
        hint = did_you_mean(kind, PARTS) if colon else _with_a_kind(text.strip())
        raise InputError(f"it must start with one of {', '.join(f'{kind}:' for kind in PARTS)}{hint}")
    pieces = _NAME_AND_PART.fullmatch(rest)
    assert pieces, "the pattern matches any text"
    name = _unescape(pieces[1])
    if not name:
        raise InputError(f"a name must follow {kind}:")
    if kind == "pid":
        name = _number(name, "pid")
    elif kind == "pci":
        name = _pci_address(name)
    return Selector(kind, name) if pieces[2] is None else Selector(kind, name, *_parse_part(kind, pieces[2]))


def _with_a_kind(name: str) -> str:
    if name.isdecimal():
        return f"; did you mean pid:{name}, or vm:{name} on Proxmox?"
    return f"; did you mean process:{name}, vm:{name} or nic:{name}?" if name else ""


def _parse_part(kind: str, text: str) -> tuple[str, str | None]:
    part, colon, detail = text.partition(":")
    part, detail = part.strip().lower(), _unescape(detail)
    if part not in PARTS[kind]:
        offered = " or ".join(f"/{part}" for part in PARTS[kind]) or "no part"
        hint = did_you_mean(part, PARTS[kind]) or "; a slash inside a name is written \\/"
        raise InputError(f"{kind}: takes {offered}{hint}")
    if colon and part in _PARTS_WITHOUT_DETAIL:
        raise InputError(f"nothing may follow /{part}")
    if not detail:
        if colon or part in _PARTS_NEEDING_DETAIL:
            raise InputError(f"say which {part}, as in /{part}:{'0' if part in _NUMBERED_PARTS else 'NAME'}")
        return part, None
    return part, _number(detail, part) if part in _NUMBERED_PARTS else detail


def _number(text: str, what: str) -> str:
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"a {what} is one number, not {text!r}")
    return str(int(text))


def _pci_address(text: str) -> str:
    address = _PCI_ADDRESS.fullmatch(text.lower())
    if not address:
        raise InputError("a PCI address looks like 0000:2d:00.1")
    return (address[1] or "0000:") + address[2]


def _escape(name: str) -> str:
    return re.sub(r"[\\/]|\A\s|\s\Z", r"\\\g<0>", name)


def _unescape(text: str) -> str:
    """Drops spaces around a name, unless a backslash protects them."""
    return re.sub(r"\\([\\/\s])", r"\1", _PADDED.sub(r"\1", text, count=1))
