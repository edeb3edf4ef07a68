"""What sampling costs: /proc/interrupts beside `lsirq`, a tick as the machine grows, and memory over a long run.

`lsirq` reads only /proc/interrupts, so the file is bind-mounted there in a private mount namespace, which needs root.
"""

import gc
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from figure import Figure

from tuitune.sampling.interrupts import IrqSampler
from tuitune.sampling.monitor import Monitor
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.ports import Card
from tuitune.system.files import LiveFiles

CPUS, IRQS = 256, 2000


def interrupts_texts(changed: float, samples: int) -> list[str]:
    """Successive readings, in which every IRQ has a past on one CPU in eight and a present on one."""
    random = np.random.default_rng(1)
    counts = random.integers(0, 10**8, (IRQS, CPUS)) * (random.random((IRQS, CPUS)) < 1 / 8)
    busy = random.permutation(IRQS)[: round(IRQS * changed)]
    header = " " * 12 + "".join(f"CPU{cpu:<8}" for cpu in range(CPUS))
    row = "%4d:" + " %10d" * CPUS + "  IR-PCI-MSIX-0000:41:00.0 %4d-edge      mlx5_comp%d@pci:0000:41:00.0"
    texts = []
    for _ in range(samples):
        counts[busy, busy % CPUS] += random.integers(1, 100_000, len(busy))
        rows = (row % (irq + 24, *cells, irq, irq) for irq, cells in enumerate(counts.tolist()))
        texts.append("\n".join([header, *rows, ""]))
    return texts


def parsing(changed: float, at_most: float, runs: int = 15) -> Figure:
    """Both read the file from the page cache. The cost of `unshare` and `mount` is measured and taken off."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(runs + 2)]
        for path, text in zip(paths, interrupts_texts(changed, len(paths)), strict=True):
            path.write_text(text)
        sampler, files, ours, theirs = IrqSampler(), LiveFiles(), [], []
        for path in paths:
            start = time.process_time()
            sample = sampler.sample(files.read(str(path)), 1.0)
            ours.append(time.process_time() - start)
            theirs.append(_cpu_seconds(path, "lsirq") - _cpu_seconds(path, "true"))
    assert len(sample.rates) == round(IRQS * changed)
    what = f"256 CPUs × 2,000 IRQs to rates, {changed:.0%} of rows changed"
    return Figure(what, 1000 * median(ours[2:]), "ms CPU", "lsirq", 1000 * median(theirs[2:]), at_most)


def _cpu_seconds(interrupts: Path, program: str) -> float:
    script = 'mount --bind "$0" /proc/interrupts && exec "$1"'
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, interrupts, program], stdout=subprocess.DEVNULL, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _machine(ports: int, queues: int, vms: int) -> Kernel:
    kernel = Kernel(Processor(domains=2, cores=2, threads=1), clock=lambda: 0.0)
    for number in range(ports):
        port = kernel.add_port(f"eth{number}", f"0000:{number + 1:02x}:00.0", Card("mlx5_core", channels=queues))
        port.netdev.traffic = dict.fromkeys(range(0, queues, 10), Traffic(rx=5000))
    for number in range(vms):
        Qemu(kernel, Guest(f"vm{number}", [Busy(0.02), Busy(), Busy(), Busy()], "proxmox", 100 + number))
    return kernel


def _tick_ms(kernel: Kernel, ticks: int = 200) -> float:
    monitor = Monitor(kernel.system)
    monitor.tick()
    start = time.process_time()
    for _ in range(ticks):
        kernel.system.sleep(1)
        monitor.tick()
    return 1000 * (time.process_time() - start) / ticks


def memory(ticks: int = 100_000) -> Figure:
    """Python's allocated blocks after the first tenth of the ticks and after the last, while VMs come and go."""
    kernel = _machine(1, 4, 1)
    monitor, blocks = Monitor(kernel.system), []
    guest = Guest("passing", [Busy(0.5)], "proxmox", 900)
    qemu = Qemu(kernel, guest)
    for tick, is_restart in zip(range(1, ticks + 1), cycle([False] * 99 + [True])):
        if is_restart:
            with kernel.outside():
                qemu.stop()
                qemu = Qemu(kernel, guest)
        kernel.system.sleep(1)
        monitor.tick()
        if tick in (ticks // 10, ticks):
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    return Figure(f"memory after {ticks:,} ticks", blocks[1], "blocks", f"after {ticks // 10:,}", blocks[0], 1.01)


def figures() -> Iterator[Figure]:
    yield parsing(0.1, at_most=1 / 5)
    yield parsing(1.0, at_most=1)
    small, large = _tick_ms(_machine(4, 60, 6)), _tick_ms(_machine(40, 60, 60))
    yield Figure("a tick with 2,400 IRQs and 60 VMs, simulated", large, "ms CPU", "a tenth of that", small, 10)
    yield memory()
