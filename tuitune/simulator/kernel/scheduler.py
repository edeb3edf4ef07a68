"""Shares each CPU's time among the threads on it, and counts how long the others wait."""

import errno
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tuitune.simulator.kernel.counters import UPTIME, Counter
from tuitune.simulator.kernel.cpus import Cpus
from tuitune.simulator.kernel.sysfs import Attribute, Sysfs
from tuitune.simulator.kernel.tasks import Task
from tuitune.system.files import os_error

_MICROSECONDS = 1_000_000
_QUOTA_PERIOD = 0.1
_WEIGHT_PER_NICE = 1.25
# The same work takes this much longer while the core's other thread is busy.
_SMT_SLOWDOWN = 0.25
# A thread that may leave usually finds an idle CPU when it wakes.
_WAKES_ON_A_BUSY_CPU = 0.05
_WAKES_A_BUSY_SECOND = 2000
_SLICES_A_SECOND = 330
_NOTHING = 1e-9


@dataclass
class _Quota:
    cpus: float
    periods: Counter = field(default_factory=Counter)  # those in which it was throttled
    seconds: Counter = field(default_factory=Counter)  # summed over CPUs, as the kernel does


@dataclass
class _Claim:
    task: Task
    wanted: float
    permitted: float  # by the quotas above it
    got: float = 0.0

    @property
    def weight(self) -> float:
        return 1.0 if self.task.priority else _WEIGHT_PER_NICE**-self.task.nice


class Scheduler:
    def __init__(self, files: Sysfs, cpus: Cpus, now: Callable[[], float]) -> None:
        self.realtime_share = 0.95  # 1 with throttling switched off
        self.without_realtime_budget: set[str] = set()  # cgroups, as under CONFIG_RT_GROUP_SCHED
        self._files = files
        self._cpus = cpus
        self._now = now
        self._quotas: dict[str, _Quota] = {}
        runtime = Attribute(lambda: -1 if self.realtime_share == 1 else round(self.realtime_share * _MICROSECONDS))
        files.mount("/proc/sys/kernel", {"sched_rt_runtime_us": runtime, "sched_rt_period_us": _MICROSECONDS})

    def set_scheduling(self, task: Task, policy: int, priority: int, nice: int, uid: int) -> None:
        """For anyone but root, both RLIMIT_NICE and RLIMIT_RTPRIO are 0."""
        resets_on_fork, policy = bool(policy & os.SCHED_RESET_ON_FORK), policy & ~os.SCHED_RESET_ON_FORK
        if (policy in (os.SCHED_FIFO, os.SCHED_RR)) != (1 <= priority <= 99):
            raise os_error(errno.EINVAL)
        is_gain = priority > task.priority or nice < task.nice or resets_on_fork < task.resets_on_fork
        if (uid and (uid != task.uid or is_gain)) or (priority and task.cgroup in self.without_realtime_budget):
            raise os_error(errno.EPERM)
        task.policy, task.priority, task.nice, task.resets_on_fork = policy, priority, nice, resets_on_fork

    def set_quota(self, cgroup: str, cpus: float) -> None:
        quota = self._quotas.setdefault(cgroup, _Quota(cpus))
        quota.cpus = cpus

        def statistics() -> str:
            now = self._now()
            return (
                f"nr_periods {int((UPTIME + now) / _QUOTA_PERIOD)}\nnr_throttled {int(quota.periods.at(now))}\n"
                f"throttled_usec {int(quota.seconds.at(now) * _MICROSECONDS)}"
            )

        period = round(_QUOTA_PERIOD * _MICROSECONDS)
        limit = f"{round(cpus * period)} {period}"
        self._files.mount(f"/sys/fs/cgroup{cgroup}", {"cpu.max": limit, "cpu.stat": Attribute(statistics)})

    def share(self, tasks: Sequence[Task], softirq: Mapping[int, float], now: float) -> dict[int, float]:
        """Sets how long each thread waits on its CPU, and gives the share of the time that it runs, by its id."""
        claims = self._claims(tasks, softirq)
        for cgroup, quota in self._quotas.items():
            _throttle([claim for claim in claims if f"{claim.task.cgroup}/".startswith(f"{cgroup}/")], quota, now)
        queues: defaultdict[int, list[_Claim]] = defaultdict(list)
        for claim in claims:
            queues[claim.task.cpu].append(claim)
        for cpu, queue in queues.items():
            self._serve(queue, 1 - softirq[cpu])
            for claim in queue:
                ahead = sum(each.got for each in queue if each.task.priority >= claim.task.priority) - claim.got
                _count(claim, ahead, now)
        return {claim.task.tid: claim.got for claim in claims}

    def _claims(self, tasks: Sequence[Task], softirq: Mapping[int, float]) -> list[_Claim]:
        asked = defaultdict(float, softirq)
        for task in tasks:
            asked[task.cpu] += task.load
        claims = []
        for task in tasks:
            siblings = self._cpus.core_of(task.cpu) - {task.cpu} if task.load else frozenset()
            wanted = min(1.0, task.load * (1 + _SMT_SLOWDOWN * min(1.0, sum(asked[cpu] for cpu in siblings))))
            claims.append(_Claim(task, wanted, wanted))
        return claims

    def _serve(self, queue: list[_Claim], capacity: float) -> None:
        """Higher real-time priorities first, and among equals by weight, with what one leaves going to the rest."""
        ordinary = sum(claim.permitted for claim in queue if not claim.task.priority)
        reserved = min(ordinary, 1 - self.realtime_share, capacity)
        queue.sort(key=lambda claim: (-claim.task.priority, claim.permitted / claim.weight))
        for priority, group in groupby(queue, key=lambda claim: claim.task.priority):
            equals = list(group)
            weight = sum(claim.weight for claim in equals)
            for claim in equals:
                left = max(0.0, capacity - (reserved if priority else 0.0))
                claim.got = min(claim.permitted, left * claim.weight / weight)
                capacity -= claim.got
                weight -= claim.weight


def _throttle(claims: Sequence[_Claim], quota: _Quota, now: float) -> None:
    """A quota does not bind real-time threads."""
    bound = [claim for claim in claims if claim.permitted and not claim.task.priority]
    kept = min(1.0, quota.cpus / (sum(claim.permitted for claim in bound) or 1))
    for claim in bound:
        claim.permitted *= kept
    is_throttled = bool(bound) and kept < 1
    held = {claim.task.cpu: 1 - claim.permitted for claim in bound}
    quota.periods.set(now, 1 / _QUOTA_PERIOD if is_throttled else 0.0)
    quota.seconds.set(now, sum(held.values()) if is_throttled else 0.0)


def _count(claim: _Claim, ahead: float, now: float) -> None:
    """A thread that gets less than it wants never catches up, so it never sleeps."""
    task, got = claim.task, claim.got
    is_behind = got < claim.wanted - _NOTHING
    queued = got * ahead * (1.0 if len(task.allowed) == 1 else _WAKES_ON_A_BUSY_CPU)
    wait = 1 - got if is_behind else min(queued, 1 - got)
    task.is_runnable = is_behind or got > 0.5
    task.waiting.set(now, wait)
    task.sleeps.set(now, 0.0 if is_behind or got == 1 else got * _WAKES_A_BUSY_SECOND)
    task.preemptions.set(now, min(got, wait) * _SLICES_A_SECOND)
    if not is_behind or got > _NOTHING:
        task.starved_since = None
    elif task.starved_since is None:
        task.starved_since = now
