"""Everything that bears on how the guest behaves, read without tuitune.

    before = wide_snapshot()
    ...
    assert_unchanged(before)

What is left out is a counter, a timer or an id, and has its reason beside it. Never leave out more to pass a test.
"""

import os
import re
import time
from collections import Counter
from contextlib import ExitStack, suppress
from glob import glob

from tests.lab.shell import require_guest, write
from tests.lab.snapshot_files import content, tree
from tests.lab.snapshot_network import networks

ABSENT = "(absent)"
# Links, bonds and duplicate address detection take a few seconds to recover from a reset.
SETTLING_SECONDS = 10
LINES_A_FOLDER = 2
KERNEL_THREAD = 0x00200000
FILES = (
    "/proc/irq/default_smp_affinity",
    "/proc/sys/kernel/numa_balancing",
    "/proc/sys/kernel/sched_*",
    "/proc/sys/vm/nr_*hugepages*",
    "/sys/devices/system/cpu/online",
    "/sys/devices/system/cpu/smt/control",
    "/sys/devices/system/cpu/cpuidle/current_*",
    "/sys/devices/system/cpu/cpu[0-9]*/cpuidle/state*/disable",
    "/sys/devices/system/cpu/cpu[0-9]*/power/pm_qos_resume_latency_us",
    "/sys/devices/system/node/node*/hugepages/*/nr_hugepages",
    "/sys/devices/system/node/node*/hugepages/*/surplus_hugepages",
    "/sys/devices/virtual/workqueue/cpumask",
    "/sys/devices/virtual/workqueue/*/cpumask",
    "/sys/kernel/mm/transparent_hugepage/enabled",
    "/sys/module/*/parameters/*",
)
CGROUP_FILES = (
    "cgroup.subtree_control",
    "cpu.max",
    "cpu.weight",
    "cpuset.cpus",
    "cpuset.cpus.effective",
    "cpuset.cpus.partition",
    "cpuset.mems",
)
NOT_PCI_SETTINGS = re.compile(
    r"""aer_dev_.* | runtime_\w+_time | wakeup_\w+   # counters
      | config | resource\d.* | rom | vpd           # the card's own registers and memory
      | msi_irqs | net | ptp                        # named by ids; IRQs and interfaces have their own keys
      | vfio-dev                                    # the same
      | power_state | waiting_for_supplier          # only say whether any driver has ever looked at it
    """,
    re.VERBOSE,
)


def wide_snapshot():
    """A flat dictionary to compare with ==. It first gives links that are coming up the time to do so."""
    require_guest()
    network, ports, napi_threads = networks(time.monotonic() + SETTLING_SECONDS)
    files = {path: content(path) for pattern in FILES for path in glob(pattern)}
    groups = [folder for folder, _, _ in os.walk("/sys/fs/cgroup")]
    return network | files | pci_devices() | irqs(ports) | cgroups(groups) | threads(groups, napi_threads)


def difference(before, after):
    """A line for each key that differs; empty if none does. Of a folder that came or went, only the first few."""
    lines, counts = [], Counter()
    for key in sorted(before | after):
        old, new = before.get(key, ABSENT), after.get(key, ABSENT)
        if old == new:
            continue
        if ABSENT in (old, new) and (folder := re.match(r"(.*sys(fs|ctl) \w+(/\w+/\w+/[^/]+)?)/", key)):
            counts[folder[1]] += 1
            if counts[folder[1]] > LINES_A_FOLDER:
                continue
        lines.append(f"{key}: {old} -> {new}")
    more = [f"{folder}/: {count} files came or went" for folder, count in counts.items() if count > LINES_A_FOLDER]
    return "\n".join(sorted(lines + more))


def snapshot_once_like(before):
    """The first snapshot that equals `before`, or the last one when the machine has had time to settle."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while (after := wide_snapshot()) != before and time.monotonic() < deadline:
        time.sleep(0.5)
    return after


def assert_unchanged(before):
    __tracebackhide__ = True
    if changes := difference(before, snapshot_once_like(before)):
        raise AssertionError(f"The machine has changed (before -> after):\n{changes}")


def pci_devices():
    state = {}
    for folder in glob("/sys/bus/pci/devices/*"):
        label, driver = f"pci {os.path.basename(folder)}", f"{folder}/driver"
        state[f"{label} driver"] = os.path.basename(os.readlink(driver)) if os.path.islink(driver) else None
        state[f"{label} driver_override"] = content(f"{folder}/driver_override")
        if content(f"{folder}/class").startswith("0x02"):
            state |= {f"{label} {name}": value for name, value in tree(folder, NOT_PCI_SETTINGS)}
    return state


def irqs(ports):
    """By handler, since an IRQ's number is an id. `ports` has the interface of each PCI address."""
    owners = {os.path.basename(path): path.split("/")[5] for path in glob("/sys/bus/pci/devices/*/msi_irqs/*")}
    state, seen = {}, Counter()
    for number in sorted(os.listdir("/sys/kernel/irq"), key=int):
        if not (name := content(f"/sys/kernel/irq/{number}/actions")):
            continue
        if owners.get(number) in ports:
            # A handler keeps the name that its interface had when it was requested.
            name = ports[owners[number]] + re.search(r"(-(TxRx|rx|tx)-\d+)?$", name)[0]
        seen[name] += 1
        label = f"irq {name}" + (f" #{seen[name]}" if seen[name] > 1 else "")
        state[f"{label} allowed"] = content(f"/proc/irq/{number}/smp_affinity_list")
        state[f"{label} effective"] = content(f"/proc/irq/{number}/effective_affinity_list")
        state[f"{label} hint"] = content(f"/proc/irq/{number}/affinity_hint")
    return state


def cgroups(groups):
    return {f"{group}/{name}": content(f"{group}/{name}") for group in groups for name in CGROUP_FILES}


def lasting_threads(napi_threads):
    """Thread id -> label and the fields of its stat file, from the state on."""
    found, seen = {}, Counter()
    for task in sorted(glob("/proc/[0-9]*/task/*"), key=lambda path: int(os.path.basename(path))):
        if not (stat := re.fullmatch(r"(\d+) \((.*)\) (.*)", content(f"{task}/stat"), re.DOTALL)):
            continue
        tid, name, fields = int(stat[1]), stat[2], stat[3].split()
        # Pool workers, the kernel's, QEMU's and udev's, come and go with the load. A zombie never runs again.
        if name.startswith("kworker/") or name in ("worker", "(udev-worker)") or fields[0] == "Z":
            continue
        # So do the test's own helpers, such as those that a TUI in an earlier test has left.
        if task.startswith(f"/proc/{os.getpid()}/") and tid != os.getpid():
            continue
        if int(fields[6]) & KERNEL_THREAD:
            # Drivers start these anew, under new thread, IRQ and NAPI ids.
            name = napi_threads.get(tid) or re.sub(r"^irq/\d+-", "irq/", name)
            seen[name] += 1
            found[tid] = f"thread {name}" + (f" #{seen[name]}" if seen[name] > 1 else ""), fields
        else:
            found[tid] = f"thread {tid} {name}", fields
    return found


def masks(tids):
    found = {}
    for tid in tids:
        with suppress(ProcessLookupError):
            found[tid] = sorted(os.sched_getaffinity(tid))
    return found


def masks_in_widened_cpusets(groups, present):
    """Since Linux 6.2 a thread remembers the mask that it asked for, which shows only when its cpuset grows."""
    everything = content("/sys/fs/cgroup/cpuset.cpus.effective")
    with ExitStack() as narrow_again:
        for group in groups:
            cpus = content(f"{group}/cpuset.cpus")
            if cpus and content(f"{group}/cpuset.cpus.partition") == "member":
                narrow_again.callback(write, f"{group}/cpuset.cpus", cpus)
                write(f"{group}/cpuset.cpus", everything)
        widened = masks(present)
    # Older kernels drop the pins in a cpuset that changes.
    for tid, mask in masks(present).items():
        if mask != present[tid]:
            os.sched_setaffinity(tid, present[tid])
    return widened


def threads(groups, napi_threads):
    lasting = lasting_threads(napi_threads)
    present = masks(lasting)
    group_of = {tid: group for group in groups for tid in content(f"{group}/cgroup.threads").split()}
    state = {}
    for tid, widened in masks_in_widened_cpusets(groups, present).items():
        label, fields = lasting[tid]
        state[f"{label} mask"] = present[tid]
        state[f"{label} mask in a widened cpuset"] = widened
        state[f"{label} scheduling"] = f"policy {fields[38]}, priority {fields[37]}, nice {fields[16]}"
        state[f"{label} cgroup"] = group_of.get(str(tid))
    return state
