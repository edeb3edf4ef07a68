"""`tuitune latency`: the latency between every pair of CPUs."""

import os
import time
from contextlib import closing
from pathlib import Path

import click

from tuitune.cli.options import from_option, json_option
from tuitune.cli.output import say, show, show_json
from tuitune.cli.sources import open_system
from tuitune.cli.terminal import ProgressBar, has_unicode, output_console, show_lines, stop_requests, usable_width
from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.latency.cache import load_cached
from tuitune.latency.csv_file import dump_csv, load_csv
from tuitune.latency.heatmap.report import report
from tuitune.latency.heatmap.styles import HeatStyles
from tuitune.latency.heatmap.svg import render_svg
from tuitune.latency.matrix import LatencyMatrix, Method
from tuitune.latency.measurement import measure_latency
from tuitune.latency.summary import as_data, caveats, headline
from tuitune.model.cpu_domains import cpus_named, has_domains
from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.errors import InputError, TuituneError

_EXAMPLES = """\b
Examples:
  tuitune latency                           measure, and draw the heatmap
  tuitune latency --cpus 0-3,8 --json       a few CPUs, even isolated ones
  tuitune latency --method load-store --svg host.svg
  tuitune latency --load results.csv        draw core-to-core-latency's CSV
  tuitune latency --from demo:epyc          a simulated machine's matrix
"""


@click.command("latency", epilog=_EXAMPLES)
@click.option(
    "--method",
    type=click.Choice(["cas", "load-store"], case_sensitive=False),
    help="cas (the default): one shared cache line. load-store: one writer and one reader on two lines. "
    "With --load, says how the file was measured.",
)
@click.option("--cpus", metavar="LIST", help="Only these CPUs. Isolated and polling CPUs are probed only when named.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the CSV of core-to-core-latency.")
@json_option
@click.option("--svg", type=click.Path(dir_okay=False, allow_dash=True, readable=False), help="Also write a picture.")
@click.option(
    "--load", type=click.Path(dir_okay=False, allow_dash=True, readable=False), help="Read a CSV instead of measuring."
)
@from_option
def command(
    method: Method | None,
    cpus: str | None,
    as_csv: bool,
    as_json: bool,
    svg: str | None,
    load: str | None,
    source: str | None,
) -> None:
    """Measure the latency between every pair of CPUs, and cache it for the map.

    Ctrl+C stops early and keeps what was measured.
    """
    if as_csv + as_json + (svg == "-") > 1:
        raise click.UsageError("Only one of --csv, --json and --svg - can go to standard output.")
    if load and source:
        raise click.UsageError("Give --load or --from, not both.")
    if svg is not None and svg != "-":
        _check_svg_path(Path(svg))
    named = None if cpus is None else _named(cpus, source, load)
    stopped = False
    if load is not None:
        matrix = _only(_imported(load, method), named)
    elif source is not None:
        matrix = _only(_carried(source, method), named)
    else:
        matrix, stopped = _measured(method or "cas", named)
    _write(matrix, as_csv, as_json, svg)
    if not matrix.pairs_known:
        hint = "" if named or load or source else "; --cpus probes isolated and polling CPUs too"
        raise TuituneError(f"no pair of CPUs could be measured{hint}")
    if stopped:
        raise TuituneError(f"stopped after {matrix.pairs_known:,} pairs")


def _named(cpus: str, source: str | None, load: str | None) -> CpuSet:
    if not has_domains(cpus):
        return parse_cpus(cpus)
    if load is not None:
        raise InputError("a CSV does not say which CPUs share an L3 cache or a node; give --cpus by number")
    return cpus_named(cpus, discover(open_system(source), Scope(Part.TOPOLOGY)).topology)


def _check_svg_path(path: Path) -> None:
    """Before measuring, so that a mistake costs no time."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: it is a folder, its folder is missing, or permission is denied")
    if path.is_file() and path.stat().st_size and path.suffix.lower() != ".svg":
        raise InputError(f"{path} exists and is not an .svg file, so --svg will not replace it")


def _imported(path: str, method: Method | None) -> LatencyMatrix:

    try:
        with click.open_file(path, "rb") as file:
            return load_csv(file, "standard input" if path == "-" else path, method)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def _carried(source: str, method: Method | None) -> LatencyMatrix:

    system = open_system(source)
    matrix = load_cached(system, discover(system, Scope()).topology)
    if matrix is None:
        raise TuituneError(f"{source} holds no latency matrix, and a {system.provenance} machine cannot be measured")
    if method not in (None, matrix.method):
        raise TuituneError(f"{source} holds only a {matrix.method} matrix")
    return matrix


def _only(matrix: LatencyMatrix, named: CpuSet | None) -> LatencyMatrix:
    if named is None:
        return matrix
    if len(named) < 2 or not named.issubset(matrix.cpus):
        raise InputError(f"name at least two of the matrix's CPUs, which are {format_cpus(matrix.cpus)}")
    return matrix.only(named)


def _measured(method: Method, named: CpuSet | None) -> tuple[LatencyMatrix, bool]:

    system = open_system()
    inventory = discover(system, Scope(Part.TOPOLOGY | Part.HOST))
    with stop_requests() as signals, closing(ProgressBar()) as bar:
        result = measure_latency(
            system,
            inventory,
            method,
            named=named,
            report=lambda sampler: bar.update(sampler.progress()),
            should_stop=lambda: bool(signals),
        )
    if result.cache_problem:
        say(f"tuitune: {result.cache_problem}")
    return result.matrix, result.stopped


def _write(matrix: LatencyMatrix, as_csv: bool, as_json: bool, svg: str | None) -> None:

    if as_json:
        show_json(as_data(matrix))
    elif as_csv:
        # The format has no place for any of this.
        say("\n".join([f"CPU {format_cpus(matrix.cpus)} · {headline(matrix, time.time())}", *caveats(matrix)]))
        show(dump_csv(matrix))
    elif svg != "-":
        _draw(matrix)
    if svg:
        _write_svg(matrix, svg)


def _draw(matrix: LatencyMatrix) -> None:

    console = output_console()
    styles = HeatStyles(half_blocks=has_unicode(console) and console.color_system is not None and not console.no_color)
    show_lines(console, report(matrix, styles, usable_width(console), time.time()))


def _write_svg(matrix: LatencyMatrix, path: str) -> None:

    picture = render_svg(matrix)
    try:
        with click.open_file(path, "w", encoding="utf-8") as file:
            file.write(picture)
    except OSError as error:
        raise TuituneError(f"{path} cannot be written: {error.strerror}") from None
    if path != "-":
        say(f"Wrote {path}")
