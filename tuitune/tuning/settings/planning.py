"""A layout's settings as changes. The table is imported only for a layout that has some."""

from typing import TYPE_CHECKING

from tuitune.discover.scope import Part, Scope
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.text import printable
from tuitune.tuning.change import Change, Plan

if TYPE_CHECKING:
    from tuitune.tuning.settings.declaration import Planning, Wish


def setting_scope(layout: Layout) -> Scope:
    parts = Part.NONE
    if layout.settings:
        from tuitune.tuning.settings.table import declaration_of

        for key in layout.settings:
            parts |= declaration_of(key).parts
    return Scope(parts)


def plan_settings(layout: Layout, inventory: Inventory, plan: Plan) -> None:
    if not layout.settings:
        return
    from tuitune.tuning.settings.declaration import Planning
    from tuitune.tuning.settings.wishes import resolve

    planning = Planning(inventory, resolve(layout.settings, inventory))
    # What is said of hundreds of CPUs is said once.
    remarks: dict[tuple[str, SettingKey, str], list[str]] = {}
    for wish in planning.wishes.values():
        for kind, text in _plan_one(wish, planning, plan):
            remarks.setdefault((kind, wish.key, text), []).append(wish.target)
    for (kind, key, text), targets in remarks.items():
        getattr(plan, kind).append(printable(f"{describe(key, targets)}: {text}"))


def describe(key: SettingKey, targets: list[str]) -> str:
    """A key in the words of a change's label: "eth0 rx-usecs", "CPU 1-2 governor"."""
    if key.section == "cpu":
        return f"CPU {format_cpus(map(int, targets))} {key.name}"
    where = {"nic": ", ".join(targets), "vf": key.subject.replace("/", " VF "), "host": ""}
    return f"{where.get(key.section, f'{key.section} {key.subject}'.strip())} {key.name}".strip()


def _plan_one(wish: "Wish", planning: "Planning", plan: Plan) -> list[tuple[str, str]]:
    """Adds the changes, and returns what is to be said, each text with the name of its list in the plan."""
    from tuitune.tuning.settings.declaration import AbsentError, DeferredError
    from tuitune.tuning.settings.table import declaration_of
    from tuitune.tuning.settings.values import show_value

    try:
        results = list(declaration_of(wish.key).plan(wish, planning))
    except AbsentError as error:
        return [("absent", str(error))]
    except DeferredError as error:
        return [("deferred", f"{show_value(wish.value)}, {error}")]
    except InputError as error:
        return [("problems", str(error))]
    for result in results:
        if isinstance(result, Change):
            plan.add(result)
    return [("notes", result) for result in results if isinstance(result, str)]
