"""From a layout's settings to what each port, CPU and other target is to get."""

from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey
from tuitune.model.subjects import Settings, targets_of
from tuitune.settings.declaration import ResolvedSetting
from tuitune.settings.table import SETTINGS, declaration_of


def resolve(settings: Settings, inventory: Inventory) -> dict[SettingKey, ResolvedSetting]:
    """In the order of an apply. Where subjects overlap the narrower wins, and a tie that matters is an error."""
    targets = {key: targets_of(key, inventory) for key in settings}

    def breadth(key: SettingKey) -> tuple[int, int]:
        return len(targets[key]), _height(key.subject, inventory) if key.section == "nic" else 0

    entries: dict[SettingKey, ResolvedSetting] = {}
    for key in sorted(settings, key=breadth):
        for target in targets[key]:
            winner = entries.setdefault(key._replace(subject=target), ResolvedSetting(key, target, settings[key]))
            if winner.value != settings[key] and breadth(winner.key) == breadth(key):
                what = f"CPU {target}" if key.section == "cpu" else target
                raise InputError(f"{winner.key} and {key} both cover {what}, and neither is narrower; remove one")

    def turn(key: SettingKey) -> tuple[int, int, int]:
        # An MTU must grow on the lower interface first.
        setting = declaration_of(key)
        return setting.phase, SETTINGS.index(setting), _height(key.subject, inventory) if key.section == "nic" else 0

    return {key: entries[key] for key in sorted(entries, key=turn)}


def _height(name: str, inventory: Inventory) -> int:
    """How many layers of interfaces are beneath this one."""
    height, seen, layer = -1, set[str](), {name}
    while layer:
        height, seen = height + 1, seen | layer
        layer = {lower for nic in map(inventory.nic_by_name.get, layer) if nic for lower in nic.lower} - seen
    return height
