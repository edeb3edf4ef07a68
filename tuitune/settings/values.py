"""The kinds of value that a setting takes. Each reads both a TOML value and what is typed in the editor."""

import re
from abc import ABC, abstractmethod

from tuitune.model.cpu_domains import expand_cpu_list, has_domains, numbered_cpus, tidy_cpu_list
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.layout import SettingValue
from tuitune.model.topology import Topology

U32_MAX = 2**32 - 1
OFF = "off"

_SWITCH_WORDS = {
    "true": True,
    "on": True,
    "yes": True,
    "1": True,
    "false": False,
    "off": False,
    "no": False,
    "0": False,
}
_UNIT_SPELLINGS = {"µs": ("µs", "μs", "us", "usec", "usecs")}
_KERNEL_WORD = re.compile(r"\w[\w.+ -]{0,31}", re.ASCII)


def quoted(raw: object) -> str:
    """A wrong value as a message shows it."""
    if isinstance(raw, dict):
        return "a table"
    text = str(raw).lower() if isinstance(raw, bool) else repr(raw) if isinstance(raw, str | list) else str(raw)
    return text if len(text) <= 40 else f"{text[:37]}..."


def cpu_list_text(raw: object) -> str:
    """A CPU list may be text, one number, or an array of either."""
    items = raw if isinstance(raw, list) else [raw]
    if any(type(item) not in (int, str) for item in items):
        raise InputError(f'expected a CPU list such as "2" or "0-3,8", not {quoted(raw)}')
    return ",".join(map(str, items))


def show_value(value: SettingValue) -> str:
    """What `parse` reads back as the same value."""
    if isinstance(value, bool):
        return "on" if value else OFF
    return ", ".join(value) or "none" if isinstance(value, tuple) else str(value)


class ValueType(ABC):
    expected: str  # completes "expected ..."
    choices: tuple[str, ...] = ()  # every value, where they are few

    @property
    def brief(self) -> str:
        """What it takes, for a column of the editor."""
        return " | ".join(self.choices) or self.expected

    @abstractmethod
    def parse(self, raw: object) -> SettingValue:
        """Raises InputError."""

    def cpus(self, value: SettingValue) -> CpuSet:
        """Those that a parsed value gives by number."""
        return frozenset()

    def on(self, value: SettingValue, topology: Topology) -> SettingValue:
        """With every CPU by number. Raises InputError."""
        return value

    def _wrong(self, raw: object, hint: str = "") -> InputError:
        return InputError(f"expected {self.expected}, not {quoted(raw)}{hint}")


class Switch(ValueType):
    expected = "true or false"
    choices = ("on", OFF)

    def parse(self, raw: object) -> bool:
        word = str(raw).strip().lower()
        if word not in _SWITCH_WORDS:
            raise self._wrong(raw)
        return _SWITCH_WORDS[word]


class Number(ValueType):
    def __init__(self, low: int = 0, high: int = U32_MAX, unit: str = "") -> None:
        self.low, self.high, self.unit = low, high, unit
        span = f"{low} or more" if high == U32_MAX else f"{low} to {high}"
        self.expected = f"a whole number{f' of {unit}' if unit else ''}, {span}"

    @property
    def brief(self) -> str:
        if self.high == U32_MAX:
            return self.unit
        return f"up to {self.high}" if self.low <= 1 else f"{self.low} to {self.high}"

    def parse(self, raw: object) -> int:
        written = re.fullmatch(r"\+?([0-9]{1,20})(?:\.0)?\s*(\S*)", str(raw).strip().lower())
        if not written or written[2] not in ("", *_UNIT_SPELLINGS.get(self.unit, (self.unit,))):
            raise self._wrong(raw)
        number = int(written[1])
        if not self.low <= number <= self.high:
            raise self._wrong(number, f"; the most is {U32_MAX}" if number > self.high == U32_MAX else "")
        return number


class Word(ValueType):
    """One of `choices` or, without any, whatever name a kernel might have."""

    def __init__(self, *choices: str, expected: str = "") -> None:
        self.choices = choices
        self.expected = expected or " or ".join(f'"{choice}"' for choice in choices)

    def parse(self, raw: object) -> str:
        word = raw.strip().lower() if isinstance(raw, str) else ""
        if not self.choices and _KERNEL_WORD.fullmatch(word):
            return word
        for choice in self.choices:
            if choice.replace("_", "-") == word.replace("_", "-"):
                return choice
        raise self._wrong(raw, did_you_mean(word, self.choices))


class Names(ValueType):
    """Any of `known`, in any letter case."""

    def __init__(self, *known: str) -> None:
        self.known = known
        self.expected = f"any of {', '.join(known)}" if known else 'a list of names such as ["C2", "C3"]'

    def parse(self, raw: object) -> tuple[str, ...]:
        items = raw.split(",") if isinstance(raw, str) else raw
        if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
            raise self._wrong(raw)
        names = [item.strip() for item in items if item.strip().lower() not in ("", "none")]
        known = {name.lower() for name in self.known}
        for name in names:
            if not (name.lower() in known if known else _KERNEL_WORD.fullmatch(name)):
                raise self._wrong(name)
        return tuple(dict.fromkeys(names))


class CpusOrOff(ValueType):
    expected = 'a CPU list or "off"'

    def parse(self, raw: object) -> str:
        if type(raw) is int and raw == 0:
            raise InputError('to the kernel 0 is off; write "off", or "0" for CPU 0')
        text = OFF if raw is False else cpu_list_text(raw)
        return OFF if text.strip().lower() in (OFF, "none") else tidy_cpu_list(text) or OFF

    def cpus(self, value: SettingValue) -> CpuSet:
        return frozenset() if value == OFF else frozenset(numbered_cpus(str(value)))

    def on(self, value: SettingValue, topology: Topology) -> SettingValue:
        return format_cpus(expand_cpu_list(str(value), topology)) if has_domains(str(value)) else value


USECS = Number(unit="µs")
