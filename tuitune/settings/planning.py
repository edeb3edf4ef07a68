"""The planner's way in. The declarations and the cpusets are imported only for a layout that needs them."""

from collections.abc import Iterable, Mapping
from functools import reduce

from tuitune.discover.scope import Scope
from tuitune.model.assignment import Assignment
from tuitune.model.cpus import CpuSet
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Layout, Placement
from tuitune.model.selectors import Selector
from tuitune.settings.change import Plan
from tuitune.settings.knobs.base import KNOBS, Knob


def setting_scope(layout: Layout) -> Scope:
    if not layout.settings:
        return Scope()
    from tuitune.settings.table import declaration_of

    return reduce(Scope.union, (declaration_of(key).scope(key) for key in layout.settings))


def has_placing_setting(layout: Layout) -> bool:
    """Whether one of its settings moves IRQs and threads."""
    if not layout.settings:
        return False
    from tuitune.settings.table import declaration_of

    return any(declaration_of(key).is_placement for key in layout.settings)


def cpus_cleared_by(inventory: Inventory, *layouts: Layout) -> CpuSet:
    """Later ones win."""
    if not any(map(has_placing_setting, layouts)):
        return frozenset()
    from tuitune.settings.overlaps import resolve
    from tuitune.settings.table import declaration_of

    entries = {key: entry for layout in layouts for key, entry in resolve(layout.settings, inventory).items()}
    placing = (entry for key, entry in entries.items() if declaration_of(key).is_placement)
    return frozenset(int(entry.target) for entry in placing if entry.value)


def knob_class(kind: str) -> type[Knob]:
    """Raises KeyError."""
    if kind not in KNOBS:
        # Each knob is known once the setting that uses it has been imported.
        import tuitune.settings.cpusets
        import tuitune.settings.table  # noqa: F401
    return KNOBS[kind]


def plan_groups(
    pins: Mapping[Selector, Placement], assignments: Mapping[HopKey, Assignment], inventory: Inventory, plan: Plan
) -> Iterable[Assignment]:
    """Plans the cpusets of whole units and containers, and returns the assignments as those will leave them."""
    if not any(selector.is_whole_cgroup for selector in pins):
        return assignments.values()
    from tuitune.settings.cpusets import plan_cpusets

    return plan_cpusets(pins, assignments, inventory, plan)


def plan_settings(layout: Layout, inventory: Inventory, plan: Plan) -> None:
    if layout.settings:
        from tuitune.settings.changes import add_changes

        add_changes(layout.settings, inventory, plan)
