"""What a new thread takes over from its creator: the CPU mask and the priority. Either is called a pin here."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import ClassVar, Generic, NamedTuple, TypeVar

from tuitune.engine.journal.entry import Step
from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.scheduling import Scheduling
from tuitune.model.tasks import Thread
from tuitune.settings.knobs.base import Outcome
from tuitune.settings.knobs.thread_affinity import ThreadAffinity, followed_cpuset
from tuitune.settings.knobs.thread_scheduling import ThreadScheduling

Trait = TypeVar("Trait", bound=Hashable)


class ThreadId(NamedTuple):
    pid: int
    tid: int
    started: int


class Pin(NamedTuple):
    thread: ThreadId
    step: Step
    is_held: bool = False  # by another apply, which stays in force

    @property
    def ticks(self) -> int:
        return int(self.step.original["ticks"])


class Heritable(ABC, Generic[Trait]):
    knob: ClassVar[type[ThreadAffinity | ThreadScheduling]]
    noun: ClassVar[str]
    changed: ClassVar[str]  # completes "its parent was not ..."

    def __init__(self, online: CpuSet) -> None:
        self._online = online

    @classmethod
    def pins(cls, steps: Iterable[Step]) -> list[Pin]:
        return [
            Pin(ThreadId(step.knob.pid, step.knob.tid, step.knob.started), step)
            for step in steps
            if isinstance(step.knob, cls.knob) and step.outcome not in (Outcome.REFUSED, Outcome.SKIPPED)
        ]

    @abstractmethod
    def of(self, thread: Thread) -> Trait | None:
        """None where it is unknown, or cannot be changed."""

    @abstractmethod
    def before(self, pin: Pin) -> Trait: ...

    @abstractmethod
    def gives(self, pin: Pin, value: Trait, cpuset: CpuSet) -> bool:
        """Whether a thread in this cpuset that inherited the pin would have this value."""

    @abstractmethod
    def is_default(self, value: Trait, cpuset: CpuSet) -> bool:
        """Whether any new thread would have it."""

    @abstractmethod
    def was_default(self, pin: Pin, cpuset: CpuSet) -> bool: ...

    @abstractmethod
    def harmlessness(self, pin: Pin) -> int:
        """Of its original. Where several pins may be the source, the highest is taken."""


class Masks(Heritable[CpuSet]):
    knob, noun, changed = ThreadAffinity, "mask", "pinned"

    def of(self, thread: Thread) -> CpuSet | None:
        return thread.allowed if thread.movable and thread.allowed else None

    def before(self, pin: Pin) -> CpuSet:
        return parse_cpus(pin.step.before)

    def gives(self, pin: Pin, value: CpuSet, cpuset: CpuSet) -> bool:
        """A new thread keeps the request, and reads as much of it as its own cpuset allows."""
        wanted = parse_cpus(pin.step.wanted)
        return value == parse_cpus(pin.step.found or "") or value & self._online == (wanted & cpuset or cpuset)

    def is_default(self, value: CpuSet, cpuset: CpuSet) -> bool:
        return cpuset <= value

    def was_default(self, pin: Pin, cpuset: CpuSet) -> bool:
        return bool(followed_cpuset(pin.step.original, cpuset, self._online))

    def harmlessness(self, pin: Pin) -> int:
        return len(self.before(pin))


class Priorities(Heritable[Scheduling]):
    knob, noun, changed = ThreadScheduling, "priority", "given one"

    def of(self, thread: Thread) -> Scheduling | None:
        return thread.scheduling if thread.policy else None

    def before(self, pin: Pin) -> Scheduling:
        return Scheduling.of(pin.step.before)

    def gives(self, pin: Pin, value: Scheduling, cpuset: CpuSet) -> bool:
        wanted = Scheduling.of(pin.step.wanted)
        return value == (wanted.after_reset_on_fork() if pin.step.original["reset_on_fork"] else wanted)

    def is_default(self, value: Scheduling, cpuset: CpuSet) -> bool:
        return value == Scheduling()

    def was_default(self, pin: Pin, cpuset: CpuSet) -> bool:
        before = self.before(pin)
        return (before.after_reset_on_fork() if pin.step.original["reset_on_fork"] else before) == Scheduling()

    def harmlessness(self, pin: Pin) -> int:
        before = self.before(pin)
        return -before.priority - abs(before.nice)
