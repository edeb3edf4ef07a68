"""What `pin`, `apply` and `trial` share: the questions that the engine raises, asked at a terminal."""

import os
import select
import signal
import sys
import termios
from typing import Any

import click

from tuitune.cli.move_bar import showing_moves
from tuitune.cli.options import FiniteRange, option_group, skip_absent_option
from tuitune.cli.output import say, show
from tuitune.cli.reporting import finish_despite_hangup, mention_interrupted, print_report
from tuitune.engine.consent import FULL_CONSENT, NO_CONSENT, ROLLBACK_SECONDS, Consent, InterruptionError
from tuitune.engine.executor import IrqbalanceError, Resolver, check
from tuitune.engine.realtime import describe_realtime
from tuitune.engine.report import Report, ReportRow, table
from tuitune.model.errors import TuituneError
from tuitune.model.layout import Layout
from tuitune.model.text import counted
from tuitune.session.tuner import Tuner
from tuitune.settings.change import Change
from tuitune.settings.knobs.irqbalance import with_irqbalance_stopped
from tuitune.system.base import System

_A_DAY = 86_400
_MOST_THREADS_NAMED = 10
change_options = option_group(
    click.option("--dry-run", is_flag=True, help="Print what would change."),
    click.option(
        "--confirm-within",
        type=FiniteRange(1, _A_DAY),
        metavar="S",
        help="Roll back S seconds after the last write, unless `tuitune confirm` is run.",
    ),
    skip_absent_option,
    click.option("--stop-irqbalance", is_flag=True, help="Stop irqbalance until this is reverted."),
)


def has_terminal() -> bool:
    return os.isatty(0)


def preview(system: System, layout: Layout, *, skip_absent: bool) -> None:

    resolver = Resolver(system, layout)
    plan = resolver.look(for_anyone=True)
    check(plan, skip_absent=skip_absent)
    rows = [ReportRow.of_change(change)._replace(detail=_risk_of(change)) for change in plan.changes]
    if lines := table(rows) + [f"then {deferred}" for deferred in plan.deferred]:
        show("\n".join(lines))
    for note in resolver.notes:
        say(f"note: {note}")
    origin = "" if system.provenance == "live" else f" on this {system.provenance} machine"
    say(f"Would make {counted(len(lines), 'change')}{origin}." if lines else f"Nothing to change{origin}.")


def _risk_of(change: Change) -> str:
    return "interrupts traffic" if change.interrupts else "real-time" if change.realtime else ""


def apply_and_tell(tuner: Tuner, layout: Layout, *, yes: bool = False, **options: Any) -> tuple[Report, Consent]:
    """Asks what the engine wants to know. Also returns what was agreed to."""

    mention_interrupted(tuner.system)
    consent, report = FULL_CONSENT if yes else NO_CONSENT, None
    on_hangup = signal.getsignal(signal.SIGHUP)
    while report is None:
        finish_despite_hangup()
        try:
            with showing_moves():
                report = tuner.apply(layout, consent, **options)
        except IrqbalanceError as error:
            if yes or not has_terminal() or layout == with_irqbalance_stopped(layout):
                raise
            signal.signal(signal.SIGHUP, on_hangup)
            say(str(error))
            click.confirm("Stop irqbalance until this is reverted?", abort=True, err=True)
            layout = with_irqbalance_stopped(layout)
        except InterruptionError as error:
            signal.signal(signal.SIGHUP, on_hangup)
            _ask_first(tuner, error, has_own_timer=bool(options["confirm_within"]))
            consent = error.consent
    is_timed = bool(consent.ports or (consent.realtime and consent.is_timed)) and is_waiting(tuner, report)
    if report.entry_id is None:
        print_report(report)
    elif seconds := options["confirm_within"] or (is_timed and ROLLBACK_SECONDS):
        print_report(report, f"It rolls back in {seconds:g} s unless you run `tuitune confirm`.")
    else:
        print_report(report, "`tuitune revert` undoes it.")
    if is_timed and has_terminal():
        ask_to_keep(tuner, report)
    return report, consent


def _ask_first(tuner: Tuner, error: InterruptionError, *, has_own_timer: bool) -> None:
    for port, description in tuner.describe_interruptions(error.ports).items():
        labels = ", ".join(change.label for change in error.changes if change.interrupts == port)
        say(f"Changing {labels} {description}")
    if error.realtime:
        rows = [ReportRow.of_change(change) for change in error.changes if change.realtime]
        more = [f"and {len(rows) - _MOST_THREADS_NAMED} more"] if len(rows) > _MOST_THREADS_NAMED else []
        say("\n".join([*table(rows[:_MOST_THREADS_NAMED]), *more, describe_realtime(tuner.system)]))
    for note in error.notes:
        say(f"note: {note}")
    if has_terminal():
        click.confirm("Go on?", abort=True, err=True)
    elif not has_own_timer:
        raise click.UsageError("there is no terminal to ask, so nothing was changed; give --yes or --confirm-within.")


def is_waiting(tuner: Tuner, report: Report) -> bool:
    entry = tuner.open_entry(report.entry_id)
    return entry is not None and entry.state == "unconfirmed"


def ask_to_keep(tuner: Tuner, report: Report) -> None:

    assert report.entry_id is not None
    # Only an answer typed after the change shows that the connection survived it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    click.echo("Keep it? [y/N]: ", nl=False, err=True)
    while is_waiting(tuner, report):
        if select.select([sys.stdin], [], [], 0.5)[0]:
            if sys.stdin.readline().strip().lower() in ("y", "yes"):
                tuner.confirm(report.entry_id)
            elif is_waiting(tuner, report):
                only_this = Consent(any_port=True, applies=frozenset({report.entry_id}))
                print_report(tuner.revert(only_this, back_to=report.entry_id))
    entry = tuner.open_entry(report.entry_id)
    if entry is None or entry.state != "applied":
        raise TuituneError("it was not confirmed, and is rolled back")
    say("Kept. `tuitune revert` undoes it.")
