"""The simulated machines by name."""

import time
from collections.abc import Callable

from tuitune.model.errors import InputError, did_you_mean
from tuitune.simulator.demos import machines
from tuitune.simulator.kernel.machine import Kernel
from tuitune.system.memory import MemorySystem

DEMOS = {
    "proxmox": "a Proxmox host whose database VM waits on NVMe/TCP storage",
    "lab100g": "one TCP stream at 100 Gb/s, with iperf3 on the busy queue's core",
    "newbuild": "the same machine on its first day, with a badly seated, hot card",
    "sriov": "a 100 Gb card shared with a VM through switchdev, left on one channel",
    "dpdk": "Open vSwitch with DPDK, polling on a pinned vCPU's core",
    "gigabit": "a small router that takes an interrupt for every jumbo frame",
    "epyc": "512 CPUs, 3,000 IRQs and 60 VMs",
}
_MACHINES: dict[str, Callable[[machines.Clock], Kernel]] = {name: getattr(machines, name) for name in DEMOS}


def open_demo(name: str, clock: machines.Clock = time.monotonic) -> MemorySystem:
    chosen = name.strip().lower()
    if chosen not in DEMOS:
        raise InputError(f"there is no demo {name!r} among {', '.join(DEMOS)}{did_you_mean(chosen, DEMOS)}")
    return _MACHINES[chosen](clock).system
