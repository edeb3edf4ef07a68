"""tuitune show"""

import click

from tuitune.cli.options import from_option, json_option
from tuitune.cli.output import show, show_json
from tuitune.cli.show.data import as_data
from tuitune.cli.show.text import Overview
from tuitune.cli.sources import open_system
from tuitune.sampling.monitor import observe

_EXAMPLES = """\b
Examples:
  tuitune show                            this machine, with half a second of rates
  tuitune show --all                      every CPU, IRQ and VM thread
  tuitune show --from sosreport.tar.xz    a machine that someone recorded
  tuitune show --json | jq '.irqs[] | select(.nic == "eth0")'
"""


@click.command("show", epilog=_EXAMPLES)
@from_option
@json_option
@click.option("--all", "everything", is_flag=True, help="List every CPU, interface, IRQ and VM thread.")
def command(source: str | None, as_json: bool, everything: bool) -> None:
    """Print the CPUs, NICs, IRQs and VMs once, as text or JSON."""

    system = open_system(source)
    inventory, rates = observe(system)
    if as_json:
        show_json(as_data(system.provenance, inventory, rates))
    else:
        show(Overview(system.provenance, inventory, rates, everything).text())
