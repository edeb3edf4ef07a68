"""The machine's CPUs: which are online and isolated now, and how they are arranged."""

from contextlib import suppress
from dataclasses import replace

from tuitune.discover.irq.interrupts import read_interrupts
from tuitune.discover.sysfs import CPU_DIR, numbered
from tuitune.model.boot_options import parse_boot_options
from tuitune.model.cpus import MAX_CPUS, CpuSet
from tuitune.model.errors import InputError
from tuitune.model.topology import Cpu, Topology
from tuitune.system.base import System
from tuitune.system.files import Files


def read_online_cpus(system: System) -> CpuSet:
    """Recordings often lack the one file that says so."""
    files = system.files
    if online := files.cpus(f"{CPU_DIR}/online"):
        return online
    listed = [cpu for cpu in numbered(files, CPU_DIR, "cpu") if cpu < MAX_CPUS]
    online = frozenset(cpu for cpu in listed if files.text(f"{CPU_DIR}/cpu{cpu}/online") != "0")
    online -= files.cpus(f"{CPU_DIR}/offline") or frozenset()
    # An offline CPU keeps its folder and loses its topology.
    arranged = frozenset(cpu for cpu in online if files.exists(f"{CPU_DIR}/cpu{cpu}/topology"))
    return arranged or frozenset(read_interrupts(system).cpus) or online


def read_bare_topology(files: Files, online: CpuSet) -> Topology:
    """Enough to check a CPU list."""
    return _with_state(Topology(tuple(Cpu(cpu) for cpu in sorted(online))), files)


def read_topology(system: System, online: CpuSet) -> Topology:
    if xml := system.services.lstopo():
        from tuitune.discover.cpu.hwloc import parse_lstopo

        with suppress(InputError):
            topology = parse_lstopo(xml).topology
            # Otherwise a CPU came or went since lstopo looked.
            if topology.online == online:
                return _with_state(topology, system.files)
    from tuitune.discover.cpu.sysfs_topology import read_sysfs_topology

    return _with_state(read_sysfs_topology(system.files, online), system.files)


def _with_state(topology: Topology, files: Files) -> Topology:
    present = files.cpus(f"{CPU_DIR}/present") or frozenset(numbered(files, CPU_DIR, "cpu"))
    booted = parse_boot_options(files.text("/proc/cmdline") or "")
    return replace(
        topology,
        offline=present - topology.online,
        isolated=_set_at_boot(files, "isolated", booted.domain) & topology.online,
        nohz_full=_set_at_boot(files, "nohz_full", booted.nohz_full) & topology.online,
    )


def _set_at_boot(files: Files, name: str, at_boot: CpuSet | None) -> CpuSet:
    """A running kernel has no nohz_full file only if it ignored the parameter; a recording may have left both out."""
    if files.exists(f"{CPU_DIR}/{name}") or files.exists(f"{CPU_DIR}/isolated"):
        return files.cpus(f"{CPU_DIR}/{name}") or frozenset()
    return at_boot or frozenset()
