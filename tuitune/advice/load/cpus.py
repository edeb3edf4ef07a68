"""What each CPU is asked for, once the scheduler has spread whatever floats."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tuitune.model.cpus import CpuSet

# Beyond this a CPU is overcommitted. A thread that never sleeps and a few interrupts are not.
OVERCOMMITTED = 1.1
# The work that two busy SMT siblings do together, where one alone does 1.
SMT_YIELD = 1.25
_NOISE = 0.03


class CpuLoad(NamedTuple):
    """Shares of one CPU's time, but for `interrupts`."""

    threads: float = 0.0  # running and waiting, with its part of those that float and of load of no known thread
    softirq: float = 0.0
    smt_loss: float = 0.0  # how much of its work is lost to busy siblings
    interrupts: float = 0.0  # a second, or since boot where there are no rates

    @property
    def demand(self) -> float:
        return self.threads + self.softirq

    @property
    def is_overcommitted(self) -> bool:
        return self.demand > OVERCOMMITTED


def balance(fixed: Mapping[int, float], by_mask: Mapping[CpuSet, float]) -> dict[int, float]:
    """Each CPU's demand when that of each mask goes to the least loaded of its CPUs. `fixed` holds every CPU."""
    levels = dict(fixed)
    shares: dict[CpuSet, dict[int, float]] = {}
    # The narrowest have the least choice. The second pass lets masks that overlap in part give way to each other.
    masks = sorted(by_mask, key=lambda mask: (len(mask), min(mask)))
    for mask in (*masks, *(mask for mask in masks[:-1] if len(mask) > 1)):
        for cpu, share in shares.get(mask, {}).items():
            levels[cpu] -= share
        level = _level([levels[cpu] for cpu in mask], by_mask[mask])
        shares[mask] = {cpu: level - levels[cpu] for cpu in mask if levels[cpu] < level}
        levels.update(dict.fromkeys(shares[mask], level))
    return levels


def _level(loads: list[float], demand: float) -> float:
    """The load up to which this demand fills the least loaded CPUs."""
    loads.sort()
    for count, load in enumerate(loads, 1):
        demand += load
        if count == len(loads) or demand / count <= loads[count]:
            return demand / count
    return 0.0


def newly_overloaded(before: Mapping[int, float], after: Mapping[int, float]) -> list[int]:
    """The CPUs whose demand rises, and to more than they have."""
    return [cpu for cpu, demand in after.items() if demand > max(1.0, before[cpu]) + _NOISE]


def smt_losses(demands: Mapping[int, float], cores: Iterable[tuple[int, ...]]) -> dict[int, float]:
    losses: dict[int, float] = {}
    for core in cores:
        running = {cpu: min(demands[cpu], 1.0) for cpu in core}
        if (total := sum(running.values())) > SMT_YIELD:
            losses |= {cpu: time * (1 - SMT_YIELD / total) for cpu, time in running.items()}
    return losses
