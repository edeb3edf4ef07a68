"""tuitune suggest"""

import click

from tuitune.advice.request import GOALS, Goal, Request
from tuitune.advice.suggest.planner import suggest
from tuitune.cli.options import from_option, option_group
from tuitune.cli.output import say, show_file
from tuitune.cli.sources import open_system
from tuitune.latency.cache import load_cached
from tuitune.layouts.layout_file import dump_layout
from tuitune.model.text import printable
from tuitune.sampling.monitor import observe

_EXAMPLES = """\b
Goals:
{goals}

\b
Examples:
  tuitune suggest --goal latency --vm pg > pg.toml
  tuitune suggest --goal throughput --process iperf3 | sudo tuitune apply -
  tuitune suggest --goal spread --nic eth0
  tuitune suggest --goal latency --from demo:epyc      the whole host
""".format(goals="\n".join(f"  {goal:<12}{meaning}" for goal, meaning in GOALS.items()))

request_options = option_group(
    click.option("--goal", type=click.Choice(list(GOALS), case_sensitive=False), help="What to plan for."),
    click.option("--nic", metavar="NAME", help="Plan for this port, bond, bridge or VLAN."),
    click.option("--vm", metavar="NAME", help="Plan for this VM and the NICs that feed it."),
    click.option("--process", metavar="NAME", help="Plan for this process and the NICs that feed it."),
    click.option("--unit", metavar="NAME", help="The same for a systemd service or scope."),
    click.option("--container", metavar="NAME", help="The same for a container."),
)


@click.command("suggest", epilog=_EXAMPLES)
@request_options
@from_option
def command(goal: Goal | None, source: str | None, **targets: str | None) -> None:
    """Print a layout for a goal, with the reason for each choice. Needs no root and changes nothing.

    Without a target it plans for whatever is busy on the whole host.
    """
    if goal is None:
        raise click.UsageError(f"Say what to plan for: --goal {'|'.join(GOALS)}.")

    request, system = Request(goal, **targets), open_system(source, read_only=True)
    inventory, rates = observe(system, request.scope)
    matrix = load_cached(system, inventory.topology)
    suggestion = suggest(inventory, rates, request, matrix, uid=system.uid)
    header = [printable(request.command), *suggestion.notes]
    if system.provenance == "simulated":
        header.append("Planned for a simulated machine.")
    if suggestion.predictions:
        basis = f"{matrix.origin} latencies" if matrix else "the topology; tuitune latency measures them"
        header += [f"Predicted hops, from {basis}:", *(f"  {line}" for line in suggestion.predictions)]
    show_file("".join(f"# {line}\n" for line in header) + dump_layout(suggestion.layout))
    if not suggestion.layout:
        say(suggestion.notes[0])
