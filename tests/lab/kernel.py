"""The kernel's state, read without tuitune, so that tests have a second opinion."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tests.lab.shell import read, run, sh

SETTING_FILES = (
    "proc/irq/default_smp_affinity",
    "sys/class/net/eth*/mtu",
    "sys/class/net/eth*/queues/*/[rx]ps_cpus",
    "sys/class/net/eth*/device/sriov_numvfs",
    "sys/class/net/eth*/device/sriov_drivers_autoprobe",
    "sys/class/net/eth*/device/virtfn*/driver_override",
    "sys/devices/system/cpu/cpu[0-9]*/cpuidle/state*/disable",
    "sys/devices/system/node/node*/hugepages/*/nr_hugepages",
    "sys/module/kvm/parameters/halt_poll_ns",
)
ALL_CPUS = frozenset(range(8))


def cpus(text):
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",") if part]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}


def irqs(pattern=".+"):
    """Handler name -> IRQ number, for names that match the regular expression."""
    names = {int(folder.name): read(folder / "actions") for folder in Path("/sys/kernel/irq").iterdir()}
    return {name: number for number, name in sorted(names.items()) if re.fullmatch(pattern, name)}


def irq(name):
    return irqs(re.escape(name))[name]


def queue_irqs(nic):
    return irqs(rf"{nic}-(TxRx|rx|tx)-\d+")


def allowed(number):
    return cpus(read(f"/proc/irq/{number}/smp_affinity_list"))


def effective(number):
    return cpus(read(f"/proc/irq/{number}/effective_affinity_list"))


def counts(number):
    """Interrupts so far, indexed by CPU."""
    return [int(count) for count in read(f"/sys/kernel/irq/{number}/per_cpu_count").split(",")]


def threads(pid):
    """Thread id -> name."""
    found = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            found[int(task.name)] = read(task / "comm")
    return found


def affinity(tid):
    return os.sched_getaffinity(tid)


def pci_address(nic):
    return Path(f"/sys/class/net/{nic}/device").resolve().name


def driver(address):
    link = Path(f"/sys/bus/pci/devices/{address}/driver")
    return link.resolve().name if link.exists() else None


def affinities(*pids, with_effective=True):
    """Every IRQ's CPUs by handler name, and those of the processes' lasting threads."""
    state = {}
    for name, number in irqs().items():
        state[f"irq {name} allowed"] = allowed(number)
        if with_effective:
            state[f"irq {name} effective"] = effective(number)
    for pid in pids:
        # QEMU's pool workers leave after ten idle seconds.
        state |= {f"thread {tid} {name}": affinity(tid) for tid, name in threads(pid).items() if name != "worker"}
    return state


def settings():
    state = {}
    for path in (path for pattern in SETTING_FILES for path in Path("/").glob(pattern)):
        # xps_cpus of a device with one queue cannot be read.
        with suppress(FileNotFoundError):
            state[str(path)] = read(path)
    for nic in (path.name for path in Path("/sys/class/net").glob("eth*")):
        for option in ("--show-coalesce", "--show-channels", "--show-ring"):
            state[f"ethtool {option} {nic}"] = run("ethtool", option, nic, status=None).stdout
        state[f"VFs of {nic}"] = re.findall(r"vf \d+ .*", sh(f"ip link show {nic}"))
    for function in Path("/sys/class/net").glob("eth*/device/virtfn*"):
        state[f"{function} driver"] = driver(function.resolve().name)
    return state


def snapshot(*pids, with_effective=True):
    """All that tuitune can change here, as a flat dictionary to compare with ==."""
    return affinities(*pids, with_effective=with_effective) | settings()
