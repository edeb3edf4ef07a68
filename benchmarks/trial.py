"""A real trial by wall time: is it better to move a busy process off the workload's CPU? It pins only its own."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from figure import Figure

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


def figures() -> Iterator[Figure]:
    away, stay = move_a_busy_process_away()["results"]
    assert away["verdict"] == "better", away
    for what, result in (("a busy process moved away", away), ("the same process left in place", stay)):
        yield Figure(f"trial of {what}: {result['verdict']}", 100 * result["change"], "% time")
