from contextlib import contextmanager

import pytest

from tests.contract.suite import Contract
from tuitune.simulator.demos.qemu import Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.ports import Card


class Machine:
    def __init__(self, release):
        self.kernel = Kernel(Processor(packages=2, cores=2, threads=2), release=release, clock=lambda: 0.0)
        self.kernel.add_port("eth0", "0000:01:00.0", Card("igb", 1000, total_vfs=7))
        self.kernel.pci.add_nvme("nvme0", "0000:04:00.0", queues=8)
        self.system = self.kernel.system

    def spawn(self):
        return self.kernel.tasks.spawn("sleep").tid

    def end(self, tid):
        self.kernel.tasks.exit(self.kernel.tasks.by_tid[tid])

    def confine(self, tid, cpus):
        self.kernel.tasks.set_cpuset("/contract", cpus)
        self.kernel.tasks.move(self.kernel.tasks.by_tid[tid], "/contract")

    @contextmanager
    def offline(self, cpu):
        self.kernel.set_online(cpu, False)
        yield

    def until(self, condition):
        self.system.sleep(1)
        assert condition()


@pytest.fixture(params=["6.1.0", "6.12.0"])
def machine(request):
    return Machine(request.param)


@pytest.fixture
def busy(machine):
    machine.kernel.ports["eth0"].netdev.traffic = {2: Traffic(1000)}


@pytest.fixture
def balancer(machine):
    machine.kernel.irqbalance.start()
    return machine.kernel.irqbalance.task.pid


@pytest.fixture
def guest(machine):
    Qemu(machine.kernel, Guest("db", manager="libvirt")).pin_vcpus([1])


class TestInMemory(Contract):
    pass
