"""What would keep each source off the watched cores."""

from collections.abc import Sequence
from functools import cached_property

from tuitune.model.boot_options import parse_boot_options
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop, Inventory
from tuitune.model.layout import Layout, Placement, SettingKey
from tuitune.model.matching import match
from tuitune.model.naming import selector_for
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread
from tuitune.noise.causes import RESCHEDULE
from tuitune.noise.result import Cause, Remedy

_WITH_THE_TICK = ("TIMER", "HRTIMER", "SCHED")


class Remedies:
    def __init__(self, inventory: Inventory, cores: CpuSet, workload: Sequence[Thread], pinned: set[int]) -> None:
        self._inventory, self._cores, self._workload, self._pinned = inventory, cores, workload, pinned
        self._booted = parse_boot_options(inventory.host.cmdline or "")
        self._list = format_cpus(cores)
        topology = inventory.topology
        threads = (thread for process in inventory.processes if not process.kernel for thread in process.threads)
        # Where the noise goes must not be someone else's quiet core.
        claimed = {cpu for thread in threads if thread.allowed and len(thread.allowed) <= 2 for cpu in thread.allowed}
        others = topology.open_cpus - cores
        self._elsewhere = others.difference(*(topology.core_of.get(cpu, ()) for cpu in claimed)) or others

    def against(self, cause: Cause, hop: Hop | None) -> Remedy | None:
        if cause.kind == "thread":
            return self._for_thread(cause, hop if isinstance(hop, Thread) else None)
        if isinstance(hop, Irq):
            return self._for_irq(hop)
        if cause.kind == "timer":
            return self._boot_with("nohz_full=", self._booted.nohz_full, "the tick stops only for a lone thread")
        if cause.kind == "softirq":
            if cause.name == "RCU":
                return self._boot_with("rcu_nocbs=", self._booted.rcu_nocbs or self._booted.nohz_full)
            return Remedy("comes with the timer" if cause.name in _WITH_THE_TICK else "follows its IRQ, or RPS")
        return Remedy("comes with each wake-up") if cause == RESCHEDULE else None

    def _for_irq(self, irq: Irq) -> Remedy | None:
        if irq.movable is False:
            return self._boot_with("isolcpus=managed_irq,", self._booted.managed_irq, "follows I/O from this CPU")
        # Its consumer is likely to be here, so it stays as near as it can.
        topology, cpu = self._inventory.topology, min((irq.effective or self._cores) & self._cores or self._cores)
        areas = (topology.domain_of[cpu].cpus, topology.nodes[topology.by_id[cpu].node], topology.online)
        return self._moving(irq, next(filter(None, (self._elsewhere & area for area in areas)), frozenset()))

    def _for_thread(self, cause: Cause, thread: Thread | None) -> Remedy | None:
        if cause.name.startswith("kworker/u"):
            return Remedy("narrow /sys/devices/virtual/workqueue/cpumask")
        if cause.name.startswith("kworker/") or (thread and not thread.movable):
            return Remedy("bound to this CPU")
        if thread is None:
            return self._clearing
        if thread.role in ("vcpu", "iothread") and not self._workload:
            return Remedy("it floats; suggest pins it")  # a clearing would drive out what the core may be meant for
        if thread.tid not in self._pinned and not self._inventory.process_by_pid[thread.pid].kernel:
            return self._clearing
        # It stays on its node, where its memory is likely to be.
        topology, allowed = self._inventory.topology, thread.allowed or self._cores
        near = frozenset().union(*(cpus for cpus in topology.nodes.values() if cpus & allowed))
        return self._moving(thread, self._elsewhere & near & (thread.cpuset or near))

    def _moving(self, hop: Hop, cpus: CpuSet) -> Remedy | None:
        if not cpus:
            return None
        text, selector = f"pin it to {format_cpus(cpus)}", self._selector_of(hop)
        if selector is None or any(each in self._workload for each in match(selector, self._inventory)):
            return Remedy(text)
        return Remedy(text, Layout({selector: _on(cpus)}))

    def _selector_of(self, hop: Hop) -> Selector | None:
        """None where it would take along namesakes that are somewhere else."""
        selector = selector_for(hop, self._inventory)
        return selector if all(each.allowed == hop.allowed for each in match(selector, self._inventory)) else None

    @cached_property
    def _clearing(self) -> Remedy | None:
        if not self._inventory.topology.unpinned - self._cores:
            return None
        # A pin outranks a clearing, so the workload's are repeated.
        text, kept = f"clear CPU {self._list}", {}
        for thread in self._workload:
            if (selector := self._selector_of(thread)) is None:
                return Remedy(text)
            kept[selector] = _on(thread.allowed or self._cores)
        return Remedy(text, Layout(kept, {SettingKey("cpu", self._list, "clear"): True}))

    def _boot_with(self, option: str, present: CpuSet | None, otherwise: str = "") -> Remedy | None:
        if self._cores <= (present or CpuSet()):
            return Remedy(otherwise) if otherwise else None
        if 0 in self._cores:
            return None  # the boot CPU keeps time and does the housekeeping
        return Remedy(f"boot with {option}{format_cpus(self._cores.union(present or ()))}")


def _on(cpus: CpuSet) -> Placement:
    return Placement(tuple(sorted(cpus)))
