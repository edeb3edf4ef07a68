"""Data goes to standard output, and messages to standard error."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from tuitune.model.errors import TuituneError
from tuitune.model.text import printable


def _as_text(message: str) -> str:
    return "\n".join(map(printable, message.split("\n")))


def _abandon(stream: TextIO) -> None:
    """Otherwise Python tries what is left in its buffer again at exit, and then exits with 120."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def say(message: str) -> None:
    # A terminal that has gone must not stop a watch or change an exit status.
    try:
        click.echo(_as_text(message), err=True)
    except OSError:
        _abandon(sys.stderr)


def show(text: str) -> None:
    show_file(f"{_as_text(text)}\n")


def show_file(content: str | bytes) -> None:
    """As it is: its own format has made its names safe."""
    with writing_output():
        click.echo(content, nl=False)


@contextmanager
def writing_output() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _abandon(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise  # click ends quietly
        raise TuituneError(f"cannot write to standard output: {error.strerror}") from None


def show_json(data: object) -> None:
    show(json.dumps(data))
