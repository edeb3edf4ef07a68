"""How a script finds what one selector matches."""

from typing import NamedTuple

from tuitune.export.quoting import shell_line


class Lookup(NamedTuple):
    kind: str  # the shell function that reads and sets the CPUs of one id
    ids: str  # shell that expands to the ids, in the order of a spread
    before: tuple[str, ...] = ()  # lines that it depends on
    features: frozenset[str] = frozenset()  # for the conditions in shell/
    turns: tuple[int, ...] = ()  # each id's turn in a spread, where some are left out
    notices: tuple[str, ...] = ()


def listing(*words: str) -> str:
    return f"$({shell_line(words)})"
