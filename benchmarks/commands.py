"""The command line from start to exit, and an apply as it grows. Only a process of its own is pinned."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from figure import Figure

from tuitune.engine.executor import apply_layout
from tuitune.engine.revert import revert
from tuitune.model.layout import Layout, Placement
from tuitune.model.selectors import Selector
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.ports import Card

TUITUNE = str(Path(sys.executable).with_name("tuitune"))


def _milliseconds(command: Sequence[str], state_dir: str) -> float:
    environment = os.environ | {"TUITUNE_STATE_DIR": state_dir, "PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    status = subprocess.run(command, env=environment, capture_output=True).returncode
    assert status == 0 or (status == 1 and "check" in command), command
    return 1000 * (time.perf_counter() - started)


def _pin_beside_tuna(folder: str, runs: int = 21) -> Iterator[Figure]:
    name, cpu = f"pinned{os.getpid()}", str(min(os.sched_getaffinity(0)))
    target = ("--threads", name, "--cpus", cpu)
    has_subcommands = b"--move" not in subprocess.run(["tuna", "--help"], capture_output=True).stdout
    turns = [
        (TUITUNE, "pin", f"process:{name}", cpu),
        (TUITUNE, "revert"),
        ("tuna", "move", *target) if has_subcommands else ("tuna", *target, "--move"),
    ]
    with subprocess.Popen([shutil.copy("/bin/cat", f"{folder}/{name}")], stdin=subprocess.PIPE) as process:
        rounds = []
        for _ in range(runs):
            os.sched_setaffinity(process.pid, os.sched_getaffinity(0))
            rounds.append([_milliseconds(command, folder) for command in turns])
            assert os.sched_getaffinity(process.pid) == {int(cpu)}
    pin, undo, tuna = map(median, zip(*rounds, strict=True))
    yield Figure("pin one process, with its journal", pin, "ms", "tuna", tuna, 3)
    yield Figure("revert it", undo, "ms")


def _apply_and_revert_ms(ports: int) -> float:
    """Each queue has its own selector, as after that many drags."""
    kernel = Kernel(Processor(domains=8, cores=8, threads=2), clock=lambda: 0.0)
    for port in range(ports):
        kernel.add_port(f"eth{port}", f"0000:{port + 1:02x}:00.0", Card("mlx5_core", channels=64))
    queues = [Selector("nic", f"eth{port}", "queue", str(queue)) for port in range(ports) for queue in range(64)]
    layout = Layout({selector: Placement((64 + turn % 64,)) for turn, selector in enumerate(queues)})
    started = time.process_time()
    assert len(apply_layout(kernel.system, layout).rows) > len(queues) / 2
    assert revert(kernel.system).ok
    return 1000 * (time.process_time() - started)


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        yield from _pin_beside_tuna(folder)
        yield Figure("--help", median(_milliseconds((TUITUNE, "--help"), folder) for _ in range(5)), "ms")
        for command in ("show", "check", "suggest --goal latency", "latency"):
            small, large = (
                median(_milliseconds((TUITUNE, *command.split(), "--from", demo), folder) for _ in range(3))
                for demo in ("demo:proxmox", "demo:epyc")
            )
            yield Figure(f"{command}, on epyc", large, "ms", "on proxmox", small)
    few, many = (min(_apply_and_revert_ms(ports) for _ in range(3)) for ports in (4, 40))
    yield Figure("apply and revert 2,560 queues, simulated", many, "ms CPU", "256 queues", few, 12)
