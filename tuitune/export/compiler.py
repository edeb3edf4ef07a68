"""A layout as lines of shell. Order, precedence and the drivers' quirks are decided here, and not when they run."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tuitune.export.finders import FINDERS
from tuitune.export.groups import cpuset_lines
from tuitune.export.library import reader_of
from tuitune.export.lookup import Lookup
from tuitune.export.quoting import WIDTH, comment, shell_line, shell_word
from tuitune.export.request import ExportRequest
from tuitune.model.assignment import breadth_of
from tuitune.model.cpus import format_cpu_order
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, Placement, SettingKey
from tuitune.model.matching import match
from tuitune.model.selectors import Selector
from tuitune.model.subjects import SUBJECT_KINDS, selector_of
from tuitune.model.text import printable
from tuitune.settings.declaration import EACH_CPU, Planning, ResolvedSetting
from tuitune.settings.overlaps import resolve
from tuitune.settings.table import declaration_of

_LISTED_CPUS = 16


class Block(NamedTuple):
    """What one entry of the layout comes to."""

    entry: Selector | SettingKey
    lines: Sequence[str]
    features: frozenset[str] = frozenset()
    notices: Sequence[str] = ()


class Program(NamedTuple):
    lines: list[str]  # with the reasons as comments
    features: frozenset[str]
    notices: tuple[str, ...]

    @property
    def code(self) -> str:
        return "".join(f"{line}\n" for line in self.lines if not line.startswith("#"))


def compile_layout(request: ExportRequest) -> Program:
    settings = list(_setting_blocks(request))
    pins = [_pin_block(selector, request) for selector in _narrowest_first(request)]
    cpusets = [Block(selector, [line]) for selector, line in cpuset_lines(request)]
    # What places things in bulk takes only what no pin has.
    last = [block for block in settings if isinstance(block.entry, SettingKey) and _is_placement(block.entry)]
    blocks = [
        *(block for block in settings if block not in last),
        *cpusets,
        *pins,
        *last,
        *_thread_setting_blocks(request),
    ]
    features = set[str]().union(*(block.features for block in blocks))
    features |= {"several"} if request.layout.settings or len(pins) > 1 else set()
    features |= {"overlaps"} if len(pins) + len(last) > 1 else set()
    lines: list[str] = []
    for reason, alike in groupby(blocks, lambda block: request.layout.reasons.get(block.entry, "")):
        lines += [*comment(reason), *(line for block in alike for line in block.lines)]
    notices = dict.fromkeys(notice for block in blocks for notice in block.notices)
    return Program(lines, frozenset(features), tuple(notices))


def _is_placement(key: SettingKey) -> bool:
    return declaration_of(key).is_placement


def _setting_blocks(request: ExportRequest) -> Iterator[Block]:
    settings = {key: value for key, value in request.layout.settings.items() if not declaration_of(key).is_per_thread}
    planning = Planning(request.inventory, resolve(settings, request.inventory))
    # The CPUs that get the same commands share a loop.
    targets: dict[tuple[SettingKey, tuple[str, ...]], list[str]] = {}
    features: dict[SettingKey, set[str]] = {}
    looping: set[SettingKey] = set()
    for entry in planning.entries.values():
        if SUBJECT_KINDS[entry.key.section].is_on_a_nic and re.search(r"[*?\[]", entry.target):
            raise InputError(
                f"{printable(str(entry.key))}: a script cannot set an interface with *, ? or [ in its name"
            )
        setting = declaration_of(entry.key)
        absence = f"{shell_line(words)} || " if (words := setting.shell_absence(entry.target)) else ""
        if commands := list(setting.shell(entry, planning)):
            lines = tuple(absence + " ".join(map(_word_in_a_loop, command)) for command in commands)
            targets.setdefault((entry.key, lines), []).append(entry.target)
            looping.update(entry.key for words in commands for word in words if EACH_CPU in word)
            features.setdefault(entry.key, set()).update(*(reader_of(word) for words in commands for word in words))
    for (key, lines), cpus in targets.items():
        if key in looping:
            lines = (f"for cpu in {_spelled_out(list(map(int, cpus)))}; do", *(f"    {line}" for line in lines), "done")
        yield Block(key, lines, frozenset(features[key]))


def _thread_setting_blocks(request: ExportRequest) -> Iterator[Block]:
    settings, planning = request.layout.settings, Planning(request.inventory, {})
    keys = {key: selector for key in settings if declaration_of(key).is_per_thread and (selector := selector_of(key))}
    for key in sorted(keys, key=lambda key: (declaration_of(key).phase, _breadth(keys[key], request.inventory))):
        # Without the pins, for which a finder may make room.
        lookup = FINDERS[keys[key].kind](keys[key], request._replace(layout=Layout()))
        commands = declaration_of(key).shell(ResolvedSetting(key, key.subject, settings[key]), planning)
        lines = [line for command in commands for line in _with_ids(shell_line(command), lookup)]
        yield Block(key, [*lookup.before, *lines], lookup.features | ({lookup.kind} - {"thread"}), lookup.notices)


def _with_ids(start: str, lookup: Lookup) -> list[str]:
    return [f"{start} {lookup.ids}"] if len(start + lookup.ids) < WIDTH else [f"{start} \\", f"    {lookup.ids}"]


def _word_in_a_loop(word: str) -> str:
    return f'"{word.replace(EACH_CPU, "$cpu")}"' if EACH_CPU in word else shell_word(word)


def _spelled_out(cpus: Sequence[int]) -> str:
    def run(text: str) -> str:
        first, _, last = text.partition("-")
        numbers = range(int(first), int(last or first) + 1)
        is_long = len(cpus) > _LISTED_CPUS and len(numbers) > 2
        return f"$(seq -s ' ' {first} {last})" if is_long else " ".join(map(str, numbers))

    return " ".join(map(run, format_cpu_order(cpus).split(",")))


def _narrowest_first(request: ExportRequest) -> list[Selector]:
    return sorted(request.layout.pins, key=lambda selector: _breadth(selector, request.inventory))


def _breadth(selector: Selector, inventory: Inventory) -> tuple[tuple[int, ...], ...]:
    breadth = breadth_of(selector, 0)
    return (breadth.is_slice, breadth.is_pattern, breadth.vagueness), _size(selector, inventory), breadth.kind


def _size(selector: Selector, inventory: Inventory) -> tuple[int, ...]:
    """How much it matches. For what is absent now, its spelling has to tell."""
    if size := len(match(selector, inventory)):
        return 1, size
    ports = len(selector.traits.ports(selector.name, inventory))
    if selector.detail is None:
        return 2, selector.part is None, ports
    return 0, "*" in selector.detail, -len(selector.detail), ports


def _pin_block(selector: Selector, request: ExportRequest) -> Block:
    lookup = FINDERS[selector.kind](selector, request)
    place = request.layout.pins[selector].on(request.inventory.topology)
    start = f"pin {shell_word(printable(str(selector)))} {_cpus_word(place, lookup.turns)} {lookup.kind}"
    features = lookup.features | {lookup.kind} | (set() if place.cpus else {"unpinned"})
    if selector.moves_irqs and place.cpus:
        features |= {"bans"}
    return Block(selector, [*lookup.before, *_with_ids(start, lookup)], features, lookup.notices)


def _cpus_word(place: Placement, turns: Sequence[int]) -> str:
    if not place.spread:
        return format_cpu_order(place.cpus) or "any"
    cpus = _spelled_out([place.cpus[turn % len(place.cpus)] for turn in turns] or place.cpus)
    return f'"{cpus}"' if " " in cpus else cpus
