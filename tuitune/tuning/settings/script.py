"""A layout's settings as calls of the exported script's functions."""

from typing import NamedTuple

from tuitune.model.cpus import format_cpus
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, SettingKey, SettingValue
from tuitune.model.subjects import targets_of
from tuitune.tuning.change import Phase
from tuitune.tuning.settings.table import declaration_of
from tuitune.tuning.settings.wishes import resolve


class Step(NamedTuple):
    phase: Phase
    function: str
    arguments: tuple[str, ...]
    key: SettingKey
    interrupts: bool


def script_steps(layout: Layout, inventory: Inventory) -> list[Step]:
    """In the order of an apply. No two steps set the same thing, so a second run changes nothing."""
    wishes = resolve(layout.settings, inventory)
    values: dict[tuple[str, str], dict[str, SettingValue]] = {}
    won: dict[SettingKey, list[str]] = {}
    for wish in wishes.values():
        values.setdefault((wish.key.section, wish.target), {})[wish.key.name] = wish.value
        won.setdefault(_entry(wish.key), []).append(wish.target)
    steps: list[Step] = []
    # An entry takes the turn of its last target: a bond's MTU comes after its ports'.
    last_turns = {_entry(wish.key): turn for turn, wish in enumerate(wishes.values())}
    sources = {_entry(wish.key): wish.key for wish in wishes.values()}
    for entry in sorted(won, key=last_turns.__getitem__):
        key = sources[entry]
        setting = declaration_of(key)
        alike: dict[tuple[str, ...], list[str]] = {}
        for target in won[entry]:
            alike.setdefault(setting.shell(key.subject, values[key.section, target]), []).append(target)
        for targets in alike.values():
            calls = [
                setting.shell(name, values[key.section, targets[0]]) for name in _subjects(key, targets, inventory)
            ]
            steps += [Step(setting.phase, call[0], call[1:], key, setting.interrupts) for call in calls if call]
    return steps


def _entry(key: SettingKey) -> SettingKey:
    """All cleared CPUs make one step, so that nothing is moved from one to another."""
    return key._replace(subject="") if key.name == "clear" else key


def _subjects(key: SettingKey, targets: list[str], inventory: Inventory) -> list[str]:
    """A bond keeps its name, to be resolved when the script runs, unless one of its ports is set apart."""
    if key.section == "cpu":
        return [format_cpus(map(int, targets))]
    return [key.subject] if len(targets) == len(targets_of(key, inventory)) else targets
