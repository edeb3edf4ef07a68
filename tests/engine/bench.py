"""A small simulated host for the tests of the planner and the executor."""

from tuitune.model.layout import Layout, parse_placement
from tuitune.model.selectors import parse_selector
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.ports import Card


class Bench:
    """Eight CPUs; eth0 and eth1 in bond0; nvme0; a process `db` of three threads; VMs `pg` and, in libvirt, `web`."""

    def __init__(self, release="6.12.0", driver="igb"):
        self.kernel = kernel = Kernel(Processor(domains=2, cores=2, threads=2), release=release, clock=lambda: 0.0)
        self.system = kernel.system
        self.eth0 = kernel.add_port("eth0", "0000:01:00.0", Card(driver, channels=8))
        kernel.add_port("eth1", "0000:01:00.1", Card(driver, channels=8))
        kernel.netdevs.bond("bond0", "802.3ad", "eth0", "eth1")
        kernel.netdevs.stack("br0", "bridge", "bond0")
        kernel.pci.add_nvme("nvme0", "0000:04:00.0", queues=2)
        self.db = kernel.tasks.spawn("db", cgroup="/db")
        self.workers = [kernel.tasks.clone(self.db, f"worker-{number}") for number in range(2)]
        self.pg = Qemu(kernel, Guest("pg", [Busy(0.5)] * 2, "proxmox", vmid=101, iothread=Busy(0.5)))
        self.web = Qemu(kernel, Guest("web", [Busy(0.5)] * 2, "libvirt", iothread=Busy(0.5), bridge="br0"))
        kernel.activity.now()
        self.system.sleep(1)

    def queue(self, number, port="eth0"):
        return next(irq for irq in self.kernel.irqs.by_number.values() if irq.name == f"{port}-TxRx-{number}")

    def masks(self):
        return {
            **{irq.name: irq.allowed for irq in self.kernel.irqs.by_number.values()},
            **{tid: task.allowed for tid, task in self.kernel.tasks.by_tid.items()},
        }

    def state(self):
        return self.masks(), {irq.name: irq.effective for irq in self.kernel.irqs.by_number.values()}

    def move(self, task, *cpus):
        """As another program would."""
        with self.kernel.outside():
            self.kernel.tasks.set_affinity(task.tid, frozenset(cpus))

    def clone(self, task, name):
        self.system.sleep(1)
        with self.kernel.outside():
            born = self.kernel.tasks.clone(task, name)
        self.system.sleep(1)
        return born

    def fail_at(self, operation, error, *, for_good=False):
        """Makes the kernel raise at that many operations from now."""
        count = iter(range(1 << 30))

        def intercept(*_):
            number = next(count)
            if number == operation or (for_good and number > operation):
                raise error

        self.kernel.intercept = intercept

    def stop_failing(self):
        self.kernel.intercept = lambda *_: None


def pins(entries, settings=None):
    """From {"nic:eth0": "spread 1-3", "process:db": "2"}."""
    placements = {
        parse_selector(selector): parse_placement(cpus.removeprefix("spread"), spread=cpus.startswith("spread"))
        for selector, cpus in entries.items()
    }
    return Layout(placements, settings or {})
