"""A thread's scheduling policy, real-time priority and nice value."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass

from tuitune.discover.tasks.privileges import may_set_any_priority, read_limit
from tuitune.discover.tasks.threads import Stat, read_thread_stat
from tuitune.model.scheduling import POLICIES, Scheduling
from tuitune.model.tasks import Thread
from tuitune.settings.knobs.base import Knob, Value, VanishedError
from tuitune.settings.knobs.thread_affinity import inheritance_clues
from tuitune.system.base import System

DEADLINE_THREAD = "it is a SCHED_DEADLINE thread, whose reservation might not be given back"
_NO_BUDGET = (
    "its cgroup has no real-time budget, as under CONFIG_RT_GROUP_SCHED; "
    "raise its cpu.rt_runtime_us, or with cgroup v2 move it to the root cgroup"
)
_NICE_LIMIT_BASE = 20  # RLIMIT_NICE allows a nice value down to this less the limit


@dataclass(frozen=True)
class ThreadScheduling(Knob):
    """`read` and `restore` need little beside the thread's own stat file, since the rest of the host may be starved."""

    kind = "scheduling"
    pid: int
    tid: int
    started: int

    @classmethod
    def of(cls, thread: Thread) -> "ThreadScheduling":
        return cls(thread.pid, thread.tid, thread.started)

    def read(self, system: System) -> Value:
        return str(self._scheduling(system))

    def write(self, system: System, value: Value) -> None:
        self._set(system, Scheduling.of(value), self._resets_on_fork(system))

    def original(self, system: System) -> Value:
        return {
            "scheduling": self.read(system),
            "reset_on_fork": self._resets_on_fork(system),
            "timer_slack": system.files.integer(self._slack_path),
            **inheritance_clues(system, self.pid, self.tid),
        }

    def value_of(self, original: Value) -> Value:
        return original["scheduling"]

    def restore(self, system: System, original: Value) -> None:
        scheduling = Scheduling.of(original["scheduling"])
        self._put_back(system, scheduling, original["reset_on_fork"], original["timer_slack"])

    def release(self, system: System, original: Value) -> None:
        """Gives it what it would have inherited from a thread with this original."""
        scheduling = Scheduling.of(original["scheduling"])
        inherited = scheduling.after_reset_on_fork() if original["reset_on_fork"] else scheduling
        slack = original["timer_slack"] if system.files.integer(self._slack_path) == 0 else None
        self._put_back(system, inherited, self._resets_on_fork(system), slack)

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        """The policy and the nice value take a call each."""
        ends, now = [Scheduling.of(original["scheduling"]), Scheduling.of(wanted)], Scheduling.of(found)
        return now in [one._replace(nice=other.nice) for one in ends for other in ends]

    def why_irreversible(self, system: System, wanted: Value) -> str | None:
        """Anyone may give up priority, and few may take it back."""
        if may_set_any_priority(system):
            return None
        now, then = self._scheduling(system), Scheduling.of(wanted)
        return None if self._limit_against(system, now, then) else self._limit_against(system, then, now)

    def explain(self, error: OSError) -> str | None:
        if error.errno == errno.EINVAL:
            return "the kernel does not let this thread be scheduled otherwise"
        return error.strerror if error.errno in (errno.EPERM, errno.EBUSY) else None

    @property
    def _slack_path(self) -> str:
        return f"/proc/{self.tid}/timerslack_ns"

    def _put_back(self, system: System, scheduling: Scheduling, resets_on_fork: bool, slack: int | None) -> None:
        """Newer kernels clear a real-time thread's timer slack, and afterwards give it the one it was born with."""
        was_realtime = self._scheduling(system).priority
        self._set(system, scheduling, resets_on_fork)
        if was_realtime and slack and system.files.integer(self._slack_path) not in (None, slack):
            with suppress(FileNotFoundError, ProcessLookupError):
                system.control.write(self._slack_path, str(slack))

    def _set(self, system: System, wanted: Scheduling, resets_on_fork: bool) -> None:
        now = self._scheduling(system)
        if now.policy == "deadline":
            raise OSError(errno.EBUSY, DEADLINE_THREAD)
        policy = wanted.policy_number | (os.SCHED_RESET_ON_FORK if resets_on_fork else 0)
        try:
            system.control.set_scheduling(self.tid, policy, wanted.priority, wanted.nice)
        except ProcessLookupError:
            raise VanishedError from None
        except PermissionError:
            raise OSError(errno.EPERM, self._why_forbidden(system, now, wanted)) from None

    def _why_forbidden(self, system: System, now: Scheduling, wanted: Scheduling) -> str:
        is_privileged = may_set_any_priority(system)
        if not is_privileged and (limit := self._limit_against(system, now, wanted)):
            return limit
        if wanted.priority:
            return _NO_BUDGET if is_privileged else f"it needs root, or {_NO_BUDGET}"
        return "a security module forbids it" if is_privileged else "it needs root with CAP_SYS_NICE"

    def _limit_against(self, system: System, old: Scheduling, new: Scheduling) -> str | None:
        """The kernel goes by the limits of the thread's own process."""
        needs = {}
        if new.priority > old.priority or (new.priority and new.policy != old.policy):
            needs["RLIMIT_RTPRIO"] = new.priority if new.priority > old.priority else 1
        if new.nice < old.nice or old.policy == "idle" != new.policy:
            needs["RLIMIT_NICE"] = _NICE_LIMIT_BASE - new.nice
        for name, needed in needs.items():
            if (limit := read_limit(system.files, self.pid, name)) < needed:
                return f"{new} needs root with CAP_SYS_NICE, or an {name} of {needed}, and its process has {limit:g}"
        return None

    def _resets_on_fork(self, system: System) -> bool:
        try:
            return system.control.resets_on_fork(self.tid)
        except ProcessLookupError:
            raise VanishedError from None

    def _scheduling(self, system: System) -> Scheduling:
        stat = self._stat(system)
        if stat.policy not in POLICIES:
            raise OSError(errno.ENOTSUP, f"its scheduling policy, {stat.policy}, is unknown")
        return Scheduling(POLICIES[stat.policy], stat.priority, stat.nice)

    def _stat(self, system: System) -> Stat:
        stat = read_thread_stat(system.files.strict, self.pid, self.tid)
        if stat is None or stat.started != self.started:
            raise VanishedError
        return stat
