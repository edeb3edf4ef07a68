"""What `pin`, `apply` and `revert` share."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tuitune.cli.options import FiniteRange
from tuitune.cli.output import say, show
from tuitune.model.errors import TuituneError

if TYPE_CHECKING:
    from tuitune.model.layout import Layout
    from tuitune.system.base import System
    from tuitune.tuning.report import Report

Function = TypeVar("Function", bound=Callable[..., Any])

_A_DAY = 86_400
_OPTIONS = (
    click.option("--dry-run", is_flag=True, help="Print what would change."),
    click.option(
        "--confirm-within",
        type=FiniteRange(1, _A_DAY),
        metavar="S",
        help="Roll back S seconds after the last write, unless `tuitune confirm` is run.",
    ),
    click.option("--skip-absent", is_flag=True, help="Skip selectors that match nothing."),
    click.option("--stop-irqbalance", is_flag=True, help="Stop irqbalance until this is reverted."),
)


def change_options(function: Function) -> Function:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def has_terminal() -> bool:
    return os.isatty(0)


def finish_despite_hangup() -> None:
    """A change may cut the connection that it came over. SIGTERM rolls back, as Ctrl+C does."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def print_report(report: "Report", advice: str = "") -> None:
    # The change is made, so output that cannot be written must not make it look failed, or end a watch.
    with suppress(BrokenPipeError, TuituneError):
        if report.rows:
            show("\n".join(report.lines))
    for note in report.notes:
        say(f"note: {note}")
    say(f"{report.summary} {advice}".rstrip())


def mention_interrupted(system: "System") -> None:
    from tuitune.model.text import counted
    from tuitune.tuning.journal import Journal

    for entry in Journal(system).open_entries():
        if entry.state == "interrupted":
            labels = ", ".join(step.label for step in entry.writes[:3]) + (", …" if len(entry.writes) > 3 else "")
            what = f"{'the revert of ' if entry.is_reverting else ''}apply {entry.id}"
            changes = f"{counted(len(entry.writes), 'change')}{labels and f' ({labels})'}"
            say(f"note: {what} was interrupted with {changes} under way; `tuitune revert` restores them")


def preview(system: "System", layout: "Layout", *, skip_absent: bool) -> None:
    from tuitune.model.text import counted
    from tuitune.tuning.executor import Survey, check
    from tuitune.tuning.report import Row, table

    survey = Survey(system, layout)
    plan = survey.look(for_anyone=True)
    check(plan, skip_absent=skip_absent)
    rows = [
        Row.of_change(change)._replace(detail="interrupts traffic" if change.interrupts else "")
        for change in plan.changes
    ]
    if lines := table(rows) + [f"then {deferred}" for deferred in plan.deferred]:
        show("\n".join(lines))
    for note in survey.notes:
        say(f"note: {note}")
    origin = "" if system.provenance == "live" else f" on this {system.provenance} machine"
    say(f"Would make {counted(len(lines), 'change')}{origin}." if lines else f"Nothing to change{origin}.")


def apply_and_tell(system: "System", layout: "Layout", *, may_ask: bool, **options: Any) -> "Report":
    from tuitune.tuning.executor import IrqbalanceError, apply_layout
    from tuitune.tuning.irqbalance import with_irqbalance_stopped

    mention_interrupted(system)
    finish_despite_hangup()
    try:
        report = apply_layout(system, layout, **options)
    except IrqbalanceError as error:
        if not (may_ask and has_terminal()):
            raise
        say(str(error))
        click.confirm("Stop irqbalance until this is reverted?", abort=True, err=True)
        report = apply_layout(system, with_irqbalance_stopped(layout), **options)
    seconds = options.get("confirm_within")
    if report.entry_id is None:
        print_report(report)
    elif seconds:
        print_report(report, f"It rolls back in {seconds:g} s unless you run `tuitune confirm`.")
    else:
        print_report(report, "`tuitune revert` undoes it.")
    return report
