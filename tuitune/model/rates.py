"""What happened between two samples. Rates are per second and loads run from 0 to 1."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple


class CpuRates(NamedTuple):
    load: float | None = None
    softirq_load: float | None = None
    irqs: float = 0.0  # from numbered IRQs only
    net_rx: float = 0.0
    net_tx: float = 0.0
    drops: float = 0.0
    squeezes: float = 0.0
    idle_residency: Mapping[str, float] = MappingProxyType({})  # share of the time, by state name


class ThreadRates(NamedTuple):
    load: float
    cpu: int  # where it last ran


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
    polled: frozenset[int] = frozenset()  # IRQs that are quiet because NAPI keeps polling their busy queue
    cpus: Mapping[int, CpuRates] = field(default_factory=dict)
    threads: Mapping[int, ThreadRates] = field(default_factory=dict)
    processes: Mapping[int, float] = field(default_factory=dict)  # load by pid; idle ones are left out
    nics: Mapping[str, NicRates] = field(default_factory=dict)
