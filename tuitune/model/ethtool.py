"""The fields of ethtool that tuitune reads and sets. The numbers are those of linux/ethtool.h and ethtool_netlink.h."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tuitune.model.devices import Direction

Role = Literal["switch", "delay", "frames", "channels", "ring"]


class FieldGroup(NamedTuple):
    """Fields that the kernel reads and sets together, as one structure of 32-bit words."""

    set_option: str  # on ethtool's command line
    ioctl_get: int
    ioctl_set: int
    netlink_get: int
    words: int


RING_GROUP = FieldGroup("-G", 0x10, 0x11, 15, 9)
CHANNEL_GROUP = FieldGroup("-L", 0x3C, 0x3D, 17, 9)
COALESCING_GROUP = FieldGroup("-C", 0x0E, 0x0F, 19, 23)
GROUPS = (RING_GROUP, CHANNEL_GROUP, COALESCING_GROUP)


class Field(NamedTuple):
    name: str  # in a layout, and in Nic.ethtool and Nic.limits
    group: FieldGroup
    role: Role
    direction: Direction | None
    argument: str  # on ethtool's command line
    position: int  # of its word in the structure; its netlink attribute is one more
    limit_position: int | None = None


FIELDS = {
    field.name: field
    for field in (
        Field("adaptive-rx", COALESCING_GROUP, "switch", "rx", "adaptive-rx", 10),
        Field("adaptive-tx", COALESCING_GROUP, "switch", "tx", "adaptive-tx", 11),
        Field("rx-usecs", COALESCING_GROUP, "delay", "rx", "rx-usecs", 1),
        Field("tx-usecs", COALESCING_GROUP, "delay", "tx", "tx-usecs", 5),
        Field("rx-frames", COALESCING_GROUP, "frames", "rx", "rx-frames", 2),
        Field("tx-frames", COALESCING_GROUP, "frames", "tx", "tx-frames", 6),
        Field("combined", CHANNEL_GROUP, "channels", None, "combined", 8, 4),
        Field("rx-channels", CHANNEL_GROUP, "channels", "rx", "rx", 5, 1),
        Field("tx-channels", CHANNEL_GROUP, "channels", "tx", "tx", 6, 2),
        Field("rx-ring", RING_GROUP, "ring", "rx", "rx", 5, 1),
        Field("tx-ring", RING_GROUP, "ring", "tx", "tx", 8, 4),
    )
}


def fields_of(group: FieldGroup) -> list[Field]:
    return [field for field in FIELDS.values() if field.group == group]


def values_in(group: FieldGroup, values: Mapping[str, int]) -> dict[str, int]:
    return {field.name: values[field.name] for field in fields_of(group) if field.name in values}


def adaptive_switch(name: str) -> str | None:
    """The field that lets the driver pick this one's value."""
    field = FIELDS[name]
    return f"adaptive-{field.direction}" if field.role in ("delay", "frames") else None


def governed_by(switch: str, values: Mapping[str, int]) -> list[str]:
    return [name for name in FIELDS if name in values and adaptive_switch(name) == switch]


def settable_coalescing(values: Mapping[str, int]) -> dict[str, int]:
    """Switches first. While it adapts, a driver may show the delay that it has picked for the moment."""
    coalescing = values_in(COALESCING_GROUP, values)
    return {name: value for name, value in coalescing.items() if not values.get(adaptive_switch(name) or "")}
