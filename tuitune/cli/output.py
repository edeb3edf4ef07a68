"""Data goes to standard output, and messages to standard error."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from tuitune.model.errors import TuituneError
from tuitune.model.text import printable


def _as_text(message: str) -> str:
    return "\n".join(map(printable, message.split("\n")))


def say(message: str) -> None:
    # A terminal that has gone must not stop a watch or change an exit status.
    with suppress(OSError):
        click.echo(_as_text(message), err=True)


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
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        raise TuituneError(f"cannot write to standard output: {error.strerror}") from None


def show_json(data: object) -> None:
    import json

    show(json.dumps(data))
