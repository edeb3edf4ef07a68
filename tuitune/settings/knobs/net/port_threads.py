"""The kernel threads that serve a port. A driver that restarts makes new ones, without their pins and priorities."""

import re
from dataclasses import dataclass

from tuitune.discover.net.port_identity import read_identities
from tuitune.discover.sysfs import NET_DIR
from tuitune.discover.tasks.threads import list_ids, parse_stat, read_allowed, read_process_stat
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.settings.knobs.base import Kept, Value
from tuitune.settings.knobs.file_table import TableKnob
from tuitune.settings.knobs.net.base import PortKnob, at_port
from tuitune.system.base import System
from tuitune.system.files import Files


@dataclass(frozen=True)
class PortThreads(PortKnob, TableKnob):
    """Each is known by its place among the port's threads, since its id and name do not last."""

    kind = "port-threads"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return _read_values(system.files, self.threads(system, nic))

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        threads = self.threads(system, nic)
        now = _read_values(system.files, threads)
        for name, tid in threads.items():
            cpus, scheduling = (value.get(key, now.get(key)) for key in (f"{name} CPUs", f"{name} scheduling"))
            if cpus != now.get(f"{name} CPUs"):
                system.control.set_affinity(tid, parse_cpus(cpus))
            if scheduling != now.get(f"{name} scheduling"):
                system.control.set_scheduling(tid, *map(int, scheduling.split()))

    def reinstate(self, system: System, original: Value) -> None:
        if self.read(system).keys() == original.keys():
            self.restore(system, original)

    def threads(self, system: System, nic: str) -> dict[str, int]:
        files = system.files
        has_napi_threads = files.text(f"{NET_DIR}/{nic}/threaded") not in (None, "0")
        has_irq_threads = files.exists("/sys/kernel/realtime") or "threadirqs" in (files.text("/proc/cmdline") or "")
        if not (has_napi_threads or has_irq_threads):
            return {}
        stats = {pid: read_process_stat(files, pid) for pid in list_ids(files, "/proc")}
        names = {pid: stat.name for pid, stat in stats.items() if stat and stat.kernel}
        napi = (system.network.napi_threads(nic) or self._napi_by_name(names, nic)) if has_napi_threads else []
        vectors = "|".join(files.names(f"{NET_DIR}/{nic}/device/msi_irqs")) or "none"
        irq = _numbered(names, rf"irq/({vectors})-.*")
        kinds = {"NAPI": napi, "IRQ": irq}
        return {f"{kind} thread {place}": tid for kind, tids in kinds.items() for place, tid in enumerate(tids)}

    def _napi_by_name(self, names: dict[int, str], nic: str) -> list[int]:
        """A thread keeps the name that its port had when it started, and another port may have had it since."""
        now, then = (_numbered(names, rf"napi/{re.escape(name)}-([0-9]+)") for name in (nic, self.port.name))
        if then or nic == self.port.name:
            return then
        # They were made anew since the port was renamed, so theirs is the last unbroken run of NAPI ids.
        ids = [int(names[tid].rpartition("-")[2]) for tid in now]
        return now[max((place for place in range(1, len(ids)) if ids[place] > ids[place - 1] + 1), default=0) :]


def napi_threads_with(system: System, tid: int) -> Kept:
    """Those of the port that this NAPI thread serves. They stand in for it once a reset has replaced it."""
    tables = (PortThreads(port) for port in read_identities(system) if port.device)
    return [
        (table, f"{table.port.name} threads")
        for table in tables
        if tid in table.threads(system, table.port.name).values()
    ]


def _read_values(files: Files, threads: dict[str, int]) -> dict[str, str]:
    values = {}
    for name, tid in threads.items():
        stat = parse_stat(files.read(f"/proc/{tid}/stat"))
        assert stat, "the kernel wrote it"
        values[f"{name} scheduling"] = f"{stat.policy} {stat.priority} {stat.nice}"
        # An IRQ's thread follows its IRQ.
        if name.startswith("NAPI") and (allowed := read_allowed(files, tid, tid)):
            values[f"{name} CPUs"] = format_cpus(allowed)
    return values


def _numbered(names: dict[int, str], pattern: str) -> list[int]:
    """The threads whose names match, in the order of the number in each."""
    matches = ((re.fullmatch(pattern, name), tid) for tid, name in names.items())
    return [tid for _, tid in sorted((int(match[1]), tid) for match, tid in matches if match)]
