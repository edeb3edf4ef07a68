"""Layout files: TOML in, TOML out."""

import re
import sys
from collections.abc import Container, Iterator, Mapping, Sized
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, get_args

from tuitune.layouts.comments import commented_entries
from tuitune.layouts.toml_text import explain_syntax, toml_key, toml_value
from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.layout import Goal, Layout, Link, Placement, SettingKey, SettingValue, parse_placement
from tuitune.model.selectors import Selector, parse_selector
from tuitune.model.shape import SHAPE_WORDS
from tuitune.model.subjects import SUBJECT_KINDS, example_header, parse_subject
from tuitune.model.text import binary_size, printable
from tuitune.settings.values import cpu_list_text, quoted

VERSION = 1
# A pin for every IRQ and thread of a 512-CPU host, each with a comment, is half of this.
MAX_BYTES = 1024 * 1024
# A range is short to write and long to hold. This is 8,000 lists of 512 CPUs.
MAX_LISTED_CPUS = 4_096_000

Table = Mapping[str, Any]

_SECTIONS = ("pin", *SUBJECT_KINDS, "link", "made-for")
_DOTS_A_NAME = 7
_DOTS_A_LINE = 100
_STRING_COMMENT_OR_MASK = re.compile(r""""(?:\\.|[^"\\\n])*+"?|'[^'\n]*'?|#.*|(?<![\w.-])(0[xob]\w+)""")


def load_layout(path: str) -> Layout:
    """`-` is standard input."""
    origin = "standard input" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{printable(origin)}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{printable(origin)}: a layout is at most {binary_size(MAX_BYTES)}")
    try:
        return parse_layout(data.decode("utf-8-sig"), origin)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{printable(origin)}: line {line} is not UTF-8; save the file as UTF-8 text") from None


def parse_layout(text: str, origin: str = "layout") -> Layout:
    try:
        layout = _Reader().read(_parse_toml(text))
    except InputError as error:
        raise InputError(printable(f"{origin}: {error}")) from None
    return replace(layout, reasons=dict(_reasons(text)))


def _reasons(text: str) -> Iterator[tuple[Selector | SettingKey, str]]:
    for entry, reason in commented_entries(text):
        # A value that goes on over several lines is not whole here.
        with suppress(InputError):
            alone = _Reader().read({**_parse_toml(entry), "version": VERSION})
            keys: list[Selector | SettingKey] = [*alone.pins, *alone.settings]
            yield from ((key, printable(reason)) for key in keys[:1])


def dump_layout(layout: Layout) -> str:
    goal = f"\ngoal = {toml_value(layout.goal)}" if layout.goal else ""
    return "\n\n".join([f"version = {VERSION}{goal}", *dump_tables(layout)]) + "\n"


def dump_tables(layout: Layout) -> list[str]:
    tables: dict[str, list[str]] = {}

    def add(header: str, key: str, value: str, reason: str = "") -> None:
        comments = [f"# {printable(line)}".rstrip() for line in reason.splitlines()]
        tables.setdefault(header, []).extend([*comments, f"{toml_key(key)} = {value}"])

    for selector, placement in layout.pins.items():
        cpus = toml_value(placement.cpu_list)
        value = f"{{ spread = {cpus} }}" if placement.spread else cpus
        add("pin", str(selector), value, layout.reasons.get(selector, ""))
    for key, setting in layout.settings.items():
        if SUBJECT_KINDS[key.section].sole_setting:
            add(key.section, key.subject, toml_value(setting), layout.reasons.get(key, ""))
            continue
        is_quoted = SUBJECT_KINDS[key.section].example.startswith('"')
        subject = toml_value(key.subject) if is_quoted else toml_key(key.subject)
        header = f"{key.section}.{subject}" if key.subject else key.section
        add(header, key.name, toml_value(setting), layout.reasons.get(key, ""))
    consumers: dict[Selector, list[str]] = {}
    for link in layout.links:
        consumers.setdefault(link.source, []).append(str(link.consumer))
    for source, selectors in consumers.items():
        add("link", str(source), toml_value(tuple(selectors)))
    for name, shape in layout.made_for.items():
        add("made-for", name, toml_value(shape))
    return ["\n".join([f"[{header}]", *lines]) for header, lines in tables.items()]


def _parse_toml(text: str) -> Table:
    import tomllib

    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    # tomllib takes time and memory by the square of a key's parts.
    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") > _DOTS_A_LINE and not line.lstrip().startswith("#"):
            raise InputError(f"line {number} has more than {_DOTS_A_LINE} dots")
    # To TOML 0x10 is sixteen. To an operator it is CPU 4.
    if mask := next((found for found in _STRING_COMMENT_OR_MASK.finditer(text) if found[1]), None):
        number = text.count("\n", 0, mask.start()) + 1
        raise InputError(f"line {number}: {quoted(mask[1])} looks like a mask; write a CPU list or a decimal number")
    try:
        # As written, so that 1.000 is not taken for 1.
        return tomllib.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise InputError(explain_syntax(text, error)) from None


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place[:160]}: {error}") from None


def _word(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def _table(value: object, example: str) -> Table:
    if not isinstance(value, dict):
        raise InputError(f"expected a table that starts with the line {example}, not {quoted(value)}")
    return value


def _check_version(document: Table) -> None:
    versions = [value for key, value in document.items() if _word(key) == "version"]
    if not versions:
        raise InputError(f"version: missing; a layout starts with the line version = {VERSION}")
    for version in versions:
        number = re.fullmatch(r"([0-9]{1,9})(?:\.0)?", str(version).strip())
        if not number or int(number[1]) == 0:
            raise InputError(f"version: expected {VERSION}, not {quoted(version)}")
        if int(number[1]) > VERSION:
            raise InputError(f"version: {number[1]} is newer than this tuitune, which reads {VERSION}; upgrade tuitune")


def _goal(value: object) -> Goal:
    goals: tuple[Goal, ...] = get_args(Goal)
    if found := next((goal for goal in goals if isinstance(value, str) and goal == _word(value)), None):
        return found
    raise InputError(f"goal: expected {', '.join(goals[:-1])} or {goals[-1]}, not {quoted(value)}")


def _placement(value: object) -> Placement:
    if not isinstance(value, dict):
        text = cpu_list_text(value)
        if text.strip().lower().startswith("spread"):
            raise InputError('a spread is written { spread = "1-3" }')
        return parse_placement(text)
    if [_word(key) for key in value] != ["spread"]:
        raise InputError('expected a CPU list or { spread = "1-3" }')
    return parse_placement(cpu_list_text(next(iter(value.values()))), spread=True)


class _Reader:
    def __init__(self) -> None:
        self._pins: dict[Selector, Placement] = {}
        self._settings: dict[SettingKey, SettingValue] = {}
        self._links: dict[Link, None] = {}
        self._made_for: dict[str, str] = {}
        self._places: dict[Selector | SettingKey, str] = {}
        self._listed_cpus = 0

    def read(self, document: Table) -> Layout:
        _check_version(document)
        goal = None
        for key, value in document.items():
            section = _word(key)
            if section in SUBJECT_KINDS and not SUBJECT_KINDS[section].sole_setting:
                self._read_section(section, value)
            elif section in _SECTIONS:
                self._read_entries(section, value)
            elif section == "goal":
                goal = _goal(value)
            elif section != "version":
                hint = did_you_mean(section[:40], (*_SECTIONS, "goal")) or f"; the tables are {', '.join(_SECTIONS)}"
                hint = "; a pin belongs under [pin]" if ":" in key else hint
                raise InputError(f"{toml_key(key[:80])}: unknown {'table' if isinstance(value, dict) else 'key'}{hint}")
        return Layout(self._pins, self._settings, tuple(self._links), made_for=self._made_for, goal=goal)

    def _read_entries(self, section: str, table: object) -> None:
        with _at(section):
            entries = _table(table, f"[{section}]")
        for key, value in entries.items():
            with _at(place := f"[{section}] {toml_key(key)}"):
                if section == "pin":
                    selector = parse_selector(key)
                    self._claim(selector, place)
                    self._pins[selector] = _placement(value)
                    self._count(self._pins[selector].cpus)
                elif section == "link":
                    self._read_links(parse_selector(key), value)
                elif section in SUBJECT_KINDS:
                    self._read_setting(
                        section, parse_subject(section, key), SUBJECT_KINDS[section].sole_setting, value, place
                    )
                else:
                    self._read_shape(_word(key), value)

    def _read_links(self, source: Selector, value: object) -> None:
        for consumer in value if isinstance(value, list) else [value]:
            if not isinstance(consumer, str):
                raise InputError(f'expected selectors such as ["process:iperf3"], not {quoted(consumer)}')
            self._links[Link(source, parse_selector(consumer))] = None

    def _read_shape(self, name: str, value: object) -> None:
        if name not in SHAPE_WORDS:
            raise InputError(f"unknown key{did_you_mean(name[:40], SHAPE_WORDS)}")
        if not isinstance(value, str):
            raise InputError(f"expected CPU lists in quotes, not {quoted(value)}")
        self._made_for[name] = " ".join(value.split())

    def _read_section(self, section: str, table: object) -> None:
        from tuitune.settings.table import SECTIONS

        with _at(section):
            entries = _table(table, example_header(section))
        if not SUBJECT_KINDS[section].example:
            self._read_settings(section, "", f"[{section}]", entries)
            return
        for name, subtable in entries.items():
            with _at(f"[{section}] {toml_key(name)}"):
                _table(subtable, example_header(section))
            for written, settings in _subjects(name, subtable, SECTIONS[section]):
                with _at(header := f"[{section}.{toml_key(written)}]"):
                    subject = parse_subject(section, written)
                    self._count(SUBJECT_KINDS[section].cpus(subject))
                self._read_settings(section, subject, header, settings)

    def _read_settings(self, section: str, subject: str, header: str, entries: Table) -> None:
        for name, value in entries.items():
            with _at(place := f"{header} {toml_key(name)}"):
                self._read_setting(section, subject, name, value, place)

    def _read_setting(self, section: str, subject: str, name: str, value: object, place: str) -> None:
        from tuitune.settings.table import find_setting

        setting = find_setting(section, name)
        self._claim(key := SettingKey(section, subject, setting.name), place)
        parsed = self._settings[key] = setting.kind.parse(value)
        self._count(setting.kind.cpus(parsed))

    def _count(self, cpus: Sized) -> None:
        self._listed_cpus += len(cpus)
        if self._listed_cpus > MAX_LISTED_CPUS:
            raise InputError(f"a layout's CPU lists hold at most {MAX_LISTED_CPUS:,} CPUs together")

    def _claim(self, key: Selector | SettingKey, place: str) -> None:
        if key in self._places:
            raise InputError(f"means the same as {self._places[key]}; remove one")
        self._places[key] = place


def _subjects(name: str, table: Table, settings: Container[str]) -> Iterator[tuple[str, Table]]:
    """To TOML, [nic.eth0.100] is a table inside eth0's. To an operator it is the VLAN eth0.100."""
    tables = {key: value for key, value in table.items() if isinstance(value, dict) and _word(key) not in settings}
    inner = tables if name.count(".") < _DOTS_A_NAME else {}
    if own := {key: value for key, value in table.items() if key not in inner}:
        yield name, own
    for key, value in inner.items():
        yield from _subjects(f"{name}.{key}", value, settings)
