"""How the kernel schedules a thread."""

import re
from typing import NamedTuple

# By the kernel's numbers, under the names of chrt's options.
POLICIES = {0: "other", 1: "fifo", 2: "rr", 3: "batch", 5: "idle", 6: "deadline", 7: "ext"}
REALTIME_POLICIES = ("fifo", "rr", "deadline")
HIGHEST_PRIORITY = 99
GUARD_NAME = "tuitune-guard"  # of the process that takes real-time priorities back
NICEST, LEAST_NICE = 19, -20

_TEXT = re.compile(r"(?:(?!nice)([a-z]+)(?::([0-9]+))?)? ?(?:nice:(-?[0-9]+))?")


class Scheduling(NamedTuple):
    """A real-time thread keeps its nice value, for when it is ordinary again."""

    policy: str = "other"
    priority: int = 0
    nice: int = 0

    def __str__(self) -> str:
        """The journal holds this text: fifo:10, nice:0, batch nice:5."""
        nice = f"nice:{self.nice}"
        if self.policy == "other":
            return nice
        policy = f"{self.policy}:{self.priority}" if self.priority else self.policy
        return f"{policy} {nice}" if self.nice else policy

    @classmethod
    def of(cls, text: str) -> "Scheduling":
        parts = _TEXT.fullmatch(text)
        if parts is None:
            raise ValueError(f"not a priority: {text!r}")
        return cls(parts[1] or "other", int(parts[2] or 0), int(parts[3] or 0))

    @property
    def policy_number(self) -> int:
        return next(number for number, name in POLICIES.items() if name == self.policy)

    def with_priority(self, value: str) -> "Scheduling":
        """Under a layout's fifo:N, rr:N or nice:N."""
        wanted = Scheduling.of(value)
        return wanted._replace(nice=self.nice) if wanted.priority else wanted

    def after_reset_on_fork(self) -> "Scheduling":
        """What a child gets from a thread that has that flag."""
        return Scheduling() if self.policy in REALTIME_POLICIES else self._replace(nice=max(self.nice, 0))
