"""The latency probe beside `core-to-core-latency` at its defaults. Run it on an idle machine.

It builds the reference with cargo, once, into ~/.cache/tuitune-benchmarks.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from figure import Figure
from platformdirs import user_cache_path

from tuitune.latency.matrix import METHODS, Method, matrix_for
from tuitune.latency.pair_sampler import PairSampler
from tuitune.latency.probe import Probe
from tuitune.model.topology import Cpu, Topology

REFERENCE, VERSION = "core-to-core-latency", "1.2.0"
BENCHES = {"cas": "1", "load-store": "2"}
MOST_SECONDS = 45


class Reading(NamedTuple):
    ns: float
    seconds: float


def reference_program() -> Path:
    root = user_cache_path("tuitune-benchmarks")
    program = root / "bin" / REFERENCE
    if not program.exists():
        subprocess.run(["cargo", "install", REFERENCE, "--version", VERSION, "--root", str(root)], check=True)
    return program


def run_reference(program: Path, method: Method, cpus: list[int], *sizes: str) -> Reading:
    argv = [str(program), *sizes, "--csv", "--bench", BENCHES[method], "--cores", ",".join(map(str, cpus))]
    started = time.perf_counter()
    output = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    return Reading(float(output.splitlines()[1].rstrip(",")), time.perf_counter() - started)


def run_probe(method: Method, cpus: list[int]) -> Reading:
    """What `tuitune latency` does for a pair, from a cold probe."""
    with closing(Probe(method)) as probe:
        survey = PairSampler(matrix_for(Topology(tuple(map(Cpu, cpus))), method, "measured"), probe)
        while survey.step():
            pass
    matrix = survey.matrix()
    return Reading(matrix.between(*cpus) or float("nan"), matrix.seconds or 0)


def compare(method: Method, runs: int = 201) -> Iterator[Figure]:
    """The two take turns, and each turn gives a ratio: a VM's CPUs can move between runs.

    The reference uses one cache line a run, and lines differ by a third, so it takes many runs to find its median.
    """
    program, cpus = reference_program(), sorted(os.sched_getaffinity(0))[:2]
    start_up = median(run_reference(program, method, cpus, "1", "2").seconds for _ in range(11))
    ours, theirs = [], []
    # On a busy machine the reference takes a hundred times as long.
    deadline = time.monotonic() + MOST_SECONDS
    while len(ours) < runs and time.monotonic() < deadline:
        ours.append(run_probe(method, cpus))
        reading = run_reference(program, method, cpus)
        theirs.append(reading._replace(seconds=reading.seconds - start_up))
    turns = list(zip(ours, theirs, strict=True))
    our, their = (Reading(*map(median, zip(*readings, strict=True))) for readings in (ours, theirs))
    cost = median(one.seconds / other.seconds for one, other in turns)
    yield Figure(f"{method}: time a pair", 1000 * our.seconds, "ms", REFERENCE, 1000 * their.seconds, 1 / 30, 0, cost)
    agreement = median(one.ns / other.ns for one, other in turns)
    yield Figure(f"{method}: median latency", our.ns, "ns", REFERENCE, their.ns, 1.05, 0.95, agreement)


def figures() -> Iterator[Figure]:
    for method in METHODS:
        yield from compare(method)
