import click

from tuitune.cli.options import json_option
from tuitune.cli.output import say, show, show_json
from tuitune.cli.reporting import mention_interrupted
from tuitune.cli.sources import open_system
from tuitune.engine.journal.entry import Entry
from tuitune.engine.journal.store import Journal
from tuitune.engine.report import ReportRow, table

_EXAMPLES = """\b
Examples:
  tuitune history
  tuitune history --last 3 --json
"""


@click.command("history", epilog=_EXAMPLES)
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@json_option
def command(last: int | None, as_json: bool) -> None:
    """List each apply with its values before and after, oldest first."""

    system = open_system()
    entries = Journal(system).entries()[-(last or 0) :]
    if as_json:
        show_json({"applies": [_as_data(entry) for entry in entries]})
    elif not entries:
        say("Nothing has been applied yet.")
    else:
        for entry in entries:
            lines = table(map(ReportRow.of_history, entry.writes)) + entry.note.splitlines() + entry.damage
            show("\n    ".join([f"{entry.id}  {entry.when}  {entry.state}", *lines]))
    mention_interrupted(system)


def _as_data(entry: Entry) -> dict[str, object]:
    changes = [
        {
            "subject": step.label,
            "before": step.before,
            "after": step.wanted,
            "outcome": step.outcome,
            "revert": step.undone,
        }
        for step in entry.writes
    ]
    return {"id": entry.id, "time": entry.time, "state": entry.state, "note": entry.note or None, "changes": changes}
