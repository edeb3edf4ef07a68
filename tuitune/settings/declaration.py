"""What declaring a setting means."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from tuitune.discover.scope import Part, Scope
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Nic
from tuitune.model.errors import InputError
from tuitune.model.host import CpuPower, Host
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey, SettingValue
from tuitune.model.memory import Memory
from tuitune.model.scheduling import Scheduling
from tuitune.settings.change import Change, Phase
from tuitune.settings.values import ValueType

Result = TypeVar("Result")
Command = tuple[str, ...]
# In a command, the CPU that is its target. CPUs with the same commands share a loop.
EACH_CPU = "\0cpu"


class Topic(StrEnum):
    """From the wire inwards: the order in which `trial --each` adds a layout's entries."""

    CHANNELS = "channels"
    RINGS = "rings"
    MTU = "MTU"
    VFS = "VFs"
    COALESCING = "coalescing"
    STEERING = "RPS and XPS"
    IRQ_PINS = "IRQ pins"
    THREAD_PINS = "thread pins"
    MEMORY = "memory"
    CLEARING = "cleared cores"
    PRIORITIES = "priorities"
    HALT_POLLING = "halt polling"
    IDLE_STATES = "idle states"
    FREQUENCY = "frequency"
    HUGEPAGES = "hugepages"
    OTHER = "other settings"


class ResolvedSetting(NamedTuple):
    """A layout's entry, as it applies to one port, CPU or other target."""

    key: SettingKey
    target: str
    value: SettingValue


@dataclass(frozen=True)
class Planning:
    inventory: Inventory
    entries: Mapping[SettingKey, ResolvedSetting]  # under keys whose subject is the target
    _results: dict[object, Any] = field(default_factory=dict)
    _switched_on: dict[str, CpuSet] = field(default_factory=dict)

    def cpus_with(self, name: str) -> CpuSet:
        """Those for which this setting is switched on."""
        if name not in self._switched_on:
            entries = (entry for key, entry in self.entries.items() if (key.section, key.name) == ("cpu", name))
            self._switched_on[name] = frozenset(int(entry.target) for entry in entries if entry.value)
        return self._switched_on[name]

    def once(self, work: Callable[["Planning"], Result]) -> Result:
        """For what all of a setting's targets share."""
        if work not in self._results:
            self._results[work] = work(self)
        result: Result = self._results[work]
        return result

    def wanted(self, section: str, target: str, name: str) -> SettingValue | None:
        entry = self.entries.get(SettingKey(section, target, name))
        return entry.value if entry else None


@dataclass
class Projection:
    """The parts of an inventory that settings change, as a layout would leave them."""

    nics: dict[str, Nic]
    power: dict[int, CpuPower]
    host: Host
    memory: dict[int, Memory] = field(default_factory=dict)  # of the processes whose memory moves
    scheduling: dict[int, Scheduling] = field(default_factory=dict)  # by tid, where it changes


class Note(str):
    """Something to know before applying."""


class AbsentError(Exception):
    """The target does not exist."""


class MisspeltError(InputError):
    """The fault lies in the layout itself, not in the state of the machine."""


class DeferredError(Exception):
    """The target can be judged only after an earlier phase."""


class Setting(ABC):
    """From this come the layout key, the editor's row, the plan and the exported script's line."""

    section: str
    phase: Phase
    parts: Part  # what discovery must read for it
    topic: Topic | None = Topic.OTHER  # None where it gains nothing by itself, and only lets pins hold
    interrupts = False  # whether it always interrupts traffic
    concerns_irqs = False  # a link-up or a new irqbalance can undo it, as they can the pin of an IRQ
    is_per_thread = False  # an exported script gives its command the threads that the selector matches on the day
    is_placement = False  # it moves IRQs and threads, and all its targets are planned as one

    def __init__(self, name: str, kind: ValueType, summary: str) -> None:
        self.name, self.kind, self.summary = name, kind, summary

    @abstractmethod
    def current(self, target: str, inventory: Inventory) -> SettingValue | None:
        """None where no one value describes the machine. Raises InputError with the reason where it is not offered."""

    @abstractmethod
    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterable[Change | Note]:
        """Raises InputError to refuse."""

    @abstractmethod
    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterable[Command]:
        """The exported script's lines, in the words of export/shell. The target may be absent."""

    def shell_absence(self, target: str) -> Command:
        """What succeeds where the script finds the target absent, and is to go on without it."""
        return ()

    def scope(self, key: SettingKey) -> Scope:
        return Scope(self.parts)

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:  # noqa: B027
        """Gives `machine` the value, where findings depend on it. The target may be absent."""

    def require(self, target: str, planning: Planning) -> None:  # noqa: B027
        """Raises AbsentError or DeferredError."""

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        """The values that this target takes."""
        return self.kind

    def meaning(self, target: str, value: SettingValue, inventory: Inventory) -> str | None:
        """For a value that is not what it seems."""
        return None

    def plan(self, entry: ResolvedSetting, planning: Planning) -> Iterable[Change | Note]:
        self.require(entry.target, planning)
        if self.current(entry.target, planning.inventory) != entry.value:
            entry = entry._replace(value=self.offered(entry.target, planning.inventory).parse(entry.value))
        return self.changes(entry, planning)


def number(value: SettingValue | None) -> int:
    if not isinstance(value, int):
        raise InputError(f"expected a number, not {value!r}")
    return int(value)
