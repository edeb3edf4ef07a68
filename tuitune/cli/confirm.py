import click

from tuitune.cli.output import say
from tuitune.cli.sources import open_system
from tuitune.engine.revert import confirm

_EXAMPLES = """\b
Example:
  tuitune apply pg.toml --confirm-within 60
  tuitune confirm
"""


@click.command("confirm", epilog=_EXAMPLES)
def command() -> None:
    """Keep the change that would otherwise roll back at its deadline."""

    say(f"Kept apply {confirm(open_system()).id}. `tuitune revert` undoes it.")
