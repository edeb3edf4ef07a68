"""A workload on the machine as it is, or as a layout would leave it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tuitune.advice.load.cpus import OVERCOMMITTED, CpuLoad, balance, smt_losses
from tuitune.advice.load.workload import Workload
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop, HopKey, Inventory


class Overload(NamedTuple):
    """CPUs that are asked for more than they have, by work that can go nowhere else."""

    cpus: CpuSet
    demand: float  # in CPUs
    hops: tuple[Hop, ...]  # the most demanding first


@dataclass(frozen=True, eq=False)
class Load:
    workload: Workload
    inventory: Inventory

    def demand(self, hop: Hop) -> float:
        """In CPUs. A queue's follows the coalescing that the layout gives its port."""
        measured = self.workload.demands.get(hop.key, 0.0)
        is_retuned = self.inventory.nics is not self.workload.inventory.nics
        if is_retuned and measured and isinstance(hop, Irq) and (nic := self.inventory.nic_by_name.get(hop.nic or "")):
            return measured * self.workload.growth(hop, nic)
        return measured

    def cpu_of(self, hop: Hop) -> int | None:
        """Where it runs, or for a staged or pending move where it will. None where that is anyone's guess."""
        rates, topology = self.workload.rates, self.inventory.topology
        if isinstance(hop, Irq):
            is_single = hop.effective and len(hop.effective) == 1
            seen = next(iter(hop.effective or ())) if is_single else rates.irq_cpu.get(hop.number)
        else:
            seen = thread.cpu if (thread := rates.threads.get(hop.tid)) else None
        if seen in topology.online and (hop.allowed is None or seen in hop.allowed):
            return seen
        usable = (hop.allowed or frozenset()) & topology.online
        return min(usable) if usable and usable.issubset(topology.core_of[min(usable)]) else None

    def shared_over(self, hop: Hop) -> CpuSet:
        """An IRQ fires on one CPU. A thread goes wherever its mask has room, but is not balanced onto isolated CPUs."""
        if isinstance(hop, Irq) and (cpu := self.cpu_of(hop)) is not None:
            return frozenset({cpu})
        if hop.allowed not in self._balanced:
            topology = self.inventory.topology
            usable = (hop.allowed or topology.online) & topology.online
            self._balanced[hop.allowed] = usable - topology.isolated or usable or topology.unpinned
        return self._balanced[hop.allowed]

    @cached_property
    def cpus(self) -> Mapping[int, CpuLoad]:
        """For every online CPU."""
        topology, softirq, demands = self.inventory.topology, self._softirq, self.demands
        losses = smt_losses(demands, set(topology.core_of.values()))
        return {
            cpu: CpuLoad(demands[cpu] - softirq[cpu], softirq[cpu], losses.get(cpu, 0.0), self.interrupts[cpu])
            for cpu in sorted(topology.online)
        }

    @cached_property
    def demands(self) -> Mapping[int, float]:
        """By CPU."""
        return balance(self._softirq, self._by_mask("thread", self.workload.background))

    @cached_property
    def _softirq(self) -> Mapping[int, float]:
        unowned = self.workload.unowned_softirq
        return balance({cpu: unowned.get(cpu, 0.0) for cpu in self.inventory.topology.online}, self._by_mask("irq", {}))

    @cached_property
    def interrupts(self) -> Mapping[int, float]:
        """By CPU."""
        on_cpu = dict.fromkeys(self.inventory.topology.online, 0.0)
        for number, count in self.workload.interrupts.items():
            if isinstance(irq := self.inventory.hops.get(("irq", number)), Irq):
                for cpu, share in self.shares(irq).items():
                    on_cpu[cpu] += count * share
        return on_cpu

    def shares(self, irq: Irq) -> Mapping[int, float]:
        """Where it fires. One whose CPU is unknown does so where it has counted, or else evenly over its mask."""
        cpus = self.shared_over(irq)
        counted = self.workload.rates.irq_counts.get(irq.number, {}) if len(cpus) > 1 else {}
        if counted and cpus.issuperset(counted):
            total = sum(counted.values())
            return {cpu: count / total for cpu, count in counted.items()}
        return dict.fromkeys(cpus, 1 / len(cpus))

    @cached_property
    def overloads(self) -> list[Overload]:
        """Overcommitted CPUs that share work are one overload. The worst comes first."""
        full = frozenset(cpu for cpu, demand in self.demands.items() if demand > OVERCOMMITTED)
        confined = [hop for hop in self.working.values() if self.shared_over(hop) <= full] if full else []
        groups = {cpu: frozenset({cpu}) for cpu in full}
        for mask in {self.shared_over(hop) for hop in confined}:
            merged = mask.union(*(groups[cpu] for cpu in mask))
            groups.update(dict.fromkeys(merged, merged))
        confined.sort(key=lambda hop: (-self.demand(hop), hop.key))
        found = [
            Overload(
                cpus,
                sum(self.demands[cpu] for cpu in cpus),
                tuple(hop for hop in confined if self.shared_over(hop) <= cpus),
            )
            for cpus in set(groups.values())
        ]
        return sorted(found, key=lambda each: (-each.demand / len(each.cpus), min(each.cpus)))

    def _by_mask(self, kind: str, others: Mapping[CpuSet, float]) -> dict[CpuSet, float]:
        demands = defaultdict(float, others)
        for key, hop in self.working.items():
            if key[0] == kind:
                demands[self.shared_over(hop)] += self.demand(hop)
        return demands

    @cached_property
    def working(self) -> Mapping[HopKey, Hop]:
        """The IRQs and threads that have a demand."""
        hops = self.inventory.hops
        return {key: hops[key] for key in self.workload.demands if key in hops}

    @cached_property
    def _balanced(self) -> dict[CpuSet | None, CpuSet]:
        return {}
