"""Names for IRQs and threads that survive a reboot, such as nic:eth0/queue:3."""

import re
from typing import NamedTuple

from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.selector_kinds import KINDS, SelectorKind, parse_number
from tuitune.model.wildcards import WILDCARD

MAX_SELECTOR_LENGTH = 512

_NAME_AND_PART = re.compile(r"((?:\\.|[^/])*+)(?:/(.*))?", re.DOTALL)
_PADDED = re.compile(r"\s*+((?:\s*+(?:\\.|\S))*+)\s*", re.DOTALL)


class Selector(NamedTuple):
    """`vm:pg/vcpu:2` is Selector("vm", "pg", "vcpu", "2")."""

    kind: str
    name: str
    part: str | None = None
    detail: str | None = None

    def __str__(self) -> str:
        part = f"/{self.part}" if self.part else ""
        detail = "" if self.detail is None else f":{_escape(self.detail)}"
        name = _escape(self.name)
        if self.traits.takes_wildcards:
            name = name.replace("*", "\\*").replace(WILDCARD, "*")
        return f"{self.kind}:{name}{part}{detail}"

    @property
    def is_pattern(self) -> bool:
        return self.traits.takes_wildcards and WILDCARD in self.name

    @property
    def is_whole_cgroup(self) -> bool:
        return self.traits.is_a_cgroup and self.part is None

    @property
    def traits(self) -> SelectorKind:
        return KINDS[self.kind]

    @property
    def moves_irqs(self) -> bool:
        """Otherwise it moves threads."""
        kind = self.traits
        return kind.names_a == "device" or (self.part is not None and kind.parts[self.part].moves_irqs)

    @property
    def whole(self) -> "Selector":
        return Selector(self.kind, self.name)


def usage(kind: SelectorKind) -> str:
    """As in a manual: nic:NAME[/queue:N]."""
    parts = []
    for word, syntax in kind.parts.items():
        detail = f":{syntax.detail}" if syntax.needs_detail else f"[:{syntax.detail}]" if syntax.detail else ""
        parts.append(f"/{word}{detail}")
    return f"{kind.word}:{kind.placeholder}" + (f"[{' | '.join(parts)}]" if parts else "")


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
    if not colon or kind not in KINDS:
        hint = did_you_mean(kind, KINDS) if colon else _with_a_kind(text.strip())
        raise InputError(f"it must start with one of {', '.join(f'{kind}:' for kind in KINDS)}{hint}")
    pieces = _NAME_AND_PART.fullmatch(rest)
    assert pieces, "the pattern matches any text"
    written, part = pieces.groups()
    # A pod's name has no colon, so its slash may go without the backslash.
    if KINDS[kind].is_a_cgroup and part and ":" not in part.partition("/")[0] and part.strip().lower() != "thread":
        return _parse(f"{kind}:{written}\\/{part}")
    name = _unescape_pattern(written) if KINDS[kind].takes_wildcards else _unescape(written)
    if not name:
        raise InputError(f"a name must follow {kind}:")
    name = KINDS[kind].parse_name(name)
    return Selector(kind, name) if part is None else Selector(kind, name, *_parse_part(kind, part))


def _with_a_kind(name: str) -> str:
    if name.isdecimal():
        return f"; did you mean pid:{name}, or vm:{name} on Proxmox?"
    return f"; did you mean process:{name}, vm:{name} or nic:{name}?" if name else ""


def _parse_part(kind: str, text: str) -> tuple[str, str | None]:
    part, colon, detail = text.partition(":")
    part, detail = part.strip().lower(), _unescape(detail)
    parts = KINDS[kind].parts
    if part not in parts:
        offered = " or ".join(f"/{part}" for part in parts) or "no part"
        hint = did_you_mean(part, parts) or "; a slash inside a name is written \\/"
        raise InputError(f"{kind}: takes {offered}{hint}")
    syntax = parts[part]
    if colon and syntax.detail is None:
        raise InputError(f"nothing may follow /{part}")
    if not detail:
        if colon or syntax.needs_detail:
            raise InputError(f"say which {part}, as in /{part}:{'0' if syntax.detail == 'N' else 'NAME'}")
        return part, None
    return part, parse_number(detail, part) if syntax.detail == "N" else detail


def _escape(name: str) -> str:
    return re.sub(r"[\\/]|\A\s|\s\Z", r"\\\g<0>", name)


def _unescape(text: str) -> str:
    """Drops spaces around a name, unless a backslash protects them."""
    return re.sub(r"\\([\\/\s])", r"\1", _PADDED.sub(r"\1", text, count=1))


def _unescape_pattern(text: str) -> str:
    if WILDCARD in text:
        raise InputError("no name holds a NUL")
    return re.sub(r"\\([\\/\s*])|\*+", lambda found: found[1] or WILDCARD, _PADDED.sub(r"\1", text, count=1))
