"""Notices that an inventory is out of date, from files that are cheap enough to read at every tick."""

from collections import deque

from tuitune.discover.groups.cgroup_paths import cgroup_in
from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.scope import Part, Scope
from tuitune.discover.sysfs import CPU_DIR, NET_DIR
from tuitune.discover.tasks.threads import has_unknown_threads, list_ids, read_process_stat
from tuitune.discover.vm.qemu_command import is_qemu
from tuitune.model.inventory import Inventory
from tuitune.model.tasks import Process
from tuitune.system.files import Files

_PORTS_A_TICK = 16
_OTHERS_A_TICK = 8
# A new process may yet exec, name its threads or be claimed by its manager.
_SETTLING_TICKS = 3
# carrier_changes shows a flap between two ticks, after which some drivers reset their IRQs' affinity.
_LINK_FILES = ("operstate", "carrier_changes", "mtu", "bonding/active_slave")


class ChangeDetector:
    def __init__(self, files: Files, *, with_counters: bool) -> None:
        """`with_counters` is for a caller whose counters show new CPUs and IRQs. Its ports take turns."""
        self._files = files
        self._with_counters = with_counters
        self._has_devices = False
        self._listings: object = None
        self._links: dict[str, object] = {}
        self._ports, self._others = RoundRobin(_PORTS_A_TICK), RoundRobin(_OTHERS_A_TICK)
        self._pids = list_ids(files, "/proc")
        self._arrivals = deque[set[int]](maxlen=_SETTLING_TICKS)

    def remember(self, scope: Scope) -> None:
        """Comes before a discovery, so that a change during it is noticed afterwards."""
        self._has_devices = bool(scope.parts & (Part.IRQS | Part.NIC_DETAILS | Part.PATHS))
        self._listings = self._read_listings()
        self._links = {name: self._read_link(name) for name in self._files.names(NET_DIR) if self._has_devices}

    def hardware_changed(self, inventory: Inventory) -> bool:
        """Whether a CPU, an IRQ or an interface has come or gone, or a link has changed."""
        if self._read_listings() != self._listings:
            return True
        ports = [nic.name for nic in inventory.nics if nic.kind in ("port", "bond")]
        if self._with_counters:
            others = [nic.name for nic in inventory.nics if nic.kind not in ("port", "bond")]
            ports = [*self._ports.take(ports), *self._others.take(others)]
        return any(self._read_link(name) != self._links[name] for name in ports if name in self._links)

    def list_processes(self) -> set[int]:
        """Once a tick."""
        before, self._pids = self._pids, list_ids(self._files, "/proc")
        self._arrivals.append(self._pids - before)
        return self._pids

    @property
    def settling(self) -> set[int]:
        """The processes that have started in the last few ticks."""
        return set[int]().union(*self._arrivals) & self._pids

    def named_tasks_changed(self, scope: Scope, inventory: Inventory) -> bool:
        """Whether a process has started that the scope may name, or one that it names has a new thread."""
        self.list_processes()
        pids = {process.pid for process in inventory.processes if process.threads and scope.names_process(process)}
        pids.update(vm.pid for vm in inventory.vms if scope.names_vm(vm))
        has_arrived = any(self._may_be_named(pid, scope, inventory) for pid in self.settling)
        return has_arrived or has_unknown_threads(self._files, pids, inventory.hops)

    def _may_be_named(self, pid: int, scope: Scope, inventory: Inventory) -> bool:
        stat = read_process_stat(self._files, pid)
        if stat is None:
            return False
        if stat.name == "irqbalance" or scope.names_process(Process(pid, stat.name)):
            return True
        if Part.OWNERS in scope.parts and not stat.kernel:
            groups = inventory.groups_by_cgroup.get(cgroup_in(self._files.text(f"/proc/{pid}/cgroup") or ""))
            if groups is None or scope.names_process(Process(pid, stat.name, groups=groups)):
                return True
        is_of_vm = stat.name.startswith("vhost-") or is_qemu(self._files.link(f"/proc/{pid}/exe") or stat.name)
        return is_of_vm and Part.VMS in scope.parts

    def _read_listings(self) -> object:
        files = self._files
        interfaces = self._has_devices and set(files.names(NET_DIR))
        if self._with_counters:
            return interfaces
        return interfaces, self._has_devices and set(files.names("/proc/irq")), files.text(f"{CPU_DIR}/online")

    def _read_link(self, name: str) -> object:
        """From files that cost its driver nothing. The queues show a channel change where the IRQs stay."""
        files, folder = self._files, f"{NET_DIR}/{name}"
        texts = [files.text(f"{folder}/{file}") for file in _LINK_FILES]
        return texts, files.link(f"{folder}/master"), len(files.names(f"{folder}/queues"))
