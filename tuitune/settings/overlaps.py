"""From a layout's settings to what each port, CPU and other target is to get."""

from tuitune.model.assignment import Breadth, breadth_of
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey, SettingValue
from tuitune.model.subjects import SUBJECT_KINDS, Settings, selector_of, targets_of
from tuitune.model.topology import Topology
from tuitune.settings.declaration import ResolvedSetting
from tuitune.settings.table import SETTINGS, declaration_of


def resolve(settings: Settings, inventory: Inventory) -> dict[SettingKey, ResolvedSetting]:
    """In the order of an apply. Where subjects overlap the narrower wins, and a tie that matters is an error."""
    settings = {key: with_numbered_cpus(key, value, inventory.topology)[1] for key, value in settings.items()}
    targets = {key: targets_of(key, inventory) for key in settings}

    def height(key: SettingKey) -> int:
        return SUBJECT_KINDS[key.section].height(key.subject, inventory)

    def breadth(key: SettingKey) -> tuple[int, int] | Breadth:
        selector = selector_of(key)
        return breadth_of(selector, len(targets[key])) if selector else (len(targets[key]), height(key))

    entries: dict[SettingKey, ResolvedSetting] = {}
    for key in sorted(settings, key=breadth):
        for target in targets[key]:
            winner = entries.setdefault(key._replace(subject=target), ResolvedSetting(key, target, settings[key]))
            if winner.value != settings[key] and breadth(winner.key) == breadth(key):
                what = SUBJECT_KINDS[key.section].label(target, [target])
                raise InputError(f"{winner.key} and {key} both cover {what}, and neither is narrower; remove one")

    def turn(key: SettingKey) -> tuple[int, int, int]:
        # An MTU must grow on the lower interface first.
        setting = declaration_of(key)
        return setting.phase, SETTINGS.index(setting), height(key)

    return {key: entries[key] for key in sorted(entries, key=turn)}


def with_numbered_cpus(key: SettingKey, value: SettingValue, topology: Topology) -> tuple[SettingKey, SettingValue]:
    """Without l3:N and node:N. Raises InputError."""
    try:
        subject = SUBJECT_KINDS[key.section].on(key.subject, topology)
        return key._replace(subject=subject), declaration_of(key).kind.on(value, topology)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
