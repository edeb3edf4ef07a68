from typing import Any

import click

from tuitune.cli.changing import apply_and_tell, change_options, preview
from tuitune.cli.options import complete
from tuitune.cli.sources import open_system
from tuitune.model.layout import Layout, parse_placement
from tuitune.model.selector_kinds import KINDS
from tuitune.model.selectors import parse_selector, usage
from tuitune.session.tuner import Tuner
from tuitune.settings.knobs.irqbalance import with_irqbalance_stopped

_SELECTORS = "\n  ".join(map(usage, KINDS.values()))
_EXAMPLES = f"""\b
Examples:
  tuitune pin nic:eth0/queue:3 5
  tuitune pin nic:bond0 1-3 --spread
  tuitune pin vm:pg/vcpu 4-7 --spread
  tuitune pin unit:postgresql.service l3:1
  tuitune pin 'vm:build*' node:1
  tuitune pin process:iperf3 any

\b
Selectors:
  {_SELECTORS}
"""


@click.command("pin", epilog=_EXAMPLES)
@click.argument("selector", shell_complete=complete)
@click.argument("cpus")
@click.option("--spread", is_flag=True, help="Give each thing one of the CPUs, round robin.")
@change_options
def command(selector: str, cpus: str, spread: bool, dry_run: bool, stop_irqbalance: bool, **options: Any) -> None:
    """Move what SELECTOR matches to CPUS: a list such as 0-3,8 or l3:1 or node:0, or "any" to unpin."""

    layout = Layout({parse_selector(selector): parse_placement(cpus, spread=spread)})
    if stop_irqbalance:
        layout = with_irqbalance_stopped(layout)
    if dry_run:
        preview(open_system(), layout, skip_absent=options["skip_absent"])
    else:
        apply_and_tell(Tuner(open_system()), layout, **options)
