"""A layout's settings as calls of the exported script's functions."""

from typing import NamedTuple

from tuitune.model.cpus import format_cpus
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, SettingKey, SettingValue
from tuitune.model.subjects import targets_of
from tuitune.settings.change import Phase
from tuitune.settings.overlaps import resolve
from tuitune.settings.table import declaration_of


class SettingCall(NamedTuple):
    phase: Phase
    function: str
    arguments: tuple[str, ...]
    key: SettingKey
    interrupts: bool


def script_steps(layout: Layout, inventory: Inventory) -> list[SettingCall]:
    """In the order of an apply. No two steps set the same thing, so a second run changes nothing."""
    entries = resolve(layout.settings, inventory)
    values: dict[tuple[str, str], dict[str, SettingValue]] = {}
    won: dict[SettingKey, list[str]] = {}
    for entry in entries.values():
        values.setdefault((entry.key.section, entry.target), {})[entry.key.name] = entry.value
        won.setdefault(_entry(entry.key), []).append(entry.target)
    steps: list[SettingCall] = []
    # An entry takes the turn of its last target: a bond's MTU comes after its ports'.
    last_turns = {_entry(entry.key): turn for turn, entry in enumerate(entries.values())}
    sources = {_entry(entry.key): entry.key for entry in entries.values()}
    for source in sorted(won, key=last_turns.__getitem__):
        key = sources[source]
        setting = declaration_of(key)
        alike: dict[tuple[str, ...], list[str]] = {}
        for target in won[source]:
            alike.setdefault(setting.shell(key.subject, values[key.section, target]), []).append(target)
        for targets in alike.values():
            calls = [
                setting.shell(name, values[key.section, targets[0]]) for name in _subjects(key, targets, inventory)
            ]
            steps += [SettingCall(setting.phase, call[0], call[1:], key, setting.interrupts) for call in calls if call]
    return steps


def _entry(key: SettingKey) -> SettingKey:
    """All cleared CPUs make one step, so that nothing is moved from one to another."""
    return key._replace(subject="") if key.name == "clear" else key


def _subjects(key: SettingKey, targets: list[str], inventory: Inventory) -> list[str]:
    """A bond keeps its name, to be resolved when the script runs, unless one of its ports is set apart."""
    if key.section == "cpu":
        return [format_cpus(map(int, targets))]
    return [key.subject] if len(targets) == len(targets_of(key, inventory)) else targets
