"""The layouts of a trial: as given, built up one kind of change at a time, or with one value varied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.layout import Layout, LayoutKey, SettingKey, parse_placement
from tuitune.model.selectors import Selector, parse_selector
from tuitune.model.subjects import SUBJECT_KINDS, parse_subject
from tuitune.settings.declaration import Topic
from tuitune.settings.table import SECTIONS, declaration_of, find_setting

MAX_LAYOUTS = 32


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    layout: Layout
    adds: str = ""  # what it has beyond the step before it
    earlier: tuple["Candidate", ...] = ()

    @property
    def steps(self) -> tuple["Candidate", ...]:
        return (*self.earlier, self) if self.earlier else ()


def count_comparisons(candidates: Sequence[Candidate]) -> int:
    return sum(1 + len(candidate.steps) for candidate in candidates)


def in_steps(candidate: Candidate) -> Candidate:
    layout = candidate.layout
    keys: list[LayoutKey] = [*layout.pins, *layout.settings]
    topics = {key: _topic_of(key) for key in keys}
    kinds = [topic.value for topic in Topic if topic in topics.values()]
    earlier = []
    for count, kind in enumerate(kinds[:-1], 1):
        kept = {key for key, topic in topics.items() if topic is None or topic in kinds[:count]}
        part = replace(
            layout,
            pins={selector: place for selector, place in layout.pins.items() if selector in kept},
            settings={key: value for key, value in layout.settings.items() if key in kept},
        )
        earlier.append(Candidate(f"{candidate.name} up to {kind}", part, kind))
    return replace(candidate, adds=kinds[-1], earlier=tuple(earlier)) if kinds else candidate


def swept(candidates: Sequence[Candidate], sweep: str) -> list[Candidate]:
    """Each candidate with each value of KEY=V1,V2; without candidates, the values alone."""
    name, equals, listed = (part.strip() for part in sweep.rpartition("="))
    values = list(dict.fromkeys(filter(None, map(str.strip, listed.split(",")))))
    if not (name and equals and values):
        raise InputError("write a sweep like nic.eth0.rx-usecs=1,8,64 or vm:pg/iothread=2,3,10")
    if len(values) > MAX_LAYOUTS:
        raise InputError(f"a sweep has at most {MAX_LAYOUTS} values")
    try:
        return [
            Candidate(f"{base.name} {name}={value}".lstrip(), _with_value(base.layout, name, value))
            for base in candidates or [Candidate("", Layout())]
            for value in values
        ]
    except InputError as error:
        raise InputError(f"--sweep {name}: {error}") from None


def _topic_of(key: LayoutKey) -> Topic | None:
    if isinstance(key, Selector):
        return Topic.IRQ_PINS if key.moves_irqs else Topic.THREAD_PINS
    return declaration_of(key).topic


def _with_value(layout: Layout, name: str, text: str) -> Layout:
    section, _, subject = name.partition(".")
    if (table := SUBJECT_KINDS.get(section := section.lower())) and table.sole_setting:
        key = SettingKey(section, parse_subject(section, subject.strip("\"'")), table.sole_setting)
        return replace(layout, settings={**layout.settings, key: declaration_of(key).kind.parse(text)})
    if ":" in name:
        selector = parse_selector(name)
        is_spread = selector in layout.pins and layout.pins[selector].spread and text.lower() != "any"
        return replace(layout, pins={**layout.pins, selector: parse_placement(text, spread=is_spread)})
    values = {key: declaration_of(key).kind.parse(text) for key in _setting_keys(layout, name)}
    # Later settings win where subjects overlap.
    others = {key: value for key, value in layout.settings.items() if key not in values}
    return replace(layout, settings=others | values)


def _setting_keys(layout: Layout, name: str) -> list[SettingKey]:
    """A bare name stands for every place where the layout has it, such as both ports of a bond."""
    section, _, rest = name.partition(".")
    section = section.lower()
    if not rest:
        keys = [key for key in layout.settings if key.name.lower() == section.replace("_", "-")]
        if not keys:
            raise InputError("no layout has this setting; say where it is, as in nic.eth0.rx-usecs")
        return keys
    if section not in SECTIONS:
        raise InputError(f"a setting starts with one of {', '.join(SECTIONS)}{did_you_mean(section, SECTIONS)}")
    if not (example := SUBJECT_KINDS[section].example):
        return [SettingKey(section, "", find_setting(section, rest).name)]
    subject, _, setting = rest.rpartition(".")
    if not subject:
        raise InputError(f"say where it is, as in {section}.{example}.{setting}")
    return [SettingKey(section, parse_subject(section, subject.strip("\"'")), find_setting(section, setting).name)]
