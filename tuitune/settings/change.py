"""The parts of a plan."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from tuitune.model.inventory import HopKey
from tuitune.model.layout import SettingKey
from tuitune.model.selectors import Selector
from tuitune.settings.knobs.base import Knob, Value


class Phase(IntEnum):
    """The order of an apply. After a phase that reshapes the machine, the rest is planned again."""

    FUNCTIONS = 1  # the number of VFs; first, because some drivers reset their channels for it
    PORTS = 2  # channels, rings, MTU
    DEVICES = 3  # a VF's VLAN and driver, coalescing, RPS and XPS; loading a module
    HOST = 4  # idle states, governors, hugepages, module parameters
    FENCES = 5  # what must give way before a pin can hold: irqbalance, libvirt's cpusets
    PINS = 6
    MEMORY = 7  # after the threads, or automatic NUMA balancing would draw the pages back to them
    PRIORITIES = 8  # last, since a real-time thread may starve whatever else an apply needs


class Change(NamedTuple):
    knob: Knob
    label: str  # safe to print: "eth0 queue 3", "eth0 rx-usecs"
    before: Value  # as `knob.read` would give it
    after: Value
    source: Selector | SettingKey | None  # the layout's entry; None for what tuitune adds, such as an irqbalance ban
    phase: Phase = Phase.PINS
    hop: HopKey | None = None
    owner: int | None = 0  # the user who may make it, beside root
    interrupts: str | None = None  # the port whose traffic it interrupts, and whose IRQs it may recreate
    reshapes: bool = False  # makes or removes something that a later phase sets; implied by `interrupts`
    renumbers_queues: bool = False  # of the port that it interrupts, whose pins must then wait
    # Other knobs that it may reset, with labels. A revert restores them after it.
    keeps: tuple[tuple[Knob, str], ...] = ()
    realtime: int = 0  # the real-time priority that it gives

    @property
    def can_lock_out(self) -> bool:
        """Such a change needs consent, and rolls back unless it is confirmed."""
        return bool(self.interrupts or self.realtime)


def highest_realtime(changes: Iterable[Change]) -> int:
    return max((change.realtime for change in changes), default=0)


@dataclass
class Plan:
    """A layout resolved against the machine now. Every text is safe to print."""

    changes: list[Change] = field(default_factory=list)  # only what differs, in order
    deferred: list[str] = field(default_factory=list)  # what can be resolved only after an earlier phase, by name
    notes: list[str] = field(default_factory=list)  # what is skipped, or will not be exact
    absent: list[str] = field(default_factory=list)  # what matches nothing: an error unless it is to be skipped
    unmatched_links: list[str] = field(default_factory=list)  # no error, since a link changes nothing
    problems: list[str] = field(default_factory=list)  # why it cannot be applied
    movable_members: Counter[Selector] = field(default_factory=Counter)  # as far as can be told without a write
    needs_root: str | None = None  # the problem that says so
    is_misspelt: bool = False  # a problem lies in the layout itself, not in the state of the machine
    needs_irqbalance_stopped: bool = False  # a problem that the setting `host.irqbalance` would solve

    def add(self, change: Change) -> None:
        if change.before != change.after:
            self.changes.append(change)

    @property
    def interrupted_ports(self) -> list[str]:
        return list(dict.fromkeys(change.interrupts for change in self.changes if change.interrupts))
