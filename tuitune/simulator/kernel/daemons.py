"""The two daemons that have a say in affinities: irqbalance and libvirt."""

import errno
from dataclasses import dataclass, field
from html import escape

from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.simulator.kernel.core import Core
from tuitune.simulator.kernel.tasks import Task
from tuitune.system.files import os_error


class Irqbalance:
    def __init__(self, kernel: Core) -> None:
        self.task: Task | None = None
        self.has_socket = True
        self.command_bytes = 500  # up to 1.9.4, the rest of a command is silently lost
        self._kernel = kernel
        self._bans = kernel.system.services.known_irqbalance_bans

    def start(self) -> None:
        if self.task is None:
            self.task = self._kernel.tasks.spawn(
                "irqbalance", ["/usr/sbin/irqbalance", "--foreground"], cgroup="/system.slice/irqbalance.service"
            )
            if self.has_socket:
                self._bans[self.task.pid] = frozenset()
                self._kernel.files.put(f"/run/irqbalance/irqbalance{self.task.pid}.sock", "")

    def stop(self) -> None:
        if self.task:
            self._bans.clear()
            self._kernel.files.remove("/run/irqbalance")
            self._kernel.tasks.exit(self.task)
            self.task = None

    def ban(self, pid: int, irqs: frozenset[int]) -> None:
        if pid not in self._bans:
            raise os_error(errno.ECONNREFUSED)
        command = f"settings ban irqs {' '.join(map(str, sorted(irqs)))}"[: self.command_bytes]
        self._bans[pid] = frozenset(map(int, command.split()[3:]))

    def rebalance(self) -> None:
        """One of its cycles, in which it moves every IRQ that it may to the next CPU."""
        kernel, banned = self._kernel, frozenset[int]().union(*self._bans.values())
        cpus = sorted(kernel.cpus.online - kernel.cpus.isolated)
        for irq in kernel.irqs.by_number.values():
            if self.task and not irq.managed and irq.number not in banned:
                kernel.irqs.set_affinity(irq, frozenset({next((cpu for cpu in cpus if cpu > irq.effective), cpus[0])}))


@dataclass
class Domain:
    name: str
    main: Task
    scope: str  # the cgroup that holds one for each vCPU, each IOThread and the emulator
    vcpus: list[Task]
    iothreads: list[Task]
    pins: dict[str, CpuSet] = field(default_factory=dict)  # by those cgroups' names
    size: int = 0
    numatune: tuple[str, CpuSet] | None = None  # the mode and the nodes


class Libvirt:
    def __init__(self, kernel: Core) -> None:
        self._kernel = kernel
        self.domains: dict[str, Domain] = {}

    def manage(self, domain: Domain) -> None:
        self.domains[domain.name] = domain
        for index, task in enumerate(domain.vcpus):
            self._kernel.tasks.move(task, f"{domain.scope}/vcpu{index}")
        for index, task in enumerate(domain.iothreads, 1):
            self._kernel.tasks.move(task, f"{domain.scope}/iothread{index}")
        self._kernel.files.put(f"/run/libvirt/qemu/{domain.name}.pid", str(domain.main.pid))
        self._kernel.files.put(f"/run/libvirt/qemu/{domain.name}.xml", lambda: _status_xml(domain))

    def forget(self, name: str) -> None:
        domain = self.domains.pop(name)
        self._kernel.files.remove(f"/sys/fs/cgroup{domain.scope}")
        for suffix in ("pid", "xml"):
            self._kernel.files.remove(f"/run/libvirt/qemu/{name}.{suffix}")

    def virsh(self, *arguments: str) -> None:
        words = [word for word in arguments if not word.startswith(("-", "qemu:"))]
        verb, name, *index, cpulist = words
        domain = self.domains.get(name)
        if domain is None:
            raise _refusal(f"failed to get domain '{name}'")
        if verb == "numatune":
            self._numatune(domain, index[0] if index else None, cpulist)
            return
        group = verb.removesuffix("pin") + "".join(index)
        tasks = [task for task in self._kernel.tasks.by_tid.values() if task.cgroup == f"{domain.scope}/{group}"]
        if not tasks:
            raise _refusal(f"invalid argument: {name} has no {group}")
        try:
            cpus = self._kernel.cpus.possible if cpulist == "r" else self._kernel.cpus.parse_list(cpulist)
        except OSError:
            raise _refusal(f"invalid argument: Invalid cpulist '{cpulist}'") from None
        if not cpus & self._kernel.cpus.online:
            raise _refusal("cannot set CPU affinity: Invalid argument")
        domain.pins[group] = cpus
        self._kernel.tasks.set_cpuset(f"{domain.scope}/{group}", cpus)
        # The emulator's other threads are moved by the cpuset alone.
        self._kernel.tasks.set_affinity(tasks[0].tid, cpus)

    def _numatune(self, domain: Domain, mode: str | None, nodeset: str) -> None:
        """As libvirt 8 and later. A domain without a mode takes the one given, or strict."""
        old = domain.numatune[0] if domain.numatune else None
        if old and mode and mode != old:
            raise _refusal("Requested operation is not valid: can't change numatune mode for running domain")
        if old not in (None, "restrictive"):
            raise _refusal("change of nodeset for running domain requires restrictive numa mode")
        if not (nodes := parse_cpus(nodeset)) <= self._kernel.memory.sizes.keys():
            raise _refusal(f"unsupported configuration: NUMA node {max(nodes)} is unavailable")
        domain.numatune = (old or mode or "strict", nodes)
        self._kernel.memory.set_mems(domain.scope, nodes)


def _refusal(message: str) -> OSError:
    return OSError(errno.ECANCELED, f"virsh: error: {message}")


def _status_xml(domain: Domain) -> str:
    vcpus = "".join(f"    <vcpu id='{index}' pid='{task.tid}'/>\n" for index, task in enumerate(domain.vcpus))
    pins = ""
    for group, cpus in domain.pins.items():
        kind = group.rstrip("0123456789")
        which = "" if kind == "emulator" else f" {kind}='{group.removeprefix(kind)}'"
        pins += f"      <{kind}pin{which} cpuset='{format_cpus(cpus)}'/>\n"
    memory = f"    <memory unit='KiB'>{domain.size >> 10}</memory>\n"
    if domain.numatune:
        mode, nodes = domain.numatune
        memory += f"    <numatune>\n      <memory mode='{mode}' nodeset='{format_cpus(nodes)}'/>\n    </numatune>\n"
    return (
        f"<domstatus state='running' reason='booted' pid='{domain.main.pid}'>\n  <vcpus>\n{vcpus}  </vcpus>\n"
        f"  <domain type='kvm'>\n    <name>{escape(domain.name)}</name>\n{memory}"
        f"    <vcpu placement='static'>{len(domain.vcpus)}</vcpu>\n    <iothreads>{len(domain.iothreads)}</iothreads>\n"
        f"    <cputune>\n{pins}    </cputune>\n  </domain>\n</domstatus>\n"
    )
