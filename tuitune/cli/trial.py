"""`tuitune trial`: compares layouts with the present state under a real workload."""

import sys
from contextlib import closing
from typing import Any

import click

from tuitune.advice.request import Goal, Request
from tuitune.cli.changing import ask_to_keep, is_waiting
from tuitune.cli.options import LAYOUT_FILE, FiniteRange, json_option, skip_absent_option
from tuitune.cli.output import say, show_json
from tuitune.cli.reporting import mention_interrupted
from tuitune.cli.sources import open_system
from tuitune.cli.suggest import request_options
from tuitune.cli.terminal import ProgressBar, output_console, show_lines, stop_requests, usable_width
from tuitune.cli.trial_suggestions import suggested
from tuitune.engine.consent import FULL_CONSENT, Consent
from tuitune.engine.report import Report
from tuitune.layouts.layout_file import load_layout
from tuitune.model.errors import TuituneError
from tuitune.model.text import counted
from tuitune.session.tuner import Tuner
from tuitune.system.base import System
from tuitune.trial.budget import LOOKS, MAX_ROUNDS, MINUTES, Budget
from tuitune.trial.candidates import Candidate, in_steps, swept
from tuitune.trial.comparison import TRIVIAL
from tuitune.trial.judge import make_judge
from tuitune.trial.metrics import METRICS
from tuitune.trial.report import Tones, report
from tuitune.trial.results import Results
from tuitune.trial.runner import Procedure, Trial
from tuitune.trial.workload import WorkloadCommand

_EXAMPLES = """\b
Examples:
  tuitune trial a.toml b.toml -- iperf3 -c 10.0.0.2 -t 5
  tuitune trial pg.toml --each --keep -- ssh guest fio qd1.fio
  tuitune trial --sweep nic.eth0.rx-usecs=1,8,64 -- ping -f -c 20000 10.0.0.2
  tuitune trial --suggest --goal throughput --nic eth0 -- iperf3 -c 10.0.0.2
  tuitune trial pg.toml --regex 'tps = ([0-9.]+)' --better higher -- pgbench -T 10
"""
_WORKLOAD = "tuitune.workload"


class _TrialCommand(click.Command):
    """Click drops the `--`, which is all that tells the files from the command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_WORKLOAD] = tuple(args[split + 1 :])
        try:
            return super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            if split == len(args):
                raise click.UsageError(f"{error.format_message()} The command to run goes after --.", ctx) from None
            raise

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


@click.command("trial", cls=_TrialCommand, epilog=_EXAMPLES)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=LAYOUT_FILE)
@click.option("--each", is_flag=True, help="Add a layout's changes one kind at a time, and show what each earned.")
@click.option("--sweep", metavar="KEY=V1,V2", help="Try these values of a setting or a selector, on top of each FILE.")
@click.option("--suggest", is_flag=True, help="Try the planner's best few layouts, for --goal and a target.")
@request_options
@click.option("--keep", is_flag=True, help="Leave the winner applied, if it is better.")
@click.option("--metric", metavar="NAME", help=f"What decides: {', '.join(METRICS)}. By default the output tells.")
@click.option("--regex", metavar="PATTERN", help="Judge by the last number that this finds in the output.")
@click.option("--better", type=click.Choice(["lower", "higher"], case_sensitive=False), help="Which way, for --regex.")
@click.option(
    "--rounds",
    type=click.IntRange(1, MAX_ROUNDS),
    metavar="N",
    help="Exactly this many runs of each layout. By default it goes on until the answer is clear.",
)
@click.option(
    "--max-rounds",
    type=click.IntRange(1, MAX_ROUNDS),
    metavar="N",
    help=f"Give up after these; {MAX_ROUNDS} by default.",
)
@click.option(
    "--max-minutes",
    type=FiniteRange(0, min_open=True),
    metavar="M",
    help=f"Start no round after this long; by default {MINUTES}, once {LOOKS[0]} rounds are done.",
)
@click.option(
    "--warm-up", type=click.IntRange(0, 100), default=1, metavar="N", help="Runs that do not count; 1 by default."
)
@click.option("--timeout", type=FiniteRange(0, min_open=True), metavar="S", help="Fail when one run takes longer.")
@click.option(
    "--trivial",
    type=FiniteRange(0, 99),
    default=TRIVIAL * 100,
    metavar="PERCENT",
    help="Too small to matter; 1 by default.",
)
@skip_absent_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask before interrupting traffic.")
@json_option
@click.pass_context
def command(ctx: click.Context, /, files: tuple[str, ...], as_json: bool, keep: bool, **options: Any) -> None:
    """Run COMMAND under the present state and under each layout, in shuffled rounds, and say which is better.

    The machine ends as it began. The results of fio, iperf3 and ping are read from their output; anything else is
    judged by --regex or by its wall time.
    """

    if not ctx.meta[_WORKLOAD]:
        raise click.UsageError("Give the command to run after --, as in: tuitune trial a.toml -- fio job.fio")
    system = open_system()
    judge = make_judge(options["metric"], options["regex"], options["better"])
    procedure = Procedure(judge, _budget(options), options["warm_up"], options["trivial"] / 100, options["skip_absent"])
    workload = WorkloadCommand(ctx.meta[_WORKLOAD], options["timeout"])
    given = _given(files, options)
    if options["suggest"]:
        # The planner watches a run, and a mistake must be found before any.
        Trial(system, _candidates(given, options) if given else [], workload, procedure)
        given += _suggested(system, workload, options)
    trial = Trial(system, _candidates(given, options), workload, procedure)
    mention_interrupted(system)
    consent = _announce(trial, may_interrupt=options["yes"])
    with stop_requests() as signals:
        with closing(ProgressBar()) as bar:
            results = trial.run(bar.update, lambda: bool(signals), consent)
        _tell_notes(trial)
        if results:
            _print(results, as_json)
        if signals or not results:
            raise TuituneError("the trial was stopped, and the machine is as it was")
        kept = _keep(trial, results.winner, consent) if keep else None
    if kept and is_waiting(tuner := Tuner(system), kept):
        say("It could lock you out, so it rolls back unless you keep it.")
        ask_to_keep(tuner, kept)


def _budget(options: dict[str, Any]) -> Budget:
    if options["rounds"] is None:
        return Budget(options["max_rounds"] or MAX_ROUNDS, options["max_minutes"])
    if options["max_rounds"] or options["max_minutes"]:
        raise click.UsageError("--rounds fixes the length of the trial, so leave out --max-rounds and --max-minutes.")
    return Budget(options["rounds"], is_fixed=True)


def _given(files: tuple[str, ...], options: dict[str, Any]) -> list[Candidate]:

    if not options["suggest"]:
        if stray := [name for name in Request._fields if options[name] is not None]:
            raise click.UsageError(f"--{stray[0]} goes with --suggest.")
        if not files and options["sweep"] is None:
            raise click.UsageError("Give a layout file, --sweep or --suggest.")
    # Standard input and a pipe can be read only once.
    layouts = {file: load_layout(file) for file in dict.fromkeys(files)}
    return [Candidate(file, layouts[file]) for file in files]


def _suggested(system: System, workload: WorkloadCommand, options: dict[str, Any]) -> list[Candidate]:

    goal: Goal = options["goal"] or ("throughput" if "iperf3" in workload.names else "latency")
    return suggested(system, Request(goal, *(options[kind] for kind in Request._fields[1:])), workload)


def _candidates(given: list[Candidate], options: dict[str, Any]) -> list[Candidate]:

    candidates = [*map(in_steps, given)] if options["each"] else given
    return candidates if options["sweep"] is None else candidates + swept(given, options["sweep"])


def _tell_notes(trial: Trial) -> None:
    while trial.notes:
        say(f"note: {trial.notes.pop(0)}")


def _announce(trial: Trial, *, may_interrupt: bool) -> Consent:

    _tell_notes(trial)
    if (trial.interrupted_ports or trial.realtime_warning) and not may_interrupt:
        if trial.interrupted_ports:
            say(f"Each switch of layout interrupts traffic on {', '.join(trial.interrupted_ports)}.")
        if trial.realtime_warning:
            say(trial.realtime_warning)
        if not sys.stdin.isatty():
            raise click.UsageError("there is no terminal to ask, so nothing was changed; give --yes.")
        click.confirm("Go on?", abort=True, err=True)
    budget, rounds = trial.budget, counted(trial.budget.rounds, "round")
    if budget.is_fixed:
        length = f"{trial.runs_in(budget.rounds)} times, in {rounds}"
    else:
        floor = "" if budget.minutes or budget.rounds <= LOOKS[0] else f" ({LOOKS[0]} rounds at least)"
        length = f"until the answer is clear, for up to {rounds} or {budget.seconds / 60:g} min{floor}"
    say(f"Running the command {length}. Ctrl+C stops and reverts.")
    return FULL_CONSENT if may_interrupt else trial.consent_needed


def _print(results: Results, as_json: bool) -> None:

    if as_json:
        show_json(results.as_data())
    else:
        console = output_console()
        show_lines(console, report(results, Tones(), usable_width(console)))


def _keep(trial: Trial, winner: Candidate | None, consent: Consent) -> Report | None:
    if winner is None:
        say("Nothing was better, so nothing is kept.")
        return None
    report = trial.keep(winner, consent)
    undo = " `tuitune revert` undoes it." if report.rows else ""
    notes = (f"note: {note}" for note in report.notes)
    # All on standard error, since standard output has the results.
    say("\n".join([*report.lines, *notes, f"{winner.name} won. {report.summary}{undo}"]))
    return report
