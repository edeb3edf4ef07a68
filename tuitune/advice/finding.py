"""One thing that is wrong, and what to do about it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from tuitune.advice.request import Request
from tuitune.layouts.layout_file import dump_tables
from tuitune.model.cpus import CpuSet
from tuitune.model.inventory import HopKey
from tuitune.model.layout import Layout, SettingKey, SettingValue
from tuitune.model.text import printable

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")

# Changes to stage, a placement to have planned, or what to do by hand.
Fix = Layout | Request | str

# Up to this many of one kind are listed one by one.
UNFOLDED = 2
_NAMED = 2


class ShellLine(str):
    """A fix by hand that is pasted, and so must not be wrapped."""


class Observation(NamedTuple):
    """What a rule reports. Its subject stays the same from one sample to the next."""

    severity: Severity
    subject: str
    evidence: str
    fix: Fix
    hops: frozenset[HopKey] = frozenset()
    cpus: CpuSet = frozenset()
    explained_by: tuple[str, ...] = ()  # it is left out where one of these rules faults any of its hops
    needs_its_place: bool = False  # its fix holds only while its hops are not planned anew


Observations = Mapping[tuple[str, str], Observation]  # by rule and subject


class Finding(NamedTuple):
    """One or more observations of a rule, worst first. Its texts are safe to print."""

    rule: str
    title: str
    why: str
    parts: tuple[Observation, ...]

    @property
    def severity(self) -> Severity:
        return self.parts[0].severity

    @property
    def is_fault(self) -> bool:
        return self.severity != "info"

    @property
    def subject(self) -> str:
        return printable(listed([part.subject for part in self.parts]))

    @property
    def evidence(self) -> str:
        others = f"; and {len(self.parts) - 1} more like it" if len(self.parts) > 1 else ""
        return printable(self.parts[0].evidence) + others

    @property
    def hops(self) -> frozenset[HopKey]:
        return frozenset().union(*(part.hops for part in self.parts))

    @property
    def cpus(self) -> CpuSet:
        return frozenset().union(*(part.cpus for part in self.parts))

    @property
    def fixes(self) -> list[Fix]:
        """Layouts become one, and several placements are planned together, as the whole host."""
        fixes = [part.fix for part in self.parts]
        requests = list(dict.fromkeys(fix for fix in fixes if isinstance(fix, Request)))
        merged = joined(fix for fix in fixes if isinstance(fix, Layout))
        return [
            *([merged] if merged else []),
            *([Request(requests[0].goal)] if len(requests) > 1 else requests),
            *dict.fromkeys(fix for fix in fixes if isinstance(fix, str)),
        ]

    @property
    def can_stage(self) -> bool:
        return any(not isinstance(part.fix, str) for part in self.parts)


def describe_fix(fix: Fix) -> list[str]:
    """Changes come as the lines of a layout file."""
    if isinstance(fix, Layout):
        return [printable(line) for table in dump_tables(fix) for line in table.split("\n")]
    return [printable(fix.command if isinstance(fix, Request) else fix)]


def joined(layouts: Iterable[Layout]) -> Layout:
    each = list(layouts)
    return Layout(
        {selector: placement for layout in each for selector, placement in layout.pins.items()},
        {key: value for layout in each for key, value in layout.settings.items()},
        reasons={key: reason for layout in each for key, reason in layout.reasons.items()},
    )


def nic_settings(nic: str, values: Mapping[str, SettingValue]) -> Layout:
    return Layout(settings={SettingKey("nic", nic, name): value for name, value in values.items()})


def listed(names: Iterable[str]) -> str:
    """As in: a, b and 3 more."""
    unique: Sequence[str] = list(dict.fromkeys(names))
    if len(unique) > _NAMED + 1:
        unique = [*unique[:_NAMED], f"{len(unique) - _NAMED} more"]
    return " and ".join(filter(None, (", ".join(unique[:-1]), *unique[-1:])))


def at_most(lines: list[str], count: int) -> list[str]:
    shown = lines if len(lines) <= count else [*lines[: count - 1], f"and {len(lines) - count + 1} more"]
    return list(map(printable, shown))
