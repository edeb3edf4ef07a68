"""A layout is intent: where things should run and how they should be set, in names that survive a reboot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tuitune.model.cpu_domains import expand_cpu_list, has_domains, numbered_cpus, tidy_cpu_list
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
    text: str = ""  # the list as written, where it has l3:N or node:N. `cpus` is then whole only after `on`

    def __str__(self) -> str:
        return f"{'spread ' if self.spread else ''}{self.cpu_list}"

    @property
    def cpu_list(self) -> str:
        return self.text or format_cpu_order(self.cpus) or "any"

    def on(self, topology: Topology) -> "Placement":
        """With every CPU by number. Raises InputError."""
        if not self.text:
            return self
        cpus = expand_cpu_list(self.text, topology)
        return Placement(cpus if self.spread else tuple(sorted(cpus)), self.spread)

    def cpus_on(self, topology: Topology) -> tuple[int, ...]:
        return self.on(topology).cpus

    def for_slot(self, slot: int, topology: Topology) -> CpuSet:
        cpus = self.cpus_on(topology)
        return frozenset({cpus[slot % len(cpus)]}) if self.spread else frozenset(cpus) or topology.unpinned


UNPINNED = Placement()


def parse_placement(text: str, *, spread: bool = False) -> Placement:
    if text.strip().lower() == "any":
        if spread:
            raise InputError('a spread needs a CPU list, not "any"')
        return UNPINNED
    if has_domains(text):
        text = tidy_cpu_list(text, ordered=spread)
        return Placement(numbered_cpus(text), spread, text)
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


LayoutKey = Selector | SettingKey


@dataclass(frozen=True)
class Layout:
    pins: Mapping[Selector, Placement] = field(default_factory=dict)
    settings: Mapping[SettingKey, SettingValue] = field(default_factory=dict)
    links: tuple[Link, ...] = ()
    # Why each entry is there; a layout file has them as comments.
    reasons: Mapping[LayoutKey, str] = field(default_factory=dict, compare=False)
    # The shape of the topology that an export was made for. It is refused on any other.
    made_for: Mapping[str, str] = field(default_factory=dict, compare=False)
    # What it was planned for, and so whose rules judge it.
    goal: Goal | None = field(default=None, compare=False)

    @property
    def names_domains(self) -> bool:
        """Whether it may hold l3:N or node:N, which need the topology."""
        texts = (text for key, value in self.settings.items() for text in (key.subject, value) if isinstance(text, str))
        return any(placement.text for placement in self.pins.values()) or any(
            "l3:" in text or "node:" in text for text in texts
        )

    def __bool__(self) -> bool:
        return bool(self.pins or self.settings)
