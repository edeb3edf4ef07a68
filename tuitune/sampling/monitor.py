"""Watches a machine: one tick gives its inventory and what has happened since the last."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tuitune.discover.irq.interrupts import INTERRUPTS
from tuitune.discover.scope import OVERVIEW, Scope
from tuitune.model.devices import Irq
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.rates import Rates
from tuitune.sampling.cpus import CpuSample, cpu_rates, read_cpus
from tuitune.sampling.history import History
from tuitune.sampling.idle import IdleSampler
from tuitune.sampling.interrupts import IrqSample, IrqSampler
from tuitune.sampling.nics import NicCounts, find_polled, nic_rates, parse_net_dev
from tuitune.sampling.tasks import TaskSample, TaskSampler
from tuitune.sampling.tracker import Tracker
from tuitune.system.base import System


class Snapshot(NamedTuple):
    inventory: Inventory
    rates: Rates


class _Counters(NamedTuple):
    at: float
    cpus: CpuSample
    nics: dict[str, NicCounts]


class Monitor:
    """Reads nothing until it is first asked. Its methods block, and only one may run at a time."""

    def __init__(self, system: System, scope: Scope = OVERVIEW) -> None:
        self.history = History()
        self._system = system
        self._scope = scope
        self._followed: frozenset[HopKey] = frozenset()
        self._irqs = IrqSampler()
        self._tasks = TaskSampler(system.files)
        self._idle = IdleSampler(system.files)
        self._last: _Counters | None = None
        self._rates = Rates()

    def tick(self) -> Snapshot:
        """Rates are unknown at the first tick, and stay so for as long as the counters stand still."""
        tracker, last = self._tracker, self._last
        counters, irqs = self._read_counters()
        tasks = self._tasks.sample(tracker.inventory, tracker.stats, counters.at)
        idle = self._idle.sample(tracker.inventory.power, counters.at)
        if last is None:
            # The inventory may be much older than the first sample, which has no earlier one to show a change.
            known = {irq.number for irq in tracker.inventory.irqs}
            irqs = irqs._replace(reshaped=bool(known) and known != self._irqs.numbers())
        before = tracker.inventory
        moved = [number for number, cpu in irqs.cpus.items() if self._has_moved(number, cpu)]
        tracker.update(tasks, moved, self._followed, reshaped=irqs.reshaped)
        if tracker.inventory.irqs is not before.irqs:
            self._forget_replaced(before, tracker.inventory)
        if last and counters.at > last.at and (self._rates.seconds or irqs.changed or _has_run(last, counters)):
            seconds = counters.at - last.at
            cpus = cpu_rates(last.cpus, counters.cpus, seconds, irqs.by_cpu, idle)
            self._record(Rates(seconds, cpus=cpus, nics=nic_rates(last.nics, counters.nics, seconds)), irqs, tasks)
        elif last is None or irqs.reshaped:
            self._rates = replace(self._rates, irq_counts=self._irqs.counts)
        return Snapshot(tracker.inventory, self._rates)

    def refresh(self) -> Snapshot:
        """Discovers the machine again now, and keeps the last rates."""
        if self._is_started:
            self._tracker.rediscover(quiet=False)
        return Snapshot(self._tracker.inventory, self._rates)

    def watch(self, scope: Scope) -> Snapshot:
        """Widens what is discovered, at once."""
        self._scope = self._scope.union(scope)
        self._tracker.widen(self._scope)
        return Snapshot(self._tracker.inventory, self._rates)

    def follow(self, keys: Iterable[HopKey]) -> None:
        """Reads these hops' affinities every tick, in place of the last set. Other hops take turns."""
        self._followed = frozenset(keys)

    @cached_property
    def _tracker(self) -> Tracker:
        return Tracker(self._system, self._scope)

    @property
    def _is_started(self) -> bool:
        return "_tracker" in vars(self)

    def _read_counters(self) -> tuple[_Counters, IrqSample]:
        files = self._system.files
        cpus = read_cpus(files)
        now = self._system.now()
        nics = parse_net_dev(files.text("/proc/net/dev") or "")
        try:
            interrupts = files.read(INTERRUPTS)
        except OSError:
            interrupts = ""
        irqs = self._irqs.sample(interrupts, now - self._last.at if self._last else 0.0)
        if self._last and self._last.cpus.times.cpus != cpus.times.cpus:
            irqs = irqs._replace(reshaped=True)
        self._last = _Counters(now, cpus, nics)
        return self._last, irqs

    def _has_moved(self, number: int, cpu: int) -> bool:
        """Whether it fires elsewhere than the inventory says, and did not a tick ago."""
        if self._rates.irq_cpu.get(number) == cpu:
            return False
        irq = self._tracker.inventory.hops.get(("irq", number))
        return isinstance(irq, Irq) and cpu not in (irq.effective or irq.allowed or (cpu,))

    def _forget_replaced(self, before: Inventory, after: Inventory) -> None:
        """An IRQ's number goes to the next device that asks for one."""
        names = {irq.number: irq.name for irq in after.irqs}
        gone = {irq.number for irq in before.irqs if names.get(irq.number) != irq.name}
        for number in gone:
            self.history.forget(("irq", number))
        kept = {number: cpu for number, cpu in self._rates.irq_cpu.items() if number not in gone}
        self._rates = replace(self._rates, irq_cpu=kept)

    def _record(self, rates: Rates, irqs: IrqSample, tasks: TaskSample) -> None:
        irq_cpu = {**self._rates.irq_cpu, **irqs.cpus}
        rates = replace(rates, irqs=irqs.rates, irq_cpu=irq_cpu, threads=tasks.threads, processes=tasks.processes)
        self._rates = replace(
            rates, irq_counts=self._irqs.counts, polled=find_polled(self._tracker.inventory, rates, self._likelihood)
        )
        values: dict[HopKey, float] = {("irq", number): rate for number, rate in irqs.rates.items()}
        values.update({("thread", tid): thread.load for tid, thread in tasks.threads.items() if thread.load})
        self.history.record(values)

    def _likelihood(self, irq: Irq) -> tuple[float, ...]:
        """That a quiet queue is being polled: it was a tick ago, it was busy lately, or it has been the busiest."""
        total = sum(self._irqs.counts.get(irq.number, {}).values())
        return irq.number in self._rates.polled, max(self.history.of(irq.key), default=0), total


def _has_run(old: _Counters, new: _Counters) -> bool:
    return not np.array_equal(old.cpus.times.counts, new.cpus.times.counts)


def observe(system: System, scope: Scope = OVERVIEW, seconds: float = 0.5) -> Snapshot:
    """One look, for a command. A process found active takes two more samples to tell its threads apart."""
    monitor = Monitor(system, scope)
    monitor.tick()
    system.sleep(seconds)
    inventory, rates = snapshot = monitor.tick()
    if rates.seconds and any(
        process.threads and process.threads[0].tid not in rates.threads for process in inventory.processes
    ):
        monitor.tick()
        system.sleep(seconds)
        snapshot = monitor.tick()
    return snapshot
