"""Names and globs as extended regular expressions for grep in the C locale, which sees bytes."""

import re

from tuitune.model.wildcards import WILDCARD

_GLOB_PIECE = re.compile(r"\[(!?+)(\]?+[^\]]*)\]|.", re.DOTALL)
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
_HIGH_BYTE = "[^[:print:][:cntrl:]]"
_COMM_BYTES = 15
_LONGEST_FRAGMENT = 3


def exactly(name: str) -> str:
    escaped = re.sub(r"[\\.\[*+?(){|^$]", r"\\\g<0>", name)
    # grep would take a newline for the end of the pattern.
    return escaped.replace("\n", "[[:cntrl:]]").replace(_UNDECODABLE, _HIGH_BYTE)


def wildcard_pattern(name: str, anything: str = ".*") -> str:
    """For the name in a selector of VMs, units or containers."""
    return anything.join(map(exactly, name.split(WILDCARD)))


def name_pattern(name: str) -> str:
    """For the name of a process or a thread."""
    return exactly(name) + _cut_character(name)


def glob_pattern(glob: str) -> str:
    """Matches what fnmatch does: there a backslash, an open [ and a ^ in a set are plain characters."""

    def translated(piece: re.Match[str]) -> str:
        is_negated, members = piece[1], piece[2]
        if not members:
            return {"*": ".*", "?": "."}.get(piece[0]) or exactly(piece[0])
        if is_negated or not members.startswith("^"):
            return f"[{'^' if is_negated else ''}{members}]"
        others = members.lstrip("^")
        return f"(\\^|[{others}])" if others else "\\^"

    return _GLOB_PIECE.sub(translated, glob) + _cut_character(glob)


def _cut_character(name: str) -> str:
    """The kernel cuts a name at 15 bytes, even inside a character, and what is left of that cannot be decoded."""
    fragment = _COMM_BYTES - len(name.removesuffix(_UNDECODABLE).encode(errors="surrogateescape"))
    return _HIGH_BYTE * (fragment - 1) if name.endswith(_UNDECODABLE) and fragment <= _LONGEST_FRAGMENT else ""
