"""Threads, processes and virtual machines. None is unknown."""

from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.model.groups import CpusetLimit, Group
from tuitune.model.memory import Memory
from tuitune.model.scheduling import REALTIME_POLICIES, Scheduling

Role = Literal["vcpu", "iothread", "vhost", "emulator", "unknown"]

# A port's polling threads are named napi/PORT-ID.
NAPI_PREFIX = "napi/"


class Thread(NamedTuple):
    tid: int
    pid: int
    name: str
    started: int  # clock ticks since boot; with the id, it names a thread for good
    allowed: CpuSet | None = None
    cpuset: CpuSet | None = None  # the most that its cgroup lets it have
    movable: bool = True  # not if the kernel binds it, or libvirt keeps it in another thread's cpuset
    uid: int | None = None
    policy: str | None = None  # one of `model.scheduling.POLICIES`
    priority: int = 0  # from 1 to 99 under fifo and rr
    nice: int = 0
    role: Role | None = None  # None outside a VM
    vcpu: int | None = None
    iothread: str | None = None  # QEMU's id for it
    cpusets: tuple[CpusetLimit, ...] = ()  # the cgroups that `cpuset` comes from, outermost first

    @property
    def key(self) -> tuple[str, int]:
        return ("thread", self.tid)

    @property
    def realtime(self) -> bool:
        return self.policy in REALTIME_POLICIES

    @property
    def scheduling(self) -> Scheduling:
        return Scheduling(self.policy or "other", self.priority, self.nice)

    def cgroup_against(self, cpus: CpuSet) -> str | None:
        """The one whose cpuset keeps it from some of these CPUs."""
        binding = (each for each in reversed(self.cpusets) if self.cpuset and self.cpuset <= each.cpus)
        return next((each.cgroup for each in binding if not cpus <= each.cpus), None)

    def cpuset_against(self, cpus: CpuSet) -> str:
        cgroup = self.cgroup_against(cpus)
        return f"the cpuset of {cgroup}" if cgroup else "its cpuset"

    @property
    def is_pmd(self) -> bool:
        """Whether it is one of Open vSwitch's polling threads."""
        return self.name.startswith("pmd-c")


class Process(NamedTuple):
    pid: int
    name: str
    threads: tuple[Thread, ...] = ()  # empty unless the discovery's scope covers it
    kernel: bool = False
    memory: Memory | None = None  # only where it has its threads
    unit: str | None = None  # the systemd service or scope that it runs in, as `unit:` names it
    container: str | None = None  # as `container:` names it
    cgroup: str | None = None  # its path under /sys/fs/cgroup
    groups: tuple[Group, ...] = ()  # all the slices, units and containers that hold it, outermost first


class Disk(NamedTuple):
    name: str
    virtio: bool
    iothread: str | None = None
    aio: str | None = None
    source: str | None = None  # a path or a network address, without credentials


class Vm(NamedTuple):
    name: str
    pid: int
    threads: tuple[Thread, ...] = ()  # with its vhost and kvm-pit threads, which may be outside the process
    manager: Literal["proxmox", "libvirt"] | None = None
    vmid: str | None = None
    qmp: str | None = None  # a monitor socket that is safe to ask
    threads_per_core: int = 1
    disks: tuple[Disk, ...] = ()
    taps: tuple[str, ...] = ()
    vfio: tuple[str, ...] = ()  # PCI addresses
    memory: Memory | None = None
