import gc
import sys

import pytest

from tuitune.discover.inventory import discover
from tuitune.discover.scope import Scope
from tuitune.model.selectors import Selector
from tuitune.sampling.monitor import Monitor, observe
from tuitune.simulator.demos.parts import connect
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.ports import Card
from tuitune.system.memory import MemorySystem
from tuitune.system.tree import FileTree


class Watched:
    def __init__(self, driver="igb", channels=4):
        self.kernel = Kernel(Processor(domains=2, cores=2, threads=2), clock=lambda: 0.0)
        self.port = self.kernel.add_port("eth0", "0000:01:00.0", Card(driver, channels=channels))
        self.port.netdev.traffic = {1: Traffic(rx=5000)}
        self.kernel.netdevs.stack("br0", "bridge", "eth0")
        self.qemu = Qemu(self.kernel, Guest("pg", [Busy(0.8), Busy()], "proxmox", iothread=Busy(0.3), bridge="br0"))
        self.system = self.kernel.system
        self.monitor = Monitor(self.system)
        self.ticks(3)

    def ticks(self, count=2):
        for _ in range(count):
            self.system.sleep(1)
            self.inventory, self.rates = self.monitor.tick()

    def after(self, change):
        with self.kernel.outside():
            result = change()
        self.ticks()
        return result

    def queue_irq(self, queue):
        return self.kernel.irqs.by_number[self.inventory.queues["eth0"][queue][0].number]

    def reads_in_a_tick(self):
        paths, read = [], self.system.files.read
        self.system.files.read = lambda path: paths.append(path) or read(path)
        self.ticks(1)
        self.system.files.read = read
        return paths


@pytest.fixture
def watched():
    return Watched()


def test_rates_and_history_match_the_machine(watched):
    busy, idle = (vcpu.tid for vcpu in watched.qemu.vcpus)
    irq = watched.inventory.queues["eth0"][1][0]
    assert watched.rates.threads[busy].load == pytest.approx(0.8, abs=0.06)
    assert watched.rates.threads[idle].load == 0
    assert watched.rates.irqs[irq.number] > 1000
    assert {watched.rates.irq_cpu[irq.number]} == irq.effective
    assert watched.rates.nics["eth0"].rx_packets == pytest.approx(5000, rel=0.3)
    assert sum(watched.rates.cpus[7].idle_residency.values()) == pytest.approx(1 - watched.rates.cpus[7].load, abs=0.05)
    assert watched.monitor.history.of(irq.key)[-1] == watched.rates.irqs[irq.number]


def test_the_inventory_is_one_object_while_nothing_changes(watched):
    before = watched.inventory
    watched.ticks(70)
    assert watched.inventory is before is watched.monitor.refresh().inventory


CHANGES = {
    "a VM starts": lambda w: Qemu(w.kernel, Guest("web", manager="proxmox", vmid=7, iothread=Busy(), bridge="br0")),
    "a VM without a tap starts": lambda w: Qemu(w.kernel, Guest("web", manager="libvirt", vmid=7)),
    "a VM stops": lambda w: w.qemu.stop(),
    "a thread starts": lambda w: w.kernel.tasks.clone(w.qemu.main, "worker"),
    "a thread ends": lambda w: w.kernel.tasks.exit(w.qemu.vhost),
    "a thread is replaced": lambda w: (w.kernel.tasks.exit(w.qemu.vhost), w.kernel.tasks.clone(w.qemu.main, "worker")),
    "a process starts": lambda w: w.kernel.tasks.spawn("cron"),
    "an idle thread is pinned": lambda w: w.kernel.tasks.set_affinity(w.qemu.vcpus[1].tid, frozenset({6})),
    "a cpuset shrinks": lambda w: w.kernel.tasks.set_cpuset("/qemu.slice", frozenset({2, 3})),
    "an idle IRQ moves": lambda w: w.kernel.irqs.set_affinity(w.queue_irq(3), frozenset({7})),
    "a link goes down": lambda w: w.port.set_link(False),
    "channels change": lambda w: w.port.set_ethtool({"combined": 2}),
    "a CPU goes offline": lambda w: w.kernel.set_online(1, False),
    "rows appear": lambda w: w.kernel.pci.add_nvme("nvme7", "0000:07:00.0", queues=2),
    "irqbalance starts": lambda w: w.kernel.irqbalance.start(),
}


@pytest.mark.parametrize("driver", ["igb", "mlx5_core"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_inventory_follows_within_two_ticks_without_a_spike(change, driver):
    watched = Watched(driver)
    before = watched.inventory
    watched.after(lambda: CHANGES[change](watched))
    assert watched.inventory != before
    assert watched.inventory == discover(watched.system)
    assert all(max(watched.monitor.history.of(irq.key)) < 10_000 for irq in watched.inventory.irqs)


def test_a_busy_process_gets_its_threads_and_path_and_loses_them_when_quiet(watched):
    task = watched.after(lambda: watched.kernel.tasks.spawn("iperf3", load=0.5))
    watched.after(lambda: connect(watched.kernel, task, "eth0", "192.0.2.9", 5201))
    watched.ticks(5)
    assert watched.rates.threads[task.tid].load == pytest.approx(0.5, abs=0.02)
    assert "process:iperf3" in [path.consumer for path in watched.inventory.paths]
    watched.after(lambda: setattr(task, "load", 0.0))
    watched.ticks(35)
    assert watched.inventory.process_by_pid[task.pid].threads == ()


def test_a_thread_that_wakes_is_seen_at_once(watched):
    watched.ticks(10)
    with watched.kernel.outside():
        watched.qemu.vcpus[1].load = 0.4
    watched.ticks(1)
    assert watched.rates.threads[watched.qemu.vcpus[1].tid].load == pytest.approx(0.4, abs=0.03)


def test_watching_a_name_gives_its_threads_at_once(watched):
    task = watched.after(lambda: watched.kernel.tasks.spawn("cron"))
    assert ("thread", task.tid) not in watched.inventory.hops
    assert ("thread", task.tid) in watched.monitor.watch(
        Scope(selectors=frozenset({Selector("process", "cron")}))
    ).inventory.hops


def test_a_reused_pid_is_another_thread(watched):
    task = watched.after(lambda: watched.kernel.tasks.spawn("redis", cpus=frozenset({3})))
    watched.ticks(3)

    def reuse():
        watched.kernel.tasks.exit(task)
        watched.kernel.tasks.next_tid = task.tid
        return watched.kernel.tasks.spawn("redis", cpus=frozenset({3}))

    heir = watched.after(reuse)
    assert watched.inventory.hops["thread", task.tid].started == heir.started != task.started


def test_on_a_large_machine_a_tick_reads_little_and_still_follows_what_matters():
    watched = Watched("mlx5_core", channels=400)
    assert len(watched.reads_in_a_tick()) < 200
    busy, followed = (watched.inventory.queues["eth0"][queue][0] for queue in (1, 399))
    watched.monitor.follow([followed.key])
    irqs = watched.kernel.irqs
    watched.after(lambda: [irqs.set_affinity(irqs.by_number[irq.number], frozenset({4})) for irq in (busy, followed)])
    assert [watched.inventory.hops[irq.key].allowed for irq in (busy, followed)] == [{4}, {4}]


def test_no_tick_reads_what_interrupts_a_core(watched):
    paths = {path.rpartition("/")[2] for _ in range(45) for path in watched.reads_in_a_tick()}
    assert "disable" in paths
    assert not paths & {"energy_performance_preference", "cpuinfo_cur_freq", "cpuinfo"}


def test_memory_is_flat_while_processes_come_and_go(watched):
    def churn(rounds):
        for _ in range(rounds):
            task = watched.after(lambda: watched.kernel.tasks.spawn("job", load=0.5))
            watched.after(lambda task=task: watched.kernel.tasks.exit(task))
        gc.collect()
        return sys.getallocatedblocks()

    warm = churn(40)
    assert churn(120) - warm < 400


def test_one_look_tells_a_busy_process_s_threads_apart():
    kernel = Kernel(Processor(domains=1, cores=4, threads=1), clock=lambda: 0.0)
    worker = kernel.tasks.clone(kernel.tasks.spawn("server"), "worker", load=0.6)
    assert observe(kernel.system).rates.threads[worker.tid].load == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("interrupts", [None, "  CPU0\n 5:  12  IO-APIC 5-edge  eth0\n"])
def test_a_still_recording_has_unknown_rates(interrupts):
    tree = FileTree()
    tree.put("/sys/devices/system/cpu/online", "0")
    tree.put("/proc/stat", "cpu0 1 2 3 4 5 6 7 8 9 10\n")
    if interrupts:
        tree.put("/proc/interrupts", interrupts)
    assert observe(MemorySystem(tree, "recorded")).rates.seconds == 0
