"""Each VM's wait as its guest feels it, and KVM's counters."""

from collections.abc import Mapping, Sequence

from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.sysfs import KVM_DIR
from tuitune.model.rates import ThreadRates, VmRates
from tuitune.model.tasks import Vm
from tuitune.system.files import Files

_COUNTERS = ("exits", "halt_attempted_poll", "halt_successful_poll")
_VMS_A_TICK = 16


class GuestSampler:
    """Reading KVM's counters takes no lock that a vCPU holds. On a large host the VMs take turns."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._round_robin = RoundRobin(_VMS_A_TICK)
        self._folders: dict[int, str | None] = {}
        self._last: dict[int, tuple[float, list[int | None]]] = {}
        self._rates: dict[int, list[float | None]] = {}

    def sample(self, vms: Sequence[Vm], threads: Mapping[int, ThreadRates], now: float) -> dict[int, VmRates]:
        pids = [vm.pid for vm in vms]
        if self._folders.keys() != set(pids):
            self._find_folders(pids)
        for pid in {*self._round_robin.take(pids), *(pid for pid in pids if pid not in self._rates)}:
            self._count(pid, now)
        return {vm.pid: VmRates(*_waits(vm, threads), *self._rates.get(vm.pid, ())) for vm in vms}

    def look_again(self) -> None:
        """debugfs may have been mounted since, or a new QEMU may have made its VM."""
        self._folders = {}

    def _find_folders(self, pids: Sequence[int]) -> None:
        """Each is named PID-DESCRIPTOR."""
        named = {name.partition("-")[0]: f"{KVM_DIR}/{name}" for name in self._files.names(KVM_DIR)}
        self._folders = {pid: named.get(str(pid)) for pid in pids}
        self._last = {pid: last for pid, last in self._last.items() if self._folders.get(pid)}
        self._rates = {pid: rates for pid, rates in self._rates.items() if pid in self._last}

    def _count(self, pid: int, now: float) -> None:
        if not (folder := self._folders[pid]):
            return
        counts = [self._files.integer(f"{folder}/{name}") for name in _COUNTERS]
        then, before = self._last.get(pid, (now, counts))
        self._last[pid] = now, counts
        if now > then:
            self._rates[pid] = [_rate(old, new, now - then) for old, new in zip(before, counts, strict=True)]


def _rate(old: int | None, new: int | None, seconds: float) -> float | None:
    """Root may clear a counter at any time."""
    return (new - old) / seconds if old is not None and new is not None and 0 <= old <= new < 1 << 64 else None


def _waits(vm: Vm, threads: Mapping[int, ThreadRates]) -> tuple[float | None, float | None]:
    """KVM reports a vCPU thread's wait to the guest as steal time."""
    vcpus = (threads.get(thread.tid) for thread in vm.threads if thread.role == "vcpu")
    waits = [own.wait for own in vcpus if own and own.wait is not None]
    return (sum(waits) / len(waits), max(waits)) if waits else (None, None)
