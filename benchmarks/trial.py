"""A real trial, which pins only its own process, and how often simulated ones reach the right verdict."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from figure import Figure

from tests.trial.simulation import NOISES, simulate, verdicts

TRIALS = 500
COUNTING = ("sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done")


def move_a_busy_process_away() -> dict[str, Any]:
    """The trial's JSON. Its first layout moves the process, and its second leaves it where it is."""
    shared, other = map(str, sorted(os.sched_getaffinity(0))[:2])
    with TemporaryDirectory() as name:
        folder = Path(name)
        busy = Path(shutil.copy("/bin/sh", folder / f"busy{os.getpid()}"))
        for layout, cpu in (("away", other), ("stay", shared)):
            (folder / layout).write_text(f'version = 1\n[pin]\n"process:{busy.name}" = "{cpu}"\n')
        on_shared = ["taskset", "-c", shared]
        trial = [*on_shared, sys.executable, "-m", "tuitune", "trial", "away", "stay", "--json", "--", *COUNTING]
        with subprocess.Popen([*on_shared, busy, "-c", "while :; do :; done"]) as process:
            try:
                output = subprocess.check_output(trial, cwd=folder, env=os.environ | {"TUITUNE_STATE_DIR": name})
            finally:
                process.kill()
    return json.loads(output)


def simulated() -> Iterator[Figure]:
    for noise in NOISES:
        for layouts in (1, 4):
            what = f"simulated {noise} ×{layouts}"
            same = [simulate(noise, [1] * layouts, seed) for seed in range(TRIALS)]
            false = sum(set(verdicts(each)) != {"unclear"} for each in same)
            rounds = median(len(each.rounds) for each in same)
            yield Figure(f"{what}: false verdicts, {rounds:g} rounds", 100 * false / TRIALS, "%", at_most=5)
            better = [simulate(noise, [1.1] * layouts, seed) for seed in range(TRIALS)]
            found = sum(verdicts(each).count("better") for each in better) / layouts
            rounds = median(len(each.rounds) for each in better)
            yield Figure(f"{what}: 10% found, {rounds:g} rounds", 100 * found / TRIALS, "%", at_most=100, at_least=80)


def figures() -> Iterator[Figure]:
    yield from simulated()
    away, stay = move_a_busy_process_away()["results"]
    assert away["verdict"] == "better", away
    for what, result in (("a busy process moved away", away), ("the same process left in place", stay)):
        yield Figure(f"trial of {what}: {result['verdict']}", 100 * result["change"], "% time")
