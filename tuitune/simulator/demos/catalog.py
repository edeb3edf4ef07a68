"""The simulated machines by name."""

import time

from tuitune.model.errors import InputError, did_you_mean
from tuitune.simulator.demos import machines
from tuitune.system.memory import MemorySystem

_MACHINES = {
    machines.proxmox: "a Proxmox host whose database VM waits on NVMe/TCP storage",
    machines.lab100g: "one TCP stream at 100 Gb/s, with iperf3 on the busy queue's core",
    machines.newbuild: "the same machine on its first day, with a badly seated, hot card",
    machines.sriov: "a 100 Gb card shared with a VM through switchdev, left on one channel",
    machines.dpdk: "Open vSwitch with DPDK, polling on a pinned vCPU's core",
    machines.gigabit: "a small router that takes an interrupt for every jumbo frame",
    machines.gaming: "a desktop VM with a GPU, floating over two unequal CCDs beside a compile job",
    machines.epyc: "512 CPUs, 3,000 IRQs and 60 VMs",
}
DEMOS = {build.__name__: summary for build, summary in _MACHINES.items()}


def open_demo(name: str, clock: machines.Clock = time.monotonic) -> MemorySystem:
    chosen = name.strip().lower()
    if chosen not in DEMOS:
        raise InputError(f"there is no demo {name!r} among {', '.join(DEMOS)}{did_you_mean(chosen, DEMOS)}")
    return next(build for build in _MACHINES if build.__name__ == chosen)(clock).system
