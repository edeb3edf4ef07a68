"""The contract that the in-memory kernel keeps, on Linux itself."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.contract.suite import Contract
from tests.lab.shell import background, wait_until, write
from tuitune.system.live.system import LiveSystem

CGROUP = Path("/sys/fs/cgroup/contract")


class Machine:
    until = staticmethod(wait_until)

    def __init__(self, cleanup):
        self.system = LiveSystem()
        self._cleanup = cleanup
        self._processes = {}

    def spawn(self):
        process = self._cleanup.enter_context(background("sleep", "600"))
        self._processes[process.pid] = process
        return process.pid

    def end(self, tid):
        self._processes[tid].kill()
        self._processes[tid].wait()

    def confine(self, tid, cpus):
        CGROUP.mkdir(exist_ok=True)
        write(CGROUP / "cpuset.cpus", ",".join(map(str, cpus)))
        write(CGROUP / "cgroup.procs", tid)

    @contextmanager
    def offline(self, cpu):
        own = os.sched_getaffinity(0)
        write(f"/sys/devices/system/cpu/cpu{cpu}/online", 0)
        try:
            yield
        finally:
            write(f"/sys/devices/system/cpu/cpu{cpu}/online", 1)
            os.sched_setaffinity(0, own)


@pytest.fixture
def machine(igb, cleanup):
    return Machine(cleanup)


@pytest.fixture
def busy(traffic):
    pass


@pytest.fixture
def balancer(irqbalance):
    return irqbalance.pid


@pytest.fixture
def guest(domain):
    pass


class TestOnLinux(Contract):
    @pytest.mark.both_kernels
    def test_a_managed_irq_is_refused_even_to_root(self, machine):
        super().test_a_managed_irq_is_refused_even_to_root(machine)
