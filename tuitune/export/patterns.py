"""Names and globs as patterns for the shell's `case`, which sees bytes."""

import re

_GLOB_PIECE = re.compile(r"\[(!?+)(\]?+[^\]]*)\]|[\\\[]")
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
_HIGH_BYTE = "[!\x01-\x7f]"
_COMM_BYTES = 15
_LONGEST_FRAGMENT = 3


def name_pattern(name: str) -> str:
    """Matches just this process name."""
    return _with_raw_bytes(re.sub(r"[\\\[*?]", r"\\\g<0>", name), name)


def shell_pattern(glob: str) -> str:
    """Matches what fnmatch does: there a backslash, an open [ and a ^ in a set are plain characters."""

    def translated(piece: re.Match[str]) -> str:
        if piece[2] is None:
            return f"\\{piece[0]}"
        return "[" + piece[1] + re.sub(r"[\\^\[]", r"\\\g<0>", piece[2]) + "]"

    return _with_raw_bytes(_GLOB_PIECE.sub(translated, glob), glob)


def _with_raw_bytes(pattern: str, name: str) -> str:
    """The kernel cuts a name at 15 bytes, even inside a character, and what is left of that cannot be decoded."""
    fragment = _COMM_BYTES - len(name.removesuffix(_UNDECODABLE).encode(errors="surrogateescape"))
    if name.endswith(_UNDECODABLE) and 0 < fragment <= _LONGEST_FRAGMENT:
        pattern += _UNDECODABLE * (fragment - 1)
    return pattern.replace(_UNDECODABLE, _HIGH_BYTE)
