"""What declaring a setting means."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tuitune.discover.scope import Part
from tuitune.model.cpus import CpuSet
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey, SettingValue
from tuitune.settings.change import Change, Phase
from tuitune.settings.values import ValueType


class ResolvedSetting(NamedTuple):
    """A layout's entry, as it applies to one port, CPU or other target."""

    key: SettingKey
    target: str
    value: SettingValue


@dataclass(frozen=True)
class Planning:
    inventory: Inventory
    entries: Mapping[SettingKey, ResolvedSetting]  # under keys whose subject is the target

    @cached_property
    def cleared(self) -> CpuSet:
        entries = self.entries.values()
        return frozenset(int(entry.target) for entry in entries if entry.key.name == "clear" and entry.value)

    def wanted(self, section: str, target: str, name: str) -> SettingValue | None:
        entry = self.entries.get(SettingKey(section, target, name))
        return entry.value if entry else None

    def vf_count_changes(self, port: str) -> bool:
        nic = self.inventory.nic_by_name.get(port)
        return bool(nic and nic.sriov and self.wanted("nic", port, "vfs") not in (None, len(nic.sriov.functions)))


class Note(str):
    """Something to know before applying."""


class AbsentError(Exception):
    """The target does not exist."""


class DeferredError(Exception):
    """The target can be judged only after an earlier phase."""


class Setting(ABC):
    """From this come the layout key, the editor's row, the plan and the exported script's line."""

    section: str
    phase: Phase
    parts: Part  # what discovery must read for it
    interrupts = False  # whether it always interrupts traffic

    def __init__(self, name: str, kind: ValueType, summary: str) -> None:
        self.name, self.kind, self.summary = name, kind, summary

    @abstractmethod
    def current(self, target: str, inventory: Inventory) -> SettingValue | None:
        """None where no one value describes the machine. Raises InputError with the reason where it is not offered."""

    @abstractmethod
    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterable[Change | Note]:
        """Raises InputError to refuse."""

    @abstractmethod
    def shell(self, subject: str, values: Mapping[str, SettingValue]) -> tuple[str, ...]:
        """The exported script's function and its arguments, or nothing. `values` are all of the subject's settings."""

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
