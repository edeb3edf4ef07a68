"""The counters of waiting, cut down to their numbers. Each is a path in the capture, with the way to read it now."""

from collections.abc import Callable, Iterable
from functools import partial

from tuitune.model.tasks import Thread
from tuitune.recordings.capture.contents import Contents
from tuitune.sampling.quotas import THROTTLED, V1_ROOT, Quota, QuotaReader
from tuitune.sampling.waiting import SWITCHES
from tuitune.system.files import Files

Readers = dict[str, Callable[[], str]]


def thread_counters(contents: Contents, thread: Thread, files: Files) -> Readers:
    directory = f"/proc/{thread.pid}/task/{thread.tid}"
    status, schedstat = f"{directory}/status", f"{directory}/schedstat"
    kept = contents.files[status].rstrip("\n")

    def with_switches() -> str:
        found = SWITCHES.search(files.text(status) or "")
        return kept + found[0] if found else ""

    return {schedstat: lambda: files.text(schedstat) or "", status: with_switches}


def add_quotas(contents: Contents, threads: Iterable[Thread], files: Files) -> Readers:
    """In a hierarchy of their own, as cgroup v1 has it, where each cgroup with a quota is only a number."""
    reader, numbers = QuotaReader(files), dict[Quota, int]()
    counters: Readers = {}
    for thread in threads:
        group = ""
        for quota in reversed(reader.above(thread)):
            group += f"/quota{numbers.setdefault(quota, len(numbers) + 1)}"
            contents.files[f"{V1_ROOT}{group}/cpu.cfs_quota_us"] = str(quota.runtime)
            contents.files[f"{V1_ROOT}{group}/cpu.cfs_period_us"] = str(quota.period)
            counters[f"{V1_ROOT}{group}/cpu.stat"] = partial(_throttled, files, quota)
        if group:
            path = f"/proc/{thread.pid}/task/{thread.tid}/cgroup"
            contents.files[path] = f"1:cpu:{group}\n{contents.files.get(path, '')}"
    return counters


def _throttled(files: Files, quota: Quota) -> str:
    found = THROTTLED.search(files.text(f"{quota.folder}/cpu.stat") or "")
    return found[0] if found else ""
