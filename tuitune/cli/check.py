"""tuitune check"""

from shutil import get_terminal_size
from textwrap import wrap

import click

from tuitune.advice.finding import Finding, ShellLine, at_most, describe_fix
from tuitune.advice.request import GOALS, Goal
from tuitune.advice.rules.table import find
from tuitune.cli.options import LAYOUT_FILE, from_option, json_option
from tuitune.cli.output import say, show, show_json
from tuitune.cli.sources import open_system
from tuitune.discover.scope import OVERVIEW, Scope
from tuitune.engine.applied import applied_layout
from tuitune.engine.resolve import make_plan, scope_for
from tuitune.layouts.layout_file import load_layout
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.sampling.monitor import observe
from tuitune.settings.knobs.irqbalance import with_irqbalance_stopped
from tuitune.system.base import System

_EXAMPLES = """\b
Examples:
  tuitune check                               while the machine is under its usual load
  tuitune check --goal latency --json
  tuitune check --layout pg.toml              as that layout would leave it
  tuitune check --from demo:lab100g

The exit status is 1 when a finding is above info.
"""
_INDENT = 10
_EVIDENCE_LINES = 4
_FIX_LINES = 20


@click.command("check", epilog=_EXAMPLES)
@click.option(
    "--goal",
    type=click.Choice(list(GOALS), case_sensitive=False),
    help="Also apply this goal's rules. By default the layout's own goal, or that of what is applied.",
)
@click.option("--layout", "layout_file", type=LAYOUT_FILE, help="Judge the machine as this layout would leave it.")
@json_option
@from_option
def command(goal: Goal | None, layout_file: str | None, as_json: bool, source: str | None) -> None:
    """List what is wrong with the placement, worst first. Needs no root and changes nothing."""

    layout = load_layout(layout_file) if layout_file else Layout()
    system = open_system(source, read_only=True)
    scope = OVERVIEW.union(scope_for(layout)).union(Scope(links=frozenset(layout.links)))
    inventory, rates = observe(system, scope)
    _require_applicable(layout, inventory)
    applied = _applied(system, inventory)
    findings = find(inventory, rates, goal, layout, applied, uid=system.uid)
    if as_json:
        show_json({"findings": [_as_data(finding) for finding in findings]})
    else:
        show("\n\n".join(map(_as_text, findings)) or "No findings.")
    if goal is None and (layout.goal or applied.goal):
        say(f"Judged for {layout.goal or applied.goal}, the goal of the {'' if layout.goal else 'applied '}layout.")
    if not rates.seconds:
        say("This source has no rates, so nothing counts as busy.")
    if system.provenance == "simulated":
        say("This machine is simulated.")
    if any(finding.is_fault for finding in findings):
        raise SystemExit(1)


def _require_applicable(layout: Layout, inventory: Inventory) -> None:
    """A verdict on a layout that cannot be applied would mislead."""

    if layout or layout.links:
        plan = make_plan(with_irqbalance_stopped(layout), inventory)
        if faults := plan.problems + plan.absent:
            raise (InputError if plan.is_misspelt or plan.absent else TuituneError)("\n".join(faults))
        for note in plan.unmatched_links:
            say(f"note: {note}")


def _applied(system: System, inventory: Inventory) -> Layout:
    """For its goal, and for the pins that irqbalance may undo."""

    try:
        return applied_layout(system, inventory)
    except TuituneError as error:
        if inventory.host.irqbalance:
            say(f"What tuitune has pinned is left out: {error}")
        return Layout()


def _as_data(finding: Finding) -> dict[str, object]:

    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "subject": finding.subject,
        "evidence": finding.evidence,
        "fix": "\n".join(line for fix in finding.fixes for line in describe_fix(fix)),
        "why": finding.why,
        "instances": [
            {"severity": part.severity, "subject": part.subject, "evidence": part.evidence} for part in finding.parts
        ],
    }


def _as_text(finding: Finding) -> str:

    def wrapped(text: str) -> list[str]:
        return wrap(text, max(min(get_terminal_size().columns, 120) - _INDENT, 20), break_on_hyphens=False)

    def labelled(label: str, lines: list[str]) -> list[str]:
        return [f"{'' if index else label:<{_INDENT}}{line}" for index, line in enumerate(lines)]

    fixes = []
    for fix in finding.fixes:
        is_prose = isinstance(fix, str) and not isinstance(fix, ShellLine)
        fixes += [row for line in describe_fix(fix) for row in (wrapped(line) if is_prose else [line])]
    evidence = at_most([part.evidence for part in finding.parts], _EVIDENCE_LINES)
    return "\n".join(
        [
            *labelled(finding.severity, wrapped(f"{finding.title}: {finding.subject} [{finding.rule}]")),
            *labelled("  seen", [row for line in evidence for row in wrapped(line)]),
            *labelled("  why", wrapped(finding.why)),
            *labelled("  fix", at_most(fixes, _FIX_LINES)),
        ]
    )
