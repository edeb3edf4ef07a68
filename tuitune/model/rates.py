"""What happened between two samples. Rates are per second and loads run from 0 to 1."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

# From these on a thread or an IRQ is busy, wherever that is said: it wants a core of its own.
BUSY_LOAD = 0.2
BUSY_IRQ_RATE = 500.0
# Below this a thread, a process or a CPU is idle: it is neither followed nor drawn.
ACTIVE_LOAD = 0.05
# A thread that waits for a CPU this much of the time is starved.
STARVED_WAIT = 0.2


class CpuRates(NamedTuple):
    load: float | None = None
    softirq_load: float | None = None
    irqs: float = 0.0  # from numbered IRQs only
    net_rx: float = 0.0
    net_tx: float = 0.0
    drops: float = 0.0
    squeezes: float = 0.0
    idle_residency: Mapping[str, float] = MappingProxyType({})  # share of the time, by state name
    timers: float | None = None  # local timer interrupts
    ipis: float | None = None
    steal: float | None = None  # the share that the hypervisor kept, where this machine is a guest
    mhz: float | None = None


class ThreadRates(NamedTuple):
    load: float
    cpu: int  # where it last ran, or waits to
    wait: float | None = None  # the share of the time that it was runnable and not running, a quota's doing included
    preemptions: float | None = None

    @property
    def demand(self) -> float:
        """The share of the time that it wanted a CPU. Given one to itself it would use between `load` and this."""
        return min(self.load + (self.wait or 0.0), 1.0)


class VmRates(NamedTuple):
    wait: float | None = None  # the mean of its vCPUs' waits, which is the steal time that the guest reports
    worst_wait: float | None = None  # of one vCPU
    exits: float | None = None  # these three are KVM's, from debugfs
    halt_polls: float | None = None
    halt_poll_successes: float | None = None


class Throttling(NamedTuple):
    """A cgroup that ran into its CPU quota."""

    cgroup: str  # as in /proc/PID/cgroup
    quota: float  # in CPUs
    share: float  # of the time that it was held back
    pids: tuple[int, ...]  # the processes in or below it whose threads waited

    @property
    def label(self) -> str:
        """The cgroup, with a container's id cut to the twelve digits that its manager shows."""
        return re.sub(r"([0-9a-f]{12})[0-9a-f]{52}", r"\1...", self.cgroup)


class NicRates(NamedTuple):
    rx_packets: float = 0.0
    tx_packets: float = 0.0
    rx_bits: float = 0.0
    tx_bits: float = 0.0
    drops: float = 0.0


@dataclass(frozen=True)
class Rates:
    seconds: float = 0.0  # zero until there are two samples, and then every rate is unknown
    irqs: Mapping[int, float] = field(default_factory=dict)  # quiet IRQs are left out
    irq_cpu: Mapping[int, int] = field(default_factory=dict)  # where an IRQ's counts last rose
    # Since boot, by IRQ and then by the CPUs that have counted. A source without rates has these too.
    irq_counts: Mapping[int, Mapping[int, int]] = field(default_factory=dict, compare=False, repr=False)
    polled: frozenset[int] = frozenset()  # IRQs that are quiet because NAPI keeps polling their busy queue
    cpus: Mapping[int, CpuRates] = field(default_factory=dict)
    threads: Mapping[int, ThreadRates] = field(default_factory=dict)
    processes: Mapping[int, float] = field(default_factory=dict)  # load by pid; idle ones are left out
    nics: Mapping[str, NicRates] = field(default_factory=dict)
    vms: Mapping[int, VmRates] = field(default_factory=dict)  # by pid
    throttled: tuple[Throttling, ...] = ()  # worst first

    def irq_total(self, number: int) -> int:
        return sum(self.irq_counts.get(number, {}).values())
