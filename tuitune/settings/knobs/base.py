"""A knob is one value in the kernel that can be read, written and named in the journal."""

import errno
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Self

from tuitune.system.base import System

# Whatever JSON gives back unchanged: no tuples, no sets.
Value = Any
# Knobs with their labels, in the order in which a revert restores them.
Kept = list[tuple["Knob", str]]

# By their `kind`, as far as they have been imported.
KNOBS: dict[str, type["Knob"]] = {}
UNSUPPORTED = "not supported by this driver"


class Outcome(StrEnum):
    EFFECTIVE = "effective"
    PENDING = "pending"  # accepted, and takes effect later
    NARROWED = "narrowed"  # the kernel gave less than was asked
    REFUSED = "refused"
    SKIPPED = "skipped"  # a member of a group that only the write showed to be unmovable
    VANISHED = "vanished"
    DRIFTED = "drifted"  # someone else has changed it since
    RESTORED = "restored"
    DAMAGED = "damaged"  # its line in the journal does not check out
    ABANDONED = "abandoned"  # damaged or unidentified, and given up with --force


class VanishedError(Exception):
    """The thread, IRQ or device behind a knob is gone."""


class UnidentifiedError(OSError):
    """The journal has only a name, and nothing has that name. Only the operator can say that the thing is gone."""


@dataclass(frozen=True)
class Knob(ABC):
    """A subclass's `kind` and fields are the journal's format: a field that is added needs a default."""

    kind: ClassVar[str]
    if_inexact: ClassVar[Outcome] = Outcome.NARROWED  # when a write reads back as another value
    revert_turn: ClassVar[int] = 0  # a later one is restored later, so that nothing urgent waits for what is slow
    drift_cause: ClassVar[str] = "another program changed it"

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KNOBS[cls.kind] = cls

    @classmethod
    def from_journal(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    @abstractmethod
    def read(self, system: System) -> Value:
        """Raises VanishedError only where the thing is known to be gone, and OSError where it cannot be read."""

    @abstractmethod
    def write(self, system: System, value: Value) -> None:
        """Returns once the device is usable again. Raises OSError or VanishedError."""

    def original(self, system: System) -> Value:
        """What to keep in order to undo a write: the value, unless `restore` needs more than that."""
        return self.read(system)

    def value_of(self, original: Value) -> Value:
        """The part of an original that compares with `read`."""
        return original

    def restore(self, system: System, original: Value) -> None:
        self.write(system, original)

    def differs_in_detail(self, system: System, original: Value) -> bool:
        """Whether `restore` still has work to do although `read` gives the original value."""
        return False

    def judge(self, system: System, wanted: Value, found: Value) -> Outcome:
        """The outcome of a write that raised no error. REFUSED rolls the whole apply back."""
        return Outcome.EFFECTIVE if found == wanted else self.if_inexact

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        """Whether a `write` or `restore` that was killed between two operations can have left `found`."""
        return False

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        """Whether `value` reads as `found` now without anyone's write, as when one of its CPUs is offline."""
        return False

    def has_drifted(self, found: Value, wanted: Value, left: Value) -> bool:
        """Whether a difference is more than is to be expected. An apply `left` that value, if one has written it."""
        return True

    def is_gone(self, system: System) -> bool:
        """Whether its original is of no more use, where that is cheap to tell. Raises OSError."""
        return False

    def why_irreversible(self, system: System, wanted: Value) -> str | None:
        """What a write would destroy that no revert can bring back. The apply is then refused."""
        return None

    def side_effects(self, system: System, wanted: Value) -> Kept:
        """The other knobs that a write may reset. Their originals are saved with this one's, and restored after it."""
        return []

    def reinstate(self, system: System, original: Value) -> None:  # noqa: B027
        """Called when another knob's write has reset this one. Puts back what was set on purpose and still fits."""

    def with_later_changes(self, system: System, original: Value, left: Value) -> Value:
        """The original of a side effect, amended by what others have changed since the apply left it at `left`."""
        now = self.read(system)
        return original if now == left or self.is_kernels_version_of(system, left, now) else self.original(system)

    def show_change(self, before: Value, after: Value) -> tuple[str, str]:
        return "?" if before is None else self.show(before), "?" if after is None else self.show(after)

    def show(self, value: Value) -> str:
        return ("on" if value else "off") if isinstance(value, bool) else str(value)

    def is_immovable(self, error: OSError) -> bool:
        """Whether a refusal says that the kernel would take no value at all."""
        return False

    def explain(self, error: OSError) -> str | None:
        """A refusal in the operator's words, where the errno means something special here."""
        return None


@dataclass(frozen=True)
class UnknownKnob(Knob):
    """Stands where the journal is damaged."""

    kind = "unknown"

    def read(self, system: System) -> Value:
        raise OSError(errno.EBADMSG, "the journal is damaged")

    def write(self, system: System, value: Value) -> None:
        self.read(system)
