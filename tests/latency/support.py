"""Machines that exist only as numbers, and programs with names of their own."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import numpy as np
import pytest

from tuitune.latency.matrix import matrix_for
from tuitune.latency.probe import PROGRAM, Miss
from tuitune.model.topology import Cpu, Distance, Topology

CPUS = sorted(os.sched_getaffinity(0))[:2]
LATENCY = {
    Distance.SAME_CPU: 0,
    Distance.SAME_CORE: 8,
    Distance.SAME_L3: 20,
    Distance.SAME_NODE: 84,
    Distance.REMOTE: 200,
}

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
needs_probe = pytest.mark.skipif(not PROGRAM.exists(), reason="tuitune was installed without a C compiler")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def chiplets(domains=2, cores=4, threads=2, packages=1, **details):
    """Numbered as Linux does on AMD: every core's first thread, then every second."""
    count = domains * cores
    cpus = []
    for cpu in range(count * threads):
        domain = cpu % count // cores
        package = domain * packages // domains
        cpus.append(Cpu(cpu, cpu % count, domain, package, package))
    return Topology(tuple(cpus), **{"model": "Test CPU", "l3_word": "CCD", **details})


def ideal(topology, method="cas", origin="measured", **details):
    cpus = sorted(topology.online)
    ns = np.array([[LATENCY[topology.distance(one, other)] for other in cpus] for one in cpus], dtype=float)
    return matrix_for(topology, method, origin, ns, **details)


class Replay:
    """Answers from a matrix, as the probe would."""

    def __init__(self, truth, noise=0.0, misses=None):
        self.truth, self.noise, self.misses = truth, noise, misses or {}
        self.asked = []
        self._random = np.random.default_rng(1)

    def start(self):
        pass

    def sample(self, pairs):
        readings = []
        for pair in pairs:
            self.asked.append(pair)
            if held := next((Miss(self.misses[cpu], cpu) for cpu in pair if cpu in self.misses), None):
                return [*readings, held]
            readings.append((self.truth.between(*pair) * self._random.lognormal(0, self.noise, 32)).tolist())
        return readings


def own_shell(folder, stem):
    """A shell that no selector but its own can match."""
    path = folder / f"{stem}{uuid.uuid4().hex[:8]}"
    shutil.copy(shutil.which("dash") or "/bin/sh", path)
    return path


@contextmanager
def started(*argv, cpus=None, **options):
    with subprocess.Popen(list(map(str, argv)), **options) as process:
        try:
            if cpus:
                os.sched_setaffinity(process.pid, cpus)
            yield process
        finally:
            process.kill()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def is_gone(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return True


TUITUNE = (sys.executable, "-m", "tuitune")
