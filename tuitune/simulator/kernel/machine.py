"""The parts of the in-memory kernel, behind the system's Control."""

import errno
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tuitune.model.cpus import CpuSet
from tuitune.model.memory import NodeSet
from tuitune.simulator.kernel.activity import Activity
from tuitune.simulator.kernel.cgroups import Systemd
from tuitune.simulator.kernel.counters import UPTIME
from tuitune.simulator.kernel.cpus import Cpus, Processor
from tuitune.simulator.kernel.daemons import Irqbalance, Libvirt
from tuitune.simulator.kernel.drivers import DRIVERS
from tuitune.simulator.kernel.host import Host
from tuitune.simulator.kernel.irqs import Irqs
from tuitune.simulator.kernel.memory import Memory, PageServices
from tuitune.simulator.kernel.netdevs import Netdevs
from tuitune.simulator.kernel.pci import ETHERNET, Pci
from tuitune.simulator.kernel.ports import Card, CoreWithPorts, Port
from tuitune.simulator.kernel.scheduler import Scheduler
from tuitune.simulator.kernel.sriov import Sriov
from tuitune.simulator.kernel.sysfs import Sysfs
from tuitune.simulator.kernel.tasks import Task, Tasks
from tuitune.system.base import Control, System
from tuitune.system.files import os_error
from tuitune.system.memory import MemorySystem
from tuitune.system.network import LinkOptions, VfConfig


class Kernel(CoreWithPorts, Control):
    def __init__(
        self,
        processor: Processor,
        name: str = "host",
        release: str = "6.12.0",
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.files = Sysfs()
        self.system = MemorySystem(self.files, "simulated", clock)
        self.system.install(self)
        # Asked before each operation, with its name and arguments. What it raises, the operation raises.
        self.intercept: Callable[..., None] = lambda *operation: None
        self.activity = Activity(self)
        now = self.activity.now
        self.cpus = Cpus(self.files, processor, now)
        self.irqs = Irqs(self.files, self.cpus, now, hides_managed=release.startswith("6.1."))
        self.tasks = Tasks(self.files, self.cpus, now, self._birth_time)
        self.memory = Memory(self.files, self.cpus, self.tasks)
        self.system.services = PageServices(self.memory, lambda: self.system.uid)
        self.scheduler = Scheduler(self.files, self.cpus, now)
        self.pci = Pci(self.files, self.cpus, self.irqs)
        self.netdevs = Netdevs(self.files, self.system.network, now)
        self.ports = {}
        self.sriov: dict[str, Sriov] = {}
        self.host = Host(self, name, release)
        self.irqbalance = Irqbalance(self)
        self.libvirt = Libvirt(self)
        self.systemd = Systemd(self.files, self.tasks.cgroups)
        self.tasks.remembers_requests = not release.startswith("6.1.")
        self.tasks.spawn("systemd", ["/usr/lib/systemd/systemd"], cgroup="/init.scope")
        self.tasks.spawn("kthreadd", kernel=True)
        self.tasks.spawn("ksoftirqd/0", kernel=True, cpus=frozenset({0})).bound = True
        self.tasks.next_tid = 900

    def add_port(self, name: str, address: str, card: Card) -> Port:
        function = self.pci.add(address, ETHERNET, DRIVERS[card.driver].ids, card.driver, card.node, card.slot)
        self.pci.probe(function)
        port = Port(self, name, function, card)
        if card.total_vfs:
            self.sriov[name] = Sriov(self, port)
        return port

    def set_online(self, cpu: int, online: bool) -> None:
        self.cpus.set_online(cpu, online)
        self.irqs.follow_hotplug()
        self.tasks.set_cpuset("/", None)

    @contextmanager
    def outside(self) -> Iterator["Kernel"]:
        """Around changes made directly to the parts once the machine runs, so that the counters follow."""
        self.activity.changing()
        try:
            yield self
        finally:
            self.activity.changing()

    def write(self, path: str, text: str) -> None:
        with self._operation("write", path, text, refusal=errno.EACCES):
            self.files.write(path, text)

    def remove(self, path: str) -> None:
        with self._operation("remove", path, refusal=errno.EACCES):
            if self.files.names(path):
                raise os_error(errno.ENOTEMPTY, path)
            self.files.remove(path)

    def set_affinity(self, tid: int, cpus: CpuSet) -> None:
        with self._operation("set_affinity", tid, cpus, refusal=None):
            self.tasks.set_affinity(tid, cpus, self.system.uid)

    def set_scheduling(self, tid: int, policy: int, priority: int, nice: int) -> None:
        with self._operation("set_scheduling", tid, policy, priority, nice, refusal=None):
            self.scheduler.set_scheduling(self._task(tid), policy, priority, nice, self.system.uid)

    def resets_on_fork(self, tid: int) -> bool:
        return self._task(tid).resets_on_fork

    def outranking(self, priority: int) -> AbstractContextManager[None]:
        """No simulated thread can starve tuitune."""
        return nullcontext()

    def move_pages(self, pid: int, addresses: Sequence[int], node: int, *, shared_too: bool) -> None:
        self.intercept("move_pages", pid, addresses, node)
        if shared_too and self.system.uid:
            raise os_error(errno.EPERM)
        self.memory.move_pages(pid, addresses, node, self.system.uid)

    def migrate_pages(self, pid: int, sources: NodeSet, node: int) -> None:
        self.intercept("migrate_pages", pid, sources, node)
        self.memory.migrate_pages(pid, sources, node, self.system.uid)

    def set_ethtool(self, nic: str, values: Mapping[str, int]) -> None:
        with self._operation("set_ethtool", nic, dict(values)):
            if self.netdevs.find(nic).name not in self.ports:
                raise os_error(errno.EOPNOTSUPP)
            self.ports[nic].set_ethtool(values)

    def set_queue_coalescing(self, nic: str, queue: int, values: Mapping[str, int]) -> None:
        with self._operation("set_queue_coalescing", nic, queue, dict(values)):
            self.ports[self.netdevs.find(nic).name].set_queue_coalescing(queue, values)

    def set_rss_table(self, nic: str, table: Sequence[int]) -> None:
        with self._operation("set_rss_table", nic, list(table)):
            self.ports[self.netdevs.find(nic).name].set_rss_table(table)

    def set_driver_option(self, nic: str, name: str, value: str) -> None:
        raise os_error(errno.EOPNOTSUPP)  # no simulated driver reports any

    def set_link(self, nic: str, options: LinkOptions) -> None:
        raise os_error(errno.EOPNOTSUPP)  # no simulated link reports any

    def set_mtu(self, nic: str, mtu: int) -> None:
        with self._operation("set_mtu", nic, mtu):
            self.netdevs.set_mtu(nic, mtu)

    def set_vf(self, nic: str, config: VfConfig) -> None:
        with self._operation("set_vf", nic, config):
            if self.netdevs.find(nic).name not in self.sriov:
                raise os_error(errno.EOPNOTSUPP)
            self.sriov[nic].configure(config)

    def set_irqbalance_bans(self, pid: int, irqs: frozenset[int]) -> None:
        with self._operation("set_irqbalance_bans", pid, irqs, refusal=errno.EACCES):
            self.irqbalance.ban(pid, irqs)

    def run(self, *argv: str) -> None:
        programs = {"virsh": self.libvirt.virsh, "modprobe": self.host.modprobe, "systemctl": self._systemctl}
        with self._operation("run", *argv):
            if argv[0] not in programs:
                raise OSError(errno.ENOEXEC, f"{argv[0]} is not installed")
            programs[argv[0]](*argv[1:])

    def detach(self, module: str, arguments: Sequence[str]) -> None:
        """Nothing outlives a simulation."""

    @contextmanager
    def _operation(self, *operation: object, refusal: int | None = errno.EPERM) -> Iterator[None]:
        """`refusal` is what anyone but root gets."""
        self.intercept(*operation)
        if refusal and self.system.uid:
            raise os_error(refusal)
        if self.activity.is_booting:
            self.activity.now()
        with self.outside():
            yield

    def _systemctl(self, *arguments: str) -> None:
        match [word for word in arguments if not word.startswith("-")]:
            case ["start" | "stop" as verb, "irqbalance" | "irqbalance.service"]:
                (self.irqbalance.start if verb == "start" else self.irqbalance.stop)()
            case ["set-property", unit, assignment]:
                self.systemd.set_property(unit, assignment)
            case ["daemon-reload"]:
                self.systemd.reload()
            case [verb, unit]:
                raise OSError(errno.ECANCELED, f"systemctl: Failed to {verb} {unit}: Unit not found.")

    def _task(self, tid: int) -> Task:
        if tid not in self.tasks.by_tid:
            raise os_error(errno.ESRCH)
        return self.tasks.by_tid[tid]

    def _birth_time(self) -> float:
        return -UPTIME if self.activity.is_booting else self.system.now()


def kernel_of(system: System) -> Kernel:
    kernel = system.control
    assert isinstance(kernel, Kernel), "only a simulated system has one"
    return kernel
