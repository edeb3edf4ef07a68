"""Untrusted names as shell words and as comments. Both are printable and stay on their lines."""

import shlex
import textwrap
from collections.abc import Iterable

from tuitune.model.text import printable

WIDTH = 116


def shell_line(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))


def shell_word(word: str) -> str:
    """What is not printable is spelt for printf. That loses a newline at the end."""
    if word.isprintable():
        return shlex.quote(word)
    return f'"$(printf %b {shlex.quote("".join(map(_spelled, word)))})"'


def _spelled(char: str) -> str:
    if char.isprintable():
        return char.replace("\\", "\\\\")
    return "".join(f"\\0{byte:03o}" for byte in char.encode(errors="surrogateescape"))


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, break_long_words=False, break_on_hyphens=False)


def comment(*paragraphs: str) -> list[str]:
    """For the shell, TOML and YAML."""
    # After "# ", a wrapped line could begin with the word that makes it an order to shellcheck.
    lines = (line for paragraph in paragraphs for line in wrapped(paragraph))
    return [f"#{': ' if line.lstrip().startswith('shellcheck') else ' '}{line}" for line in lines]


def comment_head(title: str, usage: Iterable[str], notices: Iterable[str]) -> list[str]:
    lines = comment(title)
    if indented := [f"#   {printable(line)}" for line in usage]:
        lines += ["#", *indented]
    if notes := comment(*(f"Note: {notice}" for notice in notices)):
        lines += ["#", *notes]
    return lines
