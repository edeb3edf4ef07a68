"""Data goes to standard output, and messages to standard error."""

from contextlib import suppress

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
    try:
        click.echo(_as_text(text))
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        raise TuituneError(f"cannot write to standard output: {error.strerror}") from None


def show_json(data: object) -> None:
    import json

    show(json.dumps(data))
