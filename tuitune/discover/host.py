"""The host as a whole, and each CPU's power settings."""

import re
from collections.abc import Iterable, Mapping

from tuitune.discover.memory.nodes import read_hugepages
from tuitune.discover.sysfs import CPU_DIR, cpu_mask, numbered
from tuitune.model.host import CpuPower, Host, IdleState, Irqbalance
from tuitune.system.base import System
from tuitune.system.files import Files

# The real uid too, because a set-uid program can be started under any name.
_ROOT = re.compile(r"^Uid:\s+0\s+0\s", re.MULTILINE)
_CLOCKS = {"kvm-clock": "kvm", "hyperv_clocksource": "hyperv", "xen": "xen"}
_VENDORS = {"QEMU": "qemu", "VMware, Inc.": "vmware"}


def read_identity(files: Files) -> Host:
    banner = (files.text("/proc/version") or "").split()
    kernel = files.text("/proc/sys/kernel/osrelease") or (banner[2] if len(banner) > 2 else None)
    return Host(files.text("/proc/sys/kernel/hostname") or None, kernel)


def with_irq_policy(host: Host, system: System, daemons: Iterable[int]) -> Host:
    """`daemons` are the processes named irqbalance. Any user can start one of those, so only root's counts."""
    pid = min((pid for pid in daemons if _ROOT.search(system.files.text(f"/proc/{pid}/status") or "")), default=None)
    return host._replace(
        default_irq_cpus=cpu_mask(system.files, "/proc/irq/default_smp_affinity"),
        irqbalance=None if pid is None else Irqbalance(pid, system.services.irqbalance_bans(pid)),
    )


def with_settings(host: Host, files: Files) -> Host:
    idle = f"{CPU_DIR}/cpuidle"
    return host._replace(
        cmdline=files.text("/proc/cmdline"),
        hypervisor=_hypervisor(files),
        hugepages=read_hugepages(files),
        halt_poll_ns=files.integer("/sys/module/kvm/parameters/halt_poll_ns"),
        idle_driver=files.text(f"{idle}/current_driver"),
        idle_governor=files.text(f"{idle}/current_governor") or files.text(f"{idle}/current_governor_ro"),
        haltpoll=_texts(files, "/sys/module/haltpoll/parameters"),
        mitigations=_texts(files, f"{CPU_DIR}/vulnerabilities"),
    )


def read_power(files: Files, cpus: Iterable[int], known: Mapping[int, CpuPower]) -> dict[int, CpuPower]:
    """Reading an energy preference can interrupt its CPU, so a `known` one stands until the governor changes."""
    return {cpu: _cpu_power(files, f"{CPU_DIR}/cpu{cpu}", known.get(cpu)) for cpu in sorted(cpus)}


def _cpu_power(files: Files, folder: str, known: CpuPower | None) -> CpuPower:
    states = tuple(_idle_state(files, folder, number) for number in numbered(files, f"{folder}/cpuidle", "state"))
    governor = files.text(f"{folder}/cpufreq/scaling_governor")
    if governor is None:
        return CpuPower(states)
    if known and known.governor == governor:
        return known._replace(idle_states=states)
    return CpuPower(
        states,
        governor,
        tuple((files.text(f"{folder}/cpufreq/scaling_available_governors") or "").split()),
        files.text(f"{folder}/cpufreq/energy_performance_preference"),
        tuple((files.text(f"{folder}/cpufreq/energy_performance_available_preferences") or "").split()),
        frozenset(int(cpu) for cpu in re.findall(r"[0-9]{1,4}", files.text(f"{folder}/cpufreq/related_cpus") or "")),
    )


def _idle_state(files: Files, cpu_folder: str, number: int) -> IdleState:
    folder = f"{cpu_folder}/cpuidle/state{number}"
    name = files.text(f"{folder}/name") or f"state{number}"
    return IdleState(number, name, files.integer(f"{folder}/latency") or 0, bool(files.integer(f"{folder}/disable")))


def _hypervisor(files: Files) -> str | None:
    clocks = (files.text("/sys/devices/system/clocksource/clocksource0/available_clocksource") or "").split()
    by_clock = (name for prefix, name in _CLOCKS.items() if any(clock.startswith(prefix) for clock in clocks))
    return next(by_clock, None) or _VENDORS.get(files.text("/sys/class/dmi/id/sys_vendor") or "")


def _texts(files: Files, folder: str) -> dict[str, str]:
    return {name: text for name in sorted(files.names(folder)) if (text := files.text(f"{folder}/{name}")) is not None}
