"""A layout is intent: where things should run and how they should be set, in names that survive a reboot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet, format_cpu_order, parse_cpu_order
from tuitune.model.errors import InputError
from tuitune.model.selectors import Selector
from tuitune.model.topology import Topology

Goal = Literal["latency", "throughput", "spread"]
SettingValue = bool | int | str | tuple[str, ...]


class Placement(NamedTuple):
    """Any of `cpus`, or with `spread` one of them each, round robin in this order. No CPUs means unpinned."""

    cpus: tuple[int, ...] = ()
    spread: bool = False

    def __str__(self) -> str:
        return f"{'spread ' if self.spread else ''}{format_cpu_order(self.cpus)}" if self.cpus else "any"

    def for_slot(self, slot: int, topology: Topology) -> CpuSet:
        if self.spread:
            return frozenset({self.cpus[slot % len(self.cpus)]})
        return frozenset(self.cpus) or topology.unpinned


UNPINNED = Placement()


def parse_placement(text: str, *, spread: bool = False) -> Placement:
    if text.strip().lower() == "any":
        if spread:
            raise InputError('a spread needs a CPU list, not "any"')
        return UNPINNED
    cpus = parse_cpu_order(text)
    if not cpus:
        raise InputError('the CPU list is empty; write "any" to unpin')
    return Placement(cpus if spread else tuple(sorted(cpus)), spread)


class SettingKey(NamedTuple):
    """`rx-usecs` under `[nic.eth0]` is SettingKey("nic", "eth0", "rx-usecs"). `[host]` has an empty subject."""

    section: str
    subject: str
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Link(NamedTuple):
    """The operator's word that `source` feeds `consumer`, for a path that discovery cannot see."""

    source: Selector
    consumer: Selector


@dataclass(frozen=True)
class Layout:
    pins: Mapping[Selector, Placement] = field(default_factory=dict)
    settings: Mapping[SettingKey, SettingValue] = field(default_factory=dict)
    links: tuple[Link, ...] = ()
    # Why each entry is there; a layout file has them as comments.
    reasons: Mapping[Selector | SettingKey, str] = field(default_factory=dict, compare=False)
    # The shape of the topology that an export was made for. It is refused on any other.
    made_for: Mapping[str, str] = field(default_factory=dict, compare=False)
    # What it was planned for, and so whose rules judge it.
    goal: Goal | None = field(default=None, compare=False)

    def __bool__(self) -> bool:
        return bool(self.pins or self.settings)
