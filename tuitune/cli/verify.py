import click

from tuitune.cli.options import LAYOUT_FILE, from_option, skip_absent_option
from tuitune.cli.output import say, show
from tuitune.cli.reporting import mention_interrupted
from tuitune.cli.sources import open_system
from tuitune.engine.applied import find_drift
from tuitune.engine.executor import Resolver
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import table
from tuitune.layouts.layout_file import load_layout
from tuitune.model.errors import InputError

_EXAMPLES = """\b
Example:
  tuitune verify pg.toml || tuitune apply pg.toml
"""


@click.command("verify", epilog=_EXAMPLES)
@click.argument("file", type=LAYOUT_FILE)
@skip_absent_option
@from_option
@click.pass_context
def command(ctx: click.Context, file: str, skip_absent: bool, source: str | None) -> None:
    """Say whether the machine matches the layout in FILE now. The exit status is 1 if it does not."""

    system = open_system(source)
    resolver = Resolver(system, load_layout(file))
    plan = resolver.look(for_anyone=True)
    if plan.is_misspelt:
        raise InputError(f"{file}: {plan.problems[0]}")
    mention_interrupted(system)
    drift = find_drift(plan.changes, resolver.inventory, Journal(system).open_entries())
    differences = (
        table(each.row for each in drift) + plan.deferred + plan.problems + ([] if skip_absent else plan.absent)
    )
    if differences:
        show("\n".join(differences))
    for note in plan.unmatched_links:
        say(f"note: {note}")
    say(f"The machine {'differs from' if differences else 'matches'} {file}.")
    ctx.exit(1 if differences else 0)
