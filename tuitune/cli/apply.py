import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from tuitune.cli.changing import apply_and_tell, change_options, has_terminal, preview, print_report
from tuitune.cli.options import LAYOUT_FILE, from_option, open_system
from tuitune.cli.output import say
from tuitune.model.errors import InputError

if TYPE_CHECKING:
    from tuitune.model.layout import Layout
    from tuitune.system.base import System

_EXAMPLES = """\b
Examples:
  tuitune apply pg.toml --dry-run
  tuitune apply examples/proxmox.toml --dry-run --from demo:proxmox
  tuitune apply pg.toml --confirm-within 60
  tuitune apply pg.toml --watch --yes
"""


@click.command("apply", epilog=_EXAMPLES)
@click.argument("file", type=LAYOUT_FILE)
@change_options
@click.option("--yes", "-y", is_flag=True, help="Neither ask before interrupting traffic nor roll that back.")
@click.option("--watch", is_flag=True, help="Keep the layout in force until it is reverted.")
@from_option
def command(
    file: str, dry_run: bool, stop_irqbalance: bool, yes: bool, watch: bool, source: str | None, **options: Any
) -> None:
    """Apply the layout in FILE, all or nothing. With -, read it from standard input."""
    from tuitune.tuning.executor import ROLLBACK_SECONDS
    from tuitune.tuning.irqbalance import with_irqbalance_stopped
    from tuitune.tuning.layout_file import load_layout

    if source and not dry_run:
        raise click.UsageError("--from needs --dry-run: only this machine can be changed.")
    layout, system = load_layout(file), open_system(source)
    if stop_irqbalance:
        layout = with_irqbalance_stopped(layout)
    options["skip_absent"] |= watch
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    try:
        if dry_run:
            preview(system, layout, skip_absent=options["skip_absent"])
            return
        was_asked = not yes and _ask_about_traffic(system, layout, options)
        if was_asked:
            options["confirm_within"] = options["confirm_within"] or ROLLBACK_SECONDS
        report = apply_and_tell(system, layout, may_ask=not yes, always_record=watch, **options)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if was_asked and report.entry_id is not None and has_terminal():
        _ask_to_keep(system, report.entry_id)
    if watch and report.entry_id is not None:
        if not is_under_nohup:
            signal.signal(signal.SIGHUP, signal.default_int_handler)
        _watch(system, layout, report.entry_id)


def _ask_about_traffic(system: "System", layout: "Layout", options: dict[str, Any]) -> bool:
    """Returns whether traffic will be interrupted."""
    from tuitune.discover.inventory import discover
    from tuitune.tuning.executor import Survey, check
    from tuitune.tuning.settings.traffic import describe_interruption

    if not layout.settings:
        return False
    plan = Survey(system, layout).look()
    check(plan, skip_absent=options["skip_absent"])
    if not plan.interrupted_ports:
        return False
    inventory = discover(system)
    for port in plan.interrupted_ports:
        labels = ", ".join(change.label for change in plan.changes if change.interrupts == port)
        say(f"Changing {labels} {describe_interruption(system, inventory, port)}")
    for note in plan.notes:
        say(f"note: {note}")
    if has_terminal():
        click.confirm("Go on?", abort=True, err=True)
    elif not options["confirm_within"]:
        raise click.UsageError("there is no terminal to ask, so nothing was changed; give --yes or --confirm-within.")
    return True


def _ask_to_keep(system: "System", entry_id: int) -> None:
    import select
    import termios

    from tuitune.model.errors import TuituneError
    from tuitune.tuning.journal import Journal
    from tuitune.tuning.revert import confirm, revert

    def state() -> str:
        return next((entry.state for entry in Journal(system).open_entries() if entry.id == entry_id), "closed")

    # Only an answer typed after the change shows that the connection survived it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    click.echo("Keep it? [y/N]: ", nl=False, err=True)
    while state() == "unconfirmed":
        if select.select([sys.stdin], [], [], 0.5)[0]:
            if sys.stdin.readline().strip().lower() in ("y", "yes"):
                confirm(system)
            elif state() == "unconfirmed":
                print_report(revert(system, back_to=entry_id))
    if state() != "applied":
        raise TuituneError("it was not confirmed, and is rolled back")
    say("Kept. `tuitune revert` undoes it.")


def _watch(system: "System", layout: "Layout", entry_id: int) -> None:
    from tuitune.discover.inventory import discover
    from tuitune.discover.scope import Part, Scope
    from tuitune.tuning.aside import Aside
    from tuitune.tuning.planner import scope_for
    from tuitune.tuning.watch import watch

    Aside().follow(layout, discover(system, scope_for(layout).union(Scope(Part.TOPOLOGY))))
    say("Watching. `tuitune revert` ends this and undoes it; Ctrl+C ends it and leaves the layout applied.")
    try:
        watch(system, layout, entry_id, print_report)
    except KeyboardInterrupt:
        say("Stopped watching. The layout stays applied.")
    else:
        say("The layout was reverted, so the watch has ended.")
