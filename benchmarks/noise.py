"""The probe's gaps beside `oslat`'s. A gap is planted by stopping the program, so nothing else is touched."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from statistics import median
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from figure import Figure

from tuitune.noise.gaps import spinners

TURNS = 3
SECONDS = 2
# oslat first spins for a second to warm up.
SECONDS_TO_THE_GAP = 1.8


class Reading(NamedTuple):
    longest_ms: float
    loop_ns: float


def plant_a_gap(pid: int, milliseconds: int) -> None:
    time.sleep(SECONDS_TO_THE_GAP)
    os.kill(pid, signal.SIGSTOP)
    # oslat's main thread takes the signal, and needs this CPU to pass it on.
    time.sleep(milliseconds / 1000)
    os.kill(pid, signal.SIGCONT)


def run_oslat(cpu: int, other: int, milliseconds: int) -> Reading:
    with NamedTemporaryFile("r") as results:
        argv = ["oslat", "--quiet", f"-c{cpu}", f"-C{other}", f"-D{SECONDS}", f"--json={results.name}"]
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
            plant_a_gap(process.pid, milliseconds)
        thread = json.load(results)["thread"]["0"]
    return Reading(thread["max"] / 1000, thread["duration"] * 1e9 / sum(thread["histogram"].values()))


def run_probe(cpu: int, milliseconds: int) -> Reading:
    with spinners(frozenset({cpu}), 60) as probes:
        probes[cpu].start()
        plant_a_gap(probes[cpu].child.pid, milliseconds)
        time.sleep(SECONDS - SECONDS_TO_THE_GAP)
        probes[cpu].stop()
        gaps = probes[cpu].gaps()
    return Reading(gaps.longest * 1000, gaps.loop_seconds * 1e9)


def figures() -> Iterator[Figure]:
    given = os.sched_getaffinity(0)
    other, cpu = min(given), max(given)
    os.sched_setaffinity(0, {other})
    loops = []
    for milliseconds in (5, 20, 100):
        turns = [(run_probe(cpu, milliseconds), run_oslat(cpu, other, milliseconds)) for _ in range(TURNS)]
        ours, theirs = (median(each.longest_ms for each in side) for side in zip(*turns, strict=True))
        yield Figure(f"a planted gap of {milliseconds} ms", ours, "ms", "oslat", theirs, 1.1, 0.9)
        loops += turns
    ours, theirs = (median(each.loop_ns for each in side) for side in zip(*loops, strict=True))
    os.sched_setaffinity(0, given)
    yield Figure("one turn of the probe's loop", ours, "ns", "oslat", theirs, 1)
