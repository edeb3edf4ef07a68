"""`tuitune noise`: what disturbs some CPUs."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import click

from tuitune.cli.options import FiniteRange, from_option, json_option
from tuitune.cli.output import say, show, show_json
from tuitune.cli.show.table import table
from tuitune.cli.sources import open_system
from tuitune.cli.terminal import ProgressBar, stop_requests
from tuitune.discover.inventory import discover
from tuitune.engine.journal.store import Journal
from tuitune.model.cpu_domains import cpus_named
from tuitune.model.text import counted
from tuitune.noise.earlier import Earlier, swap_for_earlier
from tuitune.noise.measurement import MOST_SECONDS, SCOPE, SECONDS, measure_noise
from tuitune.noise.report import as_data, described, gap_lines, headline, source_rows, summary
from tuitune.noise.result import Noise

_SOURCES_SHOWN = 12
_EXAMPLES = """\b
Examples:
  sudo tuitune noise --cpus 4-7             while their real workload runs
  sudo tuitune noise --cpus 5 --probe       an idle CPU, with its gaps
  sudo tuitune trial quiet.toml -- tuitune noise --cpus 4-7 --seconds 2 --json
"""


@click.command("noise", epilog=_EXAMPLES)
@click.option("--cpus", required=True, metavar="LIST", help="The CPUs to watch.")
@click.option("--seconds", type=FiniteRange(0.1, MOST_SECONDS), default=SECONDS, metavar="S", help="5 by default.")
@click.option("--probe", is_flag=True, help="Spin on these CPUs, which must be idle, and report the gaps.")
@click.option("--read-only", is_flag=True, help="Do not trace. Counters tell less.")
@json_option
@from_option
def command(cpus: str, seconds: float, probe: bool, read_only: bool, as_json: bool, source: str | None) -> None:
    """Watch some CPUs, and rank the threads, IRQs, softirqs, timers and IPIs that took them.

    The last result from before an apply or a revert stands beside it. Ctrl+C stops early.
    """
    system = open_system(source, read_only=read_only)
    inventory = discover(system, SCOPE)
    watched = cpus_named(cpus, inventory.topology)
    applies = [entry.id for entry in Journal(system).open_entries() if entry.is_in_force]
    with stop_requests() as signals, closing(ProgressBar()) as bar:
        noise = measure_noise(
            system, inventory, watched, seconds, probe=probe, report=bar.update, should_stop=lambda: bool(signals)
        )
    earlier = swap_for_earlier(system, noise, applies)
    if as_json:
        show_json(as_data(noise, earlier))
    else:
        show("\n".join(_lines(noise, earlier, applies)))
    for note in noise.notes:
        say(f"note: {note}")


def _lines(noise: Noise, earlier: Earlier | None, applies: Sequence[int]) -> Iterator[str]:
    yield headline(noise, earlier, applies)
    for cpu in noise.cpus:
        rows = [
            (described(source), source.kind, rate, time, longest, before, source.remedy.text if source.remedy else "")
            for _, source, rate, time, longest, before in source_rows(cpu, noise, earlier)
        ]
        yield from ("", summary(cpu, noise, earlier))
        yield from table("SOURCE|KIND|>COUNT/S|>TIME/S|>LONGEST|>BEFORE|REMEDY", rows[:_SOURCES_SHOWN])
        if len(rows) > _SOURCES_SHOWN:
            yield f"and {counted(len(rows) - _SOURCES_SHOWN, 'lesser source')}"
        yield from gap_lines(cpu, noise, earlier)
