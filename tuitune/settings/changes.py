"""A layout's settings as changes, and what is to be said about them."""

from collections.abc import Iterable, Iterator
from typing import Literal

from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey
from tuitune.model.subjects import SUBJECT_KINDS, Settings
from tuitune.model.text import printable
from tuitune.settings.change import Change, Plan
from tuitune.settings.declaration import AbsentError, DeferredError, MisspeltError, Note, Planning, ResolvedSetting
from tuitune.settings.overlaps import resolve
from tuitune.settings.table import declaration_of
from tuitune.settings.values import show_value

Remark = tuple[Literal["notes", "deferred", "absent", "problems"], str]


def add_changes(settings: Settings, inventory: Inventory, plan: Plan) -> None:
    planning = Planning(inventory, resolve(settings, inventory))
    # What is said of hundreds of CPUs is said once.
    remarks: dict[tuple[SettingKey, Remark], list[str]] = {}
    for entry in planning.entries.values():
        for result in _results(entry, planning, plan):
            if isinstance(result, Change):
                plan.add(result)
            else:
                remarks.setdefault((entry.key, result), []).append(entry.target)
    lists = {"notes": plan.notes, "deferred": plan.deferred, "absent": plan.absent, "problems": plan.problems}
    for (key, (kind, text)), targets in remarks.items():
        lists[kind].append(printable(f"{describe(key, targets)}: {text}"))
    known = inventory.topology.online | inventory.topology.offline
    plan.is_misspelt |= not all(SUBJECT_KINDS[key.section].cpus(key.subject) <= known for key in settings)


def describe(key: SettingKey, targets: Iterable[str]) -> str:
    """A key in the words of a change's label: "eth0 rx-usecs", "CPU 1-2 governor"."""
    if SUBJECT_KINDS[key.section].sole_setting:
        return f"{key.subject} {key.section}"
    if declaration_of(key).is_placement:
        return f"CPU {key.subject} {key.name}"
    return f"{SUBJECT_KINDS[key.section].label(key.subject, targets)} {key.name}".lstrip()


def _results(entry: ResolvedSetting, planning: Planning, plan: Plan) -> Iterator[Change | Remark]:
    try:
        for result in declaration_of(entry.key).plan(entry, planning):
            yield ("notes", result) if isinstance(result, Note) else result
    except AbsentError as error:
        yield "absent", str(error)
    except DeferredError as error:
        yield "deferred", f"{show_value(entry.value)}, {error}"
    except InputError as error:
        plan.is_misspelt |= isinstance(error, MisspeltError)
        yield "problems", str(error)
