import click

from tuitune.cli.move_bar import showing_moves
from tuitune.cli.reporting import finish_despite_hangup, mention_interrupted, print_report
from tuitune.cli.sources import open_system
from tuitune.engine.journal.store import Journal
from tuitune.engine.revert import revert

_EXAMPLES = """\b
Examples:
  tuitune revert
  tuitune revert --all
  tuitune revert --back-to 12
"""


@click.command("revert", epilog=_EXAMPLES)
@click.option("--all", "everything", is_flag=True, help="Undo every apply since boot.")
@click.option("--back-to", type=click.IntRange(1), metavar="N", help="Undo apply N of the history and all later ones.")
@click.option("--force", is_flag=True, help="Also overwrite values that someone else has changed since.")
@click.pass_context
def command(ctx: click.Context, everything: bool, back_to: int | None, force: bool) -> None:
    """Undo the last apply. This never asks."""

    if everything and back_to:
        raise click.UsageError("give either --all or --back-to.")
    system = open_system()
    # Nothing is printed until it is done but a bar that never waits, because the terminal may be stalled or gone.
    interrupted = [entry.id for entry in Journal(system).open_entries() if entry.state == "interrupted"]
    finish_despite_hangup()
    with showing_moves():
        report = revert(system, back_to=back_to, everything=everything, force=force)
    still_open = [entry.id for entry in Journal(system).open_entries()]
    report.notes += [f"apply {number} had been interrupted" for number in interrupted if number not in still_open]
    may_be_roots = report.entry_id is None and system.uid != 0
    print_report(report, "What root has applied needs `sudo tuitune revert`." if may_be_roots else "")
    mention_interrupted(system)
    ctx.exit(0 if report.ok else 1)
