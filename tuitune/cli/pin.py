from dataclasses import replace
from typing import Any

import click

from tuitune.cli.changing import apply_and_tell, change_options, preview
from tuitune.cli.options import complete
from tuitune.cli.sources import open_system
from tuitune.discover.inventory import discover
from tuitune.engine.resolve import scope_with_memory
from tuitune.model.assignment import assign
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout, parse_placement
from tuitune.model.memory_moves import nodes_of
from tuitune.model.selector_kinds import KINDS
from tuitune.model.selectors import parse_selector, usage
from tuitune.model.subjects import selector_key
from tuitune.session.tuner import Tuner
from tuitune.settings.knobs.irqbalance import with_irqbalance_stopped
from tuitune.system.base import System

_SELECTORS = "\n  ".join(map(usage, KINDS.values()))
_EXAMPLES = f"""\b
Examples:
  tuitune pin nic:eth0/queue:3 5
  tuitune pin nic:bond0 1-3 --spread
  tuitune pin vm:pg/vcpu 4-7 --spread
  tuitune pin unit:postgresql.service l3:1
  tuitune pin 'vm:build*' node:1
  tuitune pin vm:pg node:1 --memory
  tuitune pin process:iperf3 any

\b
Selectors:
  {_SELECTORS}
"""


@click.command("pin", epilog=_EXAMPLES)
@click.argument("selector", shell_complete=complete)
@click.argument("cpus")
@click.option("--spread", is_flag=True, help="Give each thing one of the CPUs, round robin.")
@click.option("--memory", is_flag=True, help="Also move the memory of their VM or process to the CPUs' NUMA nodes.")
@change_options
def command(
    selector: str, cpus: str, spread: bool, memory: bool, dry_run: bool, stop_irqbalance: bool, **options: Any
) -> None:
    """Move what SELECTOR matches to CPUS: a list such as 0-3,8 or l3:1 or node:0, or "any" to unpin."""

    layout = Layout({parse_selector(selector): parse_placement(cpus, spread=spread)})
    system = open_system()
    if memory:
        layout = _with_memory(layout, system)
    if stop_irqbalance:
        layout = with_irqbalance_stopped(layout)
    if dry_run:
        preview(system, layout, skip_absent=options["skip_absent"])
    else:
        apply_and_tell(Tuner(system), layout, **options)


def _with_memory(layout: Layout, system: System) -> Layout:
    [selector] = layout.pins
    if selector.moves_irqs:
        raise InputError("--memory is for threads: an IRQ has no memory to move")
    inventory = discover(system, scope_with_memory(layout, system.files))
    cpus = frozenset[int]().union(*(each.cpus for each in assign(layout.pins, inventory).values()))
    nodes = nodes_of(cpus, inventory)
    if not 0 < len(nodes) < len([node for node in inventory.nodes if node.cpus]):
        return layout
    return replace(layout, settings={selector_key("memory", selector.whole): format_cpus(nodes)})
