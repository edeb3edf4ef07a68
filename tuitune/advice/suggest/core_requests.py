"""The physical cores that a job's threads ask for."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tuitune.advice.situation import Core, Situation
from tuitune.advice.suggest.jobs import ThreadGroup
from tuitune.model.cpus import CpuSet


class CoreRequest(NamedTuple):
    """One core, of which each of these groups gets one hardware thread."""

    groups: tuple[ThreadGroup, ...]

    @property
    def is_busy(self) -> bool:
        return any(group.busy for group in self.groups)

    @property
    def is_urgent(self) -> bool:
        """Only a VM has hops that can do with less than the best."""
        return self.is_busy or not self.groups[0].owner.vm

    @property
    def is_vcpu(self) -> bool:
        return self.groups[0].vcpu is not None

    def cpus_on(self, core: Core) -> list[int]:
        """Empty where the core cannot take it."""
        cpus = [cpu for cpu in core if all(cpu in group.usable for group in self.groups)]
        return cpus if len(cpus) >= len(self.groups) else []

    def masks_on(self, core: Core) -> dict[ThreadGroup, CpuSet]:
        """Masks that are apart on this core already are kept."""
        cpus = self.cpus_on(core)
        now = [frozenset().union(*(thread.allowed or () for thread in group.threads)) for group in self.groups]
        is_there = all(mask and mask.issubset(cpus) for mask in now)
        if is_there and sum(map(len, now)) == len(frozenset().union(*now)):
            return dict(zip(self.groups, now, strict=True))
        return {group: frozenset({cpu}) for group, cpu in zip(self.groups, cpus, strict=False)}


def core_requests(situation: Situation, groups: Iterable[ThreadGroup], available: int) -> Iterator[list[CoreRequest]]:
    """The ways to fit these groups on so many cores, the roomiest first. Two busy threads never come to share one.

    Where there are enough, the only way is a core for each hop, or for each of the guest's cores.
    """
    wanted = _one_each(situation, groups)
    if len(wanted) <= available:
        yield wanted
        return
    busy = [request for request in wanted if request.is_urgent or request.is_vcpu]
    # A quiet IOThread can float instead.
    for kept in (wanted, busy):
        tightest = _paired(situation, kept, 0)
        if 0 < len(tightest) <= available:
            yield _paired(situation, kept, available)
            yield tightest
            return


def _one_each(situation: Situation, groups: Iterable[ThreadGroup]) -> list[CoreRequest]:
    cores: dict[object, list[ThreadGroup]] = {}
    for group in groups:
        if group.owner.vm and group.vcpu is not None:
            width = min(group.owner.vm.threads_per_core, situation.widest_core)
            cores.setdefault((group.owner.pid, group.vcpu // width), []).append(group)
        else:
            cores |= {(group, index): [group] for index in range(group.cores)}
    return [CoreRequest(tuple(each)) for each in cores.values()]


def _paired(situation: Situation, requests: list[CoreRequest], cores: int) -> list[CoreRequest]:
    """Quiet vCPUs move to the siblings of their guest's others, until there are no more requests than cores."""
    requests = list(requests)
    single = [each for each in requests if each.is_vcpu and len(each.groups) == 1 and situation.widest_core > 1]
    for pid in dict.fromkeys(each.groups[0].owner.pid for each in single):
        own = sorted((each for each in single if each.groups[0].owner.pid == pid), key=lambda each: not each.is_busy)
        count = max(0, min(len(requests) - cores, len(own) // 2, sum(not each.is_busy for each in own)))
        first = len(own) - count
        for host, guest in zip(own[first - count : first], own[first:], strict=True):
            requests[requests.index(host)] = CoreRequest(host.groups + guest.groups)
            requests.remove(guest)
    return requests
