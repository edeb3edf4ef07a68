import signal
from typing import Any

import click

from tuitune.cli.changing import apply_and_tell, change_options, preview
from tuitune.cli.options import LAYOUT_FILE, from_option
from tuitune.cli.output import say
from tuitune.cli.reporting import print_report
from tuitune.cli.sources import open_system
from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.engine.consent import Consent
from tuitune.engine.resolve import scope_for
from tuitune.engine.self_affinity import SelfAffinity
from tuitune.engine.watch import watch
from tuitune.layouts.layout_file import load_layout
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout
from tuitune.session.tuner import Tuner
from tuitune.settings.knobs.irqbalance import with_irqbalance_stopped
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
        report, consent = apply_and_tell(Tuner(system), layout, yes=yes, always_record=watch, **options)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if watch and report.entry_id is not None:
        if not is_under_nohup:
            signal.signal(signal.SIGHUP, signal.default_int_handler)
        _watch(system, layout, report.entry_id, consent)


def _watch(system: System, layout: Layout, entry_id: int, consent: Consent) -> None:

    SelfAffinity().follow(layout, discover(system, scope_for(layout).union(Scope(Part.TOPOLOGY))))
    say("Watching. `tuitune revert` ends this and undoes it; Ctrl+C ends it and leaves the layout applied.")
    try:
        watch(system, layout, entry_id, print_report, consent)
    except KeyboardInterrupt:
        say("Stopped watching. The layout stays applied.")
    else:
        say("The layout was reverted, so the watch has ended.")
