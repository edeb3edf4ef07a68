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
from tuitune.sampling.frequency import FrequencySampler
from tuitune.sampling.guests import GuestSampler
from tuitune.sampling.history import History
from tuitune.sampling.idle import IdleSampler
from tuitune.sampling.interrupts import IrqSample, IrqSampler
from tuitune.sampling.nics import NicCounts, find_polled, nic_rates, parse_net_dev
from tuitune.sampling.quotas import QuotaSampler
from tuitune.sampling.tasks import TaskSample, TaskSampler
from tuitune.sampling.tracker import Tracker
from tuitune.system.base import System

_LOOK_AGAIN_SECONDS = 10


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
        self._frequency = FrequencySampler(system.files)
        self._guests = GuestSampler(system.files)
        self._quotas = QuotaSampler(system.files)
        self._looked_at = 0.0
        self._last: _Counters | None = None
        self._rates = Rates()

    def tick(self) -> Snapshot:
        """Rates are unknown at the first tick, and stay so for as long as the counters stand still."""
        tracker, last = self._tracker, self._last
        counters, irqs = self._read_counters()
        rates, tasks = self._sample(last, counters, irqs)
        if last is None:
            # The inventory may be much older than the first sample, which has no earlier one to show a change.
            known = {irq.number for irq in tracker.inventory.irqs}
            irqs = irqs._replace(reshaped=bool(known) and known != self._irqs.numbers())
        before = tracker.inventory
        moved = [number for number, cpu in irqs.cpus.items() if self._has_moved(number, cpu)]
        tracker.update(tasks, moved, self._followed, reshaped=irqs.reshaped)
        if tracker.inventory.irqs is not before.irqs:
            self._forget_replaced(before, tracker.inventory)
        if last and rates.seconds and (self._rates.seconds or irqs.changed or _has_run(last, counters)):
            self._record(rates, irqs)
        elif last is None or irqs.reshaped:
            self._rates = replace(self._rates, irq_counts=self._irqs.counts)
        return Snapshot(tracker.inventory, self._rates)

    @property
    def has_new_quota(self) -> bool:
        """Whether the next tick will tell of a cgroup's throttling that this one could not."""
        return self._quotas.is_first_look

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

    def _sample(self, last: _Counters | None, counters: _Counters, irqs: IrqSample) -> tuple[Rates, TaskSample]:
        inventory, now = self._tracker.inventory, counters.at
        idle, mhz = self._idle.sample(inventory.power, now), self._frequency.sample(inventory)
        seconds, cpus, nics = 0.0, {}, {}
        if last and now > last.at:
            seconds, is_guest = now - last.at, bool(inventory.host.hypervisor)
            cpus = cpu_rates(last.cpus, counters.cpus, seconds, irqs.by_cpu, idle, mhz, is_guest=is_guest)
            nics = nic_rates(last.nics, counters.nics, seconds)
        tasks = self._tasks.sample(inventory, self._tracker.stats, now, cpus, counters.cpus.runnable)
        if now - self._looked_at >= _LOOK_AGAIN_SECONDS:
            self._looked_at = now
            self._guests.look_again()
            self._quotas.look_again()
        vms = self._guests.sample(inventory.vms, tasks.threads, now)
        throttled = self._quotas.sample(tasks.waiting, tasks.threads, now)
        rates = Rates(seconds, irqs.rates, cpus=cpus, threads=tasks.threads, processes=tasks.processes, nics=nics)
        return replace(rates, vms=vms, throttled=throttled), tasks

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
        self._last = _Counters(now, cpus._replace(local=self._irqs.local_counts()), nics)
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

    def _record(self, rates: Rates, irqs: IrqSample) -> None:
        irq_cpu = {**self._rates.irq_cpu, **irqs.cpus}
        rates = replace(rates, irq_cpu=irq_cpu, irq_counts=self._irqs.counts)
        self._rates = replace(rates, polled=find_polled(self._tracker.inventory, rates, self._likelihood))
        values: dict[HopKey, float] = {("irq", number): rate for number, rate in irqs.rates.items()}
        values.update({("thread", tid): thread.load for tid, thread in rates.threads.items() if thread.load})
        values.update({("wait", tid): thread.wait for tid, thread in rates.threads.items() if thread.wait})
        values.update({("vm-wait", pid): vm.wait for pid, vm in rates.vms.items() if vm.wait})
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
    if monitor.has_new_quota:
        system.sleep(seconds)
        snapshot = monitor.tick()
    return snapshot
