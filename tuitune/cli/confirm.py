import click

from tuitune.cli.options import open_system
from tuitune.cli.output import say

_EXAMPLES = """\b
Example:
  tuitune apply pg.toml --confirm-within 60
  tuitune confirm
"""


@click.command("confirm", epilog=_EXAMPLES)
def command() -> None:
    """Keep the change that would otherwise roll back at its deadline."""
    from tuitune.session.tuner import Tuner

    say(f"Kept apply {Tuner(open_system()).confirm().id}. `tuitune revert` undoes it.")
