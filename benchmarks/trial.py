"""A real trial by wall time: is it better to move a busy process off the workload's CPU? It pins only its own.

python benchmarks/trial.py
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

COUNTING = "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"


def move_a_busy_process_away() -> dict[str, Any]:
    """The trial's JSON. Its first layout moves the process, and its second leaves it where it is."""
    shared, other = map(str, sorted(os.sched_getaffinity(0))[:2])
    with TemporaryDirectory() as name:
        folder = Path(name)
        busy = Path(shutil.copy("/bin/sh", folder / f"busy{os.getpid()}"))
        for layout, cpu in (("away", other), ("stay", shared)):
            (folder / layout).write_text(f'version = 1\n[pin]\n"process:{busy.name}" = "{cpu}"\n')
        on_shared = ["taskset", "-c", shared]
        trial = [
            *on_shared,
            sys.executable,
            "-m",
            "tuitune",
            "trial",
            "away",
            "stay",
            "--json",
            "--",
            "sh",
            "-c",
            COUNTING,
        ]
        with subprocess.Popen([*on_shared, busy, "-c", "while :; do :; done"]) as process:
            try:
                output = subprocess.check_output(trial, cwd=folder, env=os.environ | {"TUITUNE_STATE_DIR": name})
            finally:
                process.kill()
    return json.loads(output)


def main() -> int:
    results = move_a_busy_process_away()["results"]
    for result in results:
        low, high = result["interval"]
        print(f"{result['layout']}: {result['verdict']}, {result['change']:+.1%} ({low:+.1%} to {high:+.1%})")
    return results[0]["verdict"] != "better"


if __name__ == "__main__":
    sys.exit(main())
