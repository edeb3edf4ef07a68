"""What the subject of a setting stands for on a machine: ports, CPUs, or just itself."""

from collections.abc import Mapping

from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey, SettingValue

Settings = Mapping[SettingKey, SettingValue]


def targets_of(key: SettingKey, inventory: Inventory) -> tuple[str, ...]:
    """In the order in which they are set. An interface that is absent stands for itself."""
    if key.section == "cpu":
        return tuple(map(str, sorted(parse_cpus(key.subject))))
    nic = inventory.nic_by_name.get(key.subject) if key.section == "nic" else None
    if nic is None:
        return (key.subject,)
    if key.name == "mtu":
        # A VLAN or a bridge has an MTU of its own, and its neighbours on the same ports keep theirs.
        return (*inventory.ports_of(nic.name), nic.name) if nic.kind == "bond" else (nic.name,)
    return inventory.ports_of(nic.name) or (nic.name,)


def overlay_settings(base: Settings, top: Settings, inventory: Inventory) -> dict[SettingKey, SettingValue]:
    """The settings that have the effect of `base` followed by `top`."""
    covered: dict[tuple[str, str], set[str]] = {}
    for key in top:
        covered.setdefault((key.section, key.name), set()).update(targets_of(key, inventory))
    kept: dict[SettingKey, SettingValue] = {}
    # The widest first, so that a narrower one still wins where both shrink to the same CPUs.
    for key in sorted(base, key=lambda key: -len(targets_of(key, inventory))):
        left = set(targets_of(key, inventory)) - covered.get((key.section, key.name), set())
        if left:
            kept[key._replace(subject=format_cpus(map(int, left))) if key.section == "cpu" else key] = base[key]
    return {**{key: kept[key] for key in base if key in kept}, **kept, **top}
