"""What each IRQ and thread asks of a CPU, as measured. It does not depend on where a layout puts them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq, Nic
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.rates import BUSY_IRQ_RATE, BUSY_LOAD, CpuRates, NicRates, Rates
from tuitune.settings.calculator import fixed_delay, irq_ceiling

_FEW_IRQS = 10
_BUSY_PACKETS = 1000
_BUSY_SOFTIRQ = 0.1
# Without IRQ time accounting, softirq time can read zero under load.
_LEAST_SECONDS_PER_IRQ = 1e-6


@dataclass(frozen=True, eq=False)
class Workload:
    """Demands are in CPUs. Without rates there are none, and `interrupts` holds the totals since boot."""

    inventory: Inventory  # the one that the rates were measured on
    rates: Rates

    @property
    def assumption(self) -> str:
        if self.rates.seconds:
            return f"the load of the last {self.rates.seconds:.{0 if self.rates.seconds >= 1 else 1}f} s"
        return "the interrupts counted since boot" if self.interrupts else "no load, since none was recorded"

    @cached_property
    def interrupts(self) -> Mapping[int, float]:
        """By IRQ number: a second, or since boot where there are no rates."""
        if self.rates.seconds:
            return self.rates.irqs
        return {irq.number: total for irq in self.inventory.irqs if (total := self.rates.irq_total(irq.number))}

    @cached_property
    def demands(self) -> Mapping[HopKey, float]:
        """A thread's is its running and waiting, and an IRQ's is its share of its CPU's softirq time."""
        return self._thread_demands | {("irq", number): time for number, time in self._softirq_by_irq.items()}

    @cached_property
    def busy(self) -> Mapping[HopKey, int]:
        """Each busy hop's place in an order from the busiest."""
        paces = {("irq", number): rate for number, rate in self.rates.irqs.items() if self._is_busy_irq(number, rate)}
        paces |= {("irq", number): math.inf for number in self.rates.polled}
        paces |= {key: demand for key, demand in self._thread_demands.items() if demand >= BUSY_LOAD}
        order = sorted(paces.keys() & self.inventory.hops.keys(), key=lambda key: (-paces[key], key[1]))
        return {key: place for place, key in enumerate(order)}

    @cached_property
    def unowned_softirq(self) -> Mapping[int, float]:
        """By CPU: what no IRQ explains, such as RPS and timers. It stays where it is."""
        owned = dict.fromkeys(self.rates.cpus, 0.0)
        for number, time in self._softirq_by_irq.items():
            if (cpu := self._cpu_of(number)) in owned:
                owned[cpu] += time
        return {cpu: max(0.0, (rates.softirq_load or 0.0) - owned[cpu]) for cpu, rates in self.rates.cpus.items()}

    @cached_property
    def background(self) -> Mapping[CpuSet, float]:
        """Load of no known thread, by the CPUs that it can use. Pinned processes are known, so it is taken to float."""
        topology = self.inventory.topology
        unknown = {cpu: (rates.load or 0.0) - (rates.softirq_load or 0.0) for cpu, rates in self.rates.cpus.items()}
        for _, tid in self._thread_demands:
            thread = self.rates.threads[tid]
            unknown[thread.cpu] = unknown.get(thread.cpu, 0.0) - thread.load
        # A thread has run on more CPUs than its last, so only the sum means anything.
        floating = {topology.unpinned: sum(unknown.get(cpu, 0.0) for cpu in topology.unpinned)}
        isolated = {frozenset({cpu}): unknown.get(cpu, 0.0) for cpu in topology.online - topology.unpinned}
        return {cpus: load for cpus, load in (floating | isolated).items() if load > 0}

    def growth(self, irq: Irq, nic: Nic) -> float:
        """How many times as often a queue would interrupt with this port's coalescing, at most one for each packet.

        Its softirq time is taken to grow alike, which errs on the safe side. A longer delay is not counted on.
        """
        before, rate = self.inventory.nic_by_name.get(nic.name), self.rates.irqs.get(irq.number)
        direction = irq.direction or "rx"
        usecs = fixed_delay(nic, direction)
        if before is None or not rate or irq.queue is None or usecs is None:
            return 1.0
        if (earlier := fixed_delay(before, direction)) is not None and earlier <= usecs:
            return 1.0
        port = self.rates.nics.get(nic.name, NicRates())
        packets = {"rx": port.rx_packets, "tx": port.tx_packets, None: port.rx_packets + port.tx_packets}
        own = packets[irq.direction] * rate / self._port_rates[nic.name, irq.direction]
        return max(1.0, min(own, irq_ceiling(usecs) if usecs else math.inf) / rate)

    @cached_property
    def _thread_demands(self) -> dict[HopKey, float]:
        # More CPUs would not end the waiting of a thread that its quota holds back.
        throttled = {pid for each in self.rates.throttled for pid in each.pids}
        demands = {}
        for tid, rates in self.rates.threads.items():
            thread = self.inventory.hops.get(("thread", tid)) if rates.demand else None
            # ksoftirqd's time is softirq time, and counted there.
            if thread and not isinstance(thread, Irq) and not thread.name.startswith("ksoftirqd/"):
                demands[thread.key] = 1.0 if thread.is_pmd else rates.load if thread.pid in throttled else rates.demand
        return demands

    @cached_property
    def _softirq_by_irq(self) -> dict[int, float]:
        """A CPU's softirq time is shared among its busy queues or, where it has none, its other busy IRQs."""
        on_cpu: dict[int | None, list[Irq]] = {}
        for key in self.busy:
            if isinstance(irq := self.inventory.hops[key], Irq):
                on_cpu.setdefault(self._cpu_of(irq.number), []).append(irq)
        times: dict[int, float] = {}
        for cpu, irqs in on_cpu.items():
            rates = {irq.number: max(self.rates.irqs.get(irq.number, 0.0), BUSY_IRQ_RATE) for irq in irqs}
            sharing = {irq.number for irq in irqs if irq.queue is not None} or set(rates)
            counted = self.rates.cpus.get(-1 if cpu is None else cpu, CpuRates()).softirq_load or 0.0
            each = max(counted / sum(rates[number] for number in sharing), _LEAST_SECONDS_PER_IRQ)
            times |= {n: rate * (each if n in sharing else _LEAST_SECONDS_PER_IRQ) for n, rate in rates.items()}
        return times

    def _cpu_of(self, number: int) -> int | None:
        irq = self.inventory.hops[("irq", number)]
        cpus = (irq.effective if isinstance(irq, Irq) else None) or irq.allowed or ()
        return self.rates.irq_cpu.get(number, min(cpus) if len(cpus) == 1 else None)

    @cached_property
    def _port_rates(self) -> Mapping[tuple[str | None, str | None], float]:
        """The interrupts of each port's queues in one direction, and under None in all."""
        sums: Counter[tuple[str | None, str | None]] = Counter()
        for number, rate in self.rates.irqs.items():
            if isinstance(irq := self.inventory.hops.get(("irq", number)), Irq) and irq.queue is not None:
                sums.update({(irq.nic, direction): rate for direction in {irq.direction, None}})
        return sums

    def _is_busy_irq(self, number: int, rate: float) -> bool:
        """Coalescing or a slow machine can hide much work behind few interrupts."""
        if not _FEW_IRQS <= rate < BUSY_IRQ_RATE:
            return rate >= BUSY_IRQ_RATE
        irq = self.inventory.hops.get(("irq", number))
        if not isinstance(irq, Irq) or irq.nic is None or irq.queue is None:
            return False
        port, share = self.rates.nics.get(irq.nic, NicRates()), rate / self._port_rates[irq.nic, None]
        softirq = self.rates.cpus.get(self.rates.irq_cpu.get(number, -1), CpuRates()).softirq_load or 0.0
        return share * (port.rx_packets + port.tx_packets) >= _BUSY_PACKETS or share * softirq >= _BUSY_SOFTIRQ
