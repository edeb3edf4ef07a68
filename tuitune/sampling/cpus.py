"""Each CPU's load, timers, IPIs, network softirqs and backlog trouble."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from tuitune.discover.irq.interrupts import header_cpus
from tuitune.model.rates import CpuRates
from tuitune.sampling.counters import Counts, Table, parse_counts, rise
from tuitune.system.files import Files

# user, nice, system, idle, iowait, irq, softirq, steal. The guest times that follow are already in the first two.
_CPU_TIMES = re.compile(r"^cpu([0-9]{1,4}(?: +[0-9]{1,18}){8})", re.MULTILINE)
_IDLE, _IOWAIT, _SOFTIRQ, _STEAL = 3, 4, 6, 7
_RUNNING = re.compile(r"\nprocs_running ([0-9]{1,9})")
_NET_SOFTIRQS = re.compile(r" NET_([RT]X):(.*)")
_SOFTNET = re.compile(r"^[0-9a-f]{8} ([0-9a-f]{8}) ([0-9a-f]{8})(?:(?: [0-9a-f]{8}){9} ([0-9a-f]{8}))?", re.MULTILINE)
_MOST_A_SECOND = 2e7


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


def _loads(old: Table, new: Table) -> dict[int, tuple[float, float, float]]:
    """Busy, in softirqs and stolen."""
    loads = {}
    cpus, before, after = _aligned(old, new)
    for cpu, spent in zip(cpus, (after - before).tolist(), strict=True):
        # Time moves between idle and iowait after the fact, so either may fall.
        idle = max(spent[_IDLE] + spent[_IOWAIT], 0)
        spent[_IDLE] = spent[_IOWAIT] = 0
        if min(spent) < 0:
            spent = [max(ticks, 0) for ticks in spent]
        busy = sum(spent)
        total = busy + idle or 1
        loads[cpu] = busy / total, spent[_SOFTIRQ] / total, spent[_STEAL] / total
    return loads


class CpuSample(NamedTuple):
    times: Table
    softirqs: Table
    softnet: Table
    runnable: int = 0  # threads, on all CPUs together
    local: Mapping[str, Table] = MappingProxyType({})  # "timers" and "ipis", from /proc/interrupts


def read_cpus(files: Files) -> CpuSample:
    stat = files.text("/proc/stat") or ""
    times, running = parse_stat(stat), _RUNNING.match(stat, max(stat.rfind("\nprocs_running"), 0))
    softirqs = parse_softirqs(files.text("/proc/softirqs") or "")
    softnet = parse_softnet(files.text("/proc/net/softnet_stat") or "", times.cpus)
    return CpuSample(times, softirqs, softnet, int(running[1]) if running else 0)


def cpu_rates(
    old: CpuSample,
    new: CpuSample,
    seconds: float,
    irqs: Mapping[int, float],
    idle: Mapping[int, Mapping[str, float]],
    mhz: Mapping[int, float | None] = MappingProxyType({}),
    *,
    is_guest: bool = False,
) -> dict[int, CpuRates]:
    loads = _loads(old.times, new.times)
    softirqs = _per_second(old.softirqs, new.softirqs, seconds)
    softnet = _per_second(old.softnet, new.softnet, seconds)
    timers, ipis = (
        _per_second(old.local[kind], new.local[kind], seconds) if kind in old.local and kind in new.local else {}
        for kind in ("timers", "ipis")
    )
    has_steal = is_guest or new.times.counts[:, _STEAL].any()
    rates = {}
    for cpu in new.times.cpus or irqs:
        load, softirq_load, steal = loads.get(cpu, (None, None, None))
        net_rx, net_tx = softirqs.get(cpu, (0.0, 0.0))
        drops, squeezes = softnet.get(cpu, (0.0, 0.0))
        rates[cpu] = CpuRates(
            load,
            softirq_load,
            irqs.get(cpu, 0.0),
            net_rx,
            net_tx,
            drops,
            squeezes,
            idle.get(cpu, {}),
            timers[cpu][0] if cpu in timers else None,
            ipis[cpu][0] if cpu in ipis else None,
            steal if has_steal else None,
            mhz.get(cpu),
        )
    return rates
