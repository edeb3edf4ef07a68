"""Data goes to standard output, and messages to standard error."""

import click

from tuitune.model.text import printable


def _as_text(message: str) -> str:
    return "\n".join(map(printable, message.split("\n")))


def say(message: str) -> None:
    click.echo(_as_text(message), err=True)


def show(text: str) -> None:
    click.echo(_as_text(text))


def show_json(data: object) -> None:
    import json

    click.echo(json.dumps(data))
