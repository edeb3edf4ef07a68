"""The subjects of settings, by their table in a layout: how each is spelt, and what it stands for on a machine."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress

from tuitune.model.cpu_domains import expand_cpu_list, has_domains, numbered_cpus, tidy_cpu_list
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey, SettingValue
from tuitune.model.matching import match
from tuitune.model.selectors import Selector, parse_selector
from tuitune.model.tasks import Thread
from tuitune.model.topology import Topology

Settings = Mapping[SettingKey, SettingValue]

# A VLAN or a bridge has these itself, and its neighbours on the same ports keep theirs. Its others are its ports'.
OF_EVERY_INTERFACE = ("mtu",)
# What the kernel allows, with the length of an alternative name.
_INTERFACE = re.compile(r"(?!\.\.?\Z)[^/:\s\x00]{1,127}")


class SubjectKind:
    """This base is for a table without a subject, such as [host]."""

    example = ""  # as in a table's header
    is_on_a_nic = False
    sole_setting = ""  # where a table's keys are its subjects, the name of the one setting that their values give

    def __init__(self, label: str = "") -> None:
        self._label = label

    def parse(self, text: str) -> str:
        return text

    def targets(self, key: SettingKey, inventory: Inventory) -> tuple[str, ...]:
        """In the order in which they are set. What is absent stands for itself."""
        return (key.subject,)

    def narrowed(self, subject: str, targets: Iterable[str]) -> str:
        """The subject that stands for only these of its targets, where there is one."""
        return subject

    def cpus(self, subject: str) -> CpuSet:
        """Those that it gives by number."""
        return frozenset()

    def on(self, subject: str, topology: Topology) -> str:
        """With every CPU by number. Raises InputError."""
        return subject

    def height(self, subject: str, inventory: Inventory) -> int:
        """How many layers are beneath it."""
        return 0

    def label(self, subject: str, targets: Iterable[str]) -> str:
        return f"{self._label} {subject}".strip()


class _Interface(SubjectKind):
    example = "eth0"
    is_on_a_nic = True

    def parse(self, text: str) -> str:
        if not _INTERFACE.fullmatch(text):
            raise InputError(f"no interface can be named {text[:40]!r}")
        return text

    def targets(self, key: SettingKey, inventory: Inventory) -> tuple[str, ...]:
        nic = inventory.nic_by_name.get(key.subject)
        if nic is None:
            return (key.subject,)
        if key.name in OF_EVERY_INTERFACE:
            return (*inventory.ports_of(nic.name), nic.name) if nic.kind == "bond" else (nic.name,)
        return inventory.ports_of(nic.name) or (nic.name,)

    def height(self, subject: str, inventory: Inventory) -> int:
        return len(inventory.layers_from(subject)) - 1

    def label(self, subject: str, targets: Iterable[str]) -> str:
        return ", ".join(targets)


class _Function(SubjectKind):
    example = '"eth0/0"'
    is_on_a_nic = True

    def parse(self, text: str) -> str:
        if not (function := re.fullmatch(r"([^/]+)/\s*([0-9]{1,5})", text)):
            raise InputError('name a port and the number of its VF, as in [vf."eth0/0"]')
        return f"{parse_subject('nic', function[1])}/{int(function[2])}"

    def label(self, subject: str, targets: Iterable[str]) -> str:
        return subject.replace("/", " VF ")


class _CpuList(SubjectKind):
    example = '"1-2"'

    def parse(self, text: str) -> str:
        if not (cpus := tidy_cpu_list(text)):
            raise InputError("the CPU list is empty")
        return cpus

    def targets(self, key: SettingKey, inventory: Inventory) -> tuple[str, ...]:
        try:
            return tuple(map(str, sorted(expand_cpu_list(key.subject, inventory.topology))))
        except InputError:  # which a plan reports
            return ()

    def on(self, subject: str, topology: Topology) -> str:
        return format_cpus(expand_cpu_list(subject, topology)) if has_domains(subject) else subject

    def narrowed(self, subject: str, targets: Iterable[str]) -> str:
        return format_cpus(map(int, targets))

    def cpus(self, subject: str) -> CpuSet:
        return frozenset(numbered_cpus(subject))

    def label(self, subject: str, targets: Iterable[str]) -> str:
        return f"CPU {self.narrowed(subject, targets)}"


class _Node(SubjectKind):
    example = "node0"

    def parse(self, text: str) -> str:
        if not (node := re.fullmatch(r"(?:node ?)?([0-9]{1,4})", text.lower())):
            raise InputError("name a NUMA node, as in [hugepages.node0]")
        return f"node{int(node[1])}"


class SelectorTable(SubjectKind, ABC):
    """A table whose keys are selectors. Its targets are the ids of processes or threads."""

    def __init__(self, sole_setting: str, target_noun: str) -> None:
        super().__init__(target_noun)
        self.sole_setting = sole_setting

    @abstractmethod
    def check(self, selector: Selector) -> None:
        """Raises InputError for one that this table does not take."""

    @abstractmethod
    def ids(self, threads: list[Thread], inventory: Inventory) -> Iterable[int]:
        """The targets of a selector that matches these threads."""

    def parse(self, text: str) -> str:
        selector = parse_selector(text)
        self.check(selector)
        return str(selector)

    def targets(self, key: SettingKey, inventory: Inventory) -> tuple[str, ...]:
        threads = []
        # The plan says so when two VMs have the name.
        with suppress(InputError):
            threads = [hop for hop in match(parse_selector(key.subject), inventory) if isinstance(hop, Thread)]
        return tuple(map(str, dict.fromkeys(self.ids(threads, inventory)))) or (key.subject,)

    def label(self, subject: str, targets: Iterable[str]) -> str:
        return f"{self._label} {subject}" if subject.isdecimal() else subject


class _MemoryOwners(SelectorTable):
    def check(self, selector: Selector) -> None:
        if selector.traits.names_a == "device":
            raise InputError("only a VM or a process has memory to move")
        if selector.part:
            raise InputError(f"threads share their memory; write {selector.whole}")

    def ids(self, threads: list[Thread], inventory: Inventory) -> Iterable[int]:
        return (thread.pid for thread in threads if not inventory.process_by_pid[thread.pid].kernel)


class _Threads(SelectorTable):
    def check(self, selector: Selector) -> None:
        if selector.moves_irqs:
            raise InputError(f"{selector} names IRQs, and only threads have a priority")

    def ids(self, threads: list[Thread], inventory: Inventory) -> Iterable[int]:
        return (thread.tid for thread in threads)


SUBJECT_KINDS: dict[str, SubjectKind] = {
    "nic": _Interface(),
    "vf": _Function(),
    "cpu": _CpuList(),
    "host": SubjectKind(),
    "haltpoll": SubjectKind("haltpoll"),
    "hugepages": _Node("hugepages"),
    "memory": _MemoryOwners("nodes", "process"),
    "priority": _Threads("policy", "thread"),
}


def parse_subject(section: str, text: str) -> str:
    kind = SUBJECT_KINDS[section]
    # A selector may end in an escaped space.
    return kind.parse(text if kind.sole_setting else text.strip())


def selector_key(section: str, selector: Selector) -> SettingKey:
    """The key of an entry in a table of selectors. Raises InputError."""
    return SettingKey(section, parse_subject(section, str(selector)), SUBJECT_KINDS[section].sole_setting)


def selector_of(key: SettingKey) -> Selector | None:
    return parse_selector(key.subject) if SUBJECT_KINDS[key.section].sole_setting else None


def example_header(section: str) -> str:
    example = SUBJECT_KINDS[section].example
    return f"[{section}.{example}]" if example else f"[{section}]"


def targets_of(key: SettingKey, inventory: Inventory) -> tuple[str, ...]:
    return SUBJECT_KINDS[key.section].targets(key, inventory)


def overlay_settings(base: Settings, top: Settings, inventory: Inventory) -> dict[SettingKey, SettingValue]:
    """The settings that have the effect of `base` followed by `top`."""
    covered: dict[tuple[str, str], set[str]] = {}
    for key in top:
        covered.setdefault((key.section, key.name), set()).update(targets_of(key, inventory))
    kept: dict[SettingKey, SettingValue] = {}
    # The widest first, so that a narrower one still wins where both shrink to the same CPUs.
    for key in sorted(base, key=lambda key: -len(targets_of(key, inventory))):
        targets = set(targets_of(key, inventory))
        left = targets - covered.get((key.section, key.name), set())
        if left == targets:
            kept[key] = base[key]
        elif left:
            kept[key._replace(subject=SUBJECT_KINDS[key.section].narrowed(key.subject, left))] = base[key]
    return {**{key: kept[key] for key in base if key in kept}, **kept, **top}
