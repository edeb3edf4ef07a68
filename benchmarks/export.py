"""An exported script beside the loop that an operator would write. Only a process of its own is pinned."""

import os
import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from figure import Figure

TUITUNE = str(Path(sys.executable).with_name("tuitune"))
TURNS = 3

_SLEEPERS = """
import sys, threading
open("/proc/self/comm", "w").write(sys.argv[1])
threading.stack_size(64 * 1024)
for _ in range(int(sys.argv[2]) - 1):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""
_LOOP = 'for task in /proc/$0/task/*; do taskset -cp "$1" "${task##*/}"; done'


def _cpu_seconds(command: Sequence[str], folder: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=os.environ | {"TUITUNE_RUN_DIR": folder}, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _turns(threads: int, turns: int, folder: str) -> list[tuple[float, float, float]]:
    """The CPU time of the script, of its revert and of the loop."""
    name, every_cpu, script = f"pinned{os.getpid()}", os.sched_getaffinity(0), f"{folder}/tune.sh"
    cpu = min(every_cpu)
    layout = f'version = 1\n[pin]\n"process:{name}" = "{cpu}"\n'
    program = [sys.executable, "-c", _SLEEPERS, name, str(threads)]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        subprocess.run([TUITUNE, "export", "-", "-o", script, "--force"], input=layout.encode(), capture_output=True)
        tids = [int(tid) for tid in os.listdir(f"/proc/{process.pid}/task")]

        def timed(command: Sequence[str], expected: set[int]) -> float:
            seconds = _cpu_seconds(command, folder)
            assert all(os.sched_getaffinity(tid) == expected for tid in tids)
            return seconds

        results = []
        for _ in range(turns):
            ours, undo = timed(["sh", script], {cpu}), timed(["sh", script, "revert"], every_cpu)
            results.append((ours, undo, timed(["sh", "-c", _LOOP, str(process.pid), str(cpu)], {cpu})))
            for tid in tids:
                os.sched_setaffinity(tid, every_cpu)
        return results


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        for threads, turns in ((2000, TURNS), (5000, 1), (10_000, 1)):
            results = _turns(threads, turns, folder)
            ours, undo, loop = map(median, zip(*results, strict=True))
            ratio = median(script / plain for script, _, plain in results)
            what = f"an exported script pins {threads:,} threads"
            yield Figure(what, ours, "s CPU", "a taskset loop", loop, 3, paired_ratio=ratio)
            yield Figure("its revert", undo, "s CPU", "the loop", loop)
