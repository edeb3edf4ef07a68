"""The cgroups whose CPU quota holds threads back."""

import re
from collections.abc import Iterable, Iterator, Mapping
from posixpath import dirname
from typing import NamedTuple

from tuitune.discover.cgroup_file import is_reachable, path_in
from tuitune.model.groups import CGROUP_ROOT
from tuitune.model.rates import ThreadRates, Throttling
from tuitune.model.tasks import Thread
from tuitune.system.files import Files

V1_ROOT = f"{CGROUP_ROOT}/cpu"
_LIMIT = re.compile(r"([0-9]{1,18}) ([1-9][0-9]{0,17})")
THROTTLED = re.compile(r"nr_throttled ([0-9]{1,20})\nthrottled_(usec|time) ([0-9]{1,20})")


class Quota(NamedTuple):
    cgroup: str
    folder: str
    runtime: int  # microseconds in each period
    period: int


class _Throttled(NamedTuple):
    at: float
    periods: int
    seconds: float  # summed over the CPUs that it was held back on


class QuotaReader:
    """Reads each thread's cgroup and each cgroup's quota once."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._by_thread: dict[int, tuple[Quota, ...]] = {}
        self._by_folder: dict[str, Quota | None] = {}

    def above(self, thread: Thread) -> tuple[Quota, ...]:
        """By thread, since libvirt gives each vCPU a cgroup of its own."""
        if thread.tid not in self._by_thread:
            cgroups = self._files.text(f"/proc/{thread.pid}/task/{thread.tid}/cgroup") or ""
            self._by_thread[thread.tid] = tuple(self._walk_up(cgroups))
        return self._by_thread[thread.tid]

    def _walk_up(self, cgroups: str) -> Iterator[Quota]:
        in_v1 = path_in(cgroups, "cpu")
        group, below = in_v1 or path_in(cgroups), None
        if not group or not is_reachable(group):
            return
        while group != below:
            folder = (V1_ROOT if in_v1 else CGROUP_ROOT) + group.rstrip("/")
            if folder not in self._by_folder:
                names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if in_v1 else ("cpu.max",)
                limit = _LIMIT.fullmatch(" ".join(self._files.text(f"{folder}/{name}") or "" for name in names))
                self._by_folder[folder] = Quota(group, folder, int(limit[1]), int(limit[2])) if limit else None
            if quota := self._by_folder[folder]:
                yield quota
            group, below = dirname(group), group


class QuotaSampler:
    """A throttled thread waits, so only the cgroups of threads that wait are looked at."""

    def __init__(self, files: Files) -> None:
        self.is_first_look = False  # at some cgroup, whose throttling the next sample will tell
        self._files = files
        self._reader = QuotaReader(files)
        self._last: dict[str, _Throttled] = {}

    def look_again(self) -> None:
        """A quota may have been changed, or a thread moved."""
        self._reader = QuotaReader(self._files)

    def sample(self, waiting: Iterable[Thread], rates: Mapping[int, ThreadRates], now: float) -> tuple[Throttling, ...]:
        members: dict[Quota, list[Thread]] = {}
        for thread in waiting:
            for quota in self._reader.above(thread):
                members.setdefault(quota, []).append(thread)
        before, self._last = self._last, {quota.folder: new for quota in members if (new := self._read(quota, now))}
        self.is_first_look = not self._last.keys() <= before.keys()
        found = []
        for quota, threads in members.items():
            old, new = before.get(quota.folder), self._last.get(quota.folder)
            if old and new and new.at > old.at:
                cpus = len({rates[thread.tid].cpu for thread in threads})
                held = min((new.seconds - old.seconds) / cpus, (new.periods - old.periods) * quota.period / 1e6)
                if held > 0:
                    share, pids = min(held / (new.at - old.at), 1.0), tuple(sorted({each.pid for each in threads}))
                    found.append(Throttling(quota.cgroup, quota.runtime / quota.period, share, pids))
        return tuple(sorted(found, key=lambda each: (-each.share, each.cgroup)))

    def _read(self, quota: Quota, now: float) -> _Throttled | None:
        found = THROTTLED.search(self._files.text(f"{quota.folder}/cpu.stat") or "")
        return _Throttled(now, int(found[1]), int(found[3]) / (1e6 if found[2] == "usec" else 1e9)) if found else None
