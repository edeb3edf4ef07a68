"""Each CPU's load, network softirqs and backlog trouble."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tuitune.discover.irq.interrupts import header_cpus
from tuitune.model.rates import CpuRates
from tuitune.sampling.counters import Counts, parse_counts, rise
from tuitune.system.files import Files

# user, nice, system, idle, iowait, irq, softirq, steal. The guest times that follow are already in the first two.
_CPU_TIMES = re.compile(r"^cpu([0-9]{1,4}(?: +[0-9]{1,18}){8})", re.MULTILINE)
_IDLE, _IOWAIT, _SOFTIRQ = 3, 4, 6
_NET_SOFTIRQS = re.compile(r" NET_([RT]X):(.*)")
_SOFTNET = re.compile(r"^[0-9a-f]{8} ([0-9a-f]{8}) ([0-9a-f]{8})(?:(?: [0-9a-f]{8}){9} ([0-9a-f]{8}))?", re.MULTILINE)
_MOST_A_SECOND = 2e7


class Table(NamedTuple):
    """A row of counters for each CPU."""

    cpus: tuple[int, ...]
    counts: Counts


def parse_stat(text: str) -> Table:
    rows = parse_counts(" ".join(_CPU_TIMES.findall(text.partition("\nintr")[0]))).reshape(-1, 9)
    return Table(tuple(rows[:, 0].tolist()), rows[:, 1:])


def parse_softirqs(text: str) -> Table:
    """NET_RX and NET_TX. The columns are the possible CPUs, online or not."""
    cpus = header_cpus(text.partition("\n")[0])
    rows = {name: parse_counts(counts) for name, counts in _NET_SOFTIRQS.findall(text)}
    if any(len(rows.get(name, ())) != len(cpus) for name in ("RX", "TX")) or not cpus:
        return Table((), np.zeros((0, 2), np.int64))
    return Table(cpus, np.column_stack([rows["RX"], rows["TX"]]))


def parse_softnet(text: str, online: tuple[int, ...]) -> Table:
    """Drops and squeezes. Before Linux 5.10 a row does not say which CPU it is."""
    rows = _SOFTNET.findall(text)
    cpus = tuple(int(row[2], 16) for row in rows if row[2]) or online
    if len(cpus) != len(rows):
        cpus, rows = (), []
    packed = bytes.fromhex("".join(row[0] + row[1] for row in rows))
    return Table(cpus, np.frombuffer(packed, ">u4").astype(np.int64).reshape(-1, 2))


def _aligned(old: Table, new: Table) -> tuple[list[int], Counts, Counts]:
    if old.cpus == new.cpus:
        return list(new.cpus), old.counts, new.counts
    cpus, old_rows, rows = np.intersect1d(np.array(old.cpus, int), np.array(new.cpus, int), return_indices=True)
    return cpus.tolist(), old.counts[old_rows], new.counts[rows]


def _per_second(old: Table, new: Table, seconds: float) -> dict[int, list[float]]:
    cpus, before, after = _aligned(old, new)
    risen, _ = rise(before.astype(np.uint32), after.astype(np.uint32), _MOST_A_SECOND * seconds)
    return dict(zip(cpus, (risen / seconds).tolist(), strict=True))


def _loads(old: Table, new: Table) -> dict[int, tuple[float, float]]:
    cpus, before, after = _aligned(old, new)
    # Time moves between idle and iowait after the fact, so either may fall.
    spent = after - before
    idle = np.maximum(spent[:, _IDLE] + spent[:, _IOWAIT], 0)
    spent[:, [_IDLE, _IOWAIT]] = 0
    busy = np.maximum(spent, 0).sum(axis=1)
    total = np.maximum(busy + idle, 1)
    softirq = np.maximum(spent[:, _SOFTIRQ], 0)
    return dict(zip(cpus, zip((busy / total).tolist(), (softirq / total).tolist(), strict=True), strict=True))


class CpuSample(NamedTuple):
    times: Table
    softirqs: Table
    softnet: Table


def read_cpus(files: Files) -> CpuSample:
    times = parse_stat(files.text("/proc/stat") or "")
    softirqs = parse_softirqs(files.text("/proc/softirqs") or "")
    return CpuSample(times, softirqs, parse_softnet(files.text("/proc/net/softnet_stat") or "", times.cpus))


def cpu_rates(
    old: CpuSample, new: CpuSample, seconds: float, irqs: Mapping[int, float], idle: Mapping[int, Mapping[str, float]]
) -> dict[int, CpuRates]:
    loads = _loads(old.times, new.times)
    softirqs = _per_second(old.softirqs, new.softirqs, seconds)
    softnet = _per_second(old.softnet, new.softnet, seconds)
    rates = {}
    for cpu in new.times.cpus or irqs:
        load, softirq_load = loads.get(cpu, (None, None))
        net_rx, net_tx = softirqs.get(cpu, (0.0, 0.0))
        drops, squeezes = softnet.get(cpu, (0.0, 0.0))
        rates[cpu] = CpuRates(
            load, softirq_load, irqs.get(cpu, 0.0), net_rx, net_tx, drops, squeezes, idle.get(cpu, {})
        )
    return rates
