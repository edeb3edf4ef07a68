"""The planner's way in. The declarations are imported only for a layout that has settings."""

from functools import reduce

from tuitune.discover.scope import Scope
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.settings.change import Plan
from tuitune.settings.knobs.base import KNOBS, Knob


def setting_scope(layout: Layout) -> Scope:
    if not layout.settings:
        return Scope()
    from tuitune.settings.table import declaration_of

    return reduce(Scope.union, (declaration_of(key).scope(key) for key in layout.settings))


def knob_class(kind: str) -> type[Knob]:
    """Raises KeyError."""
    if kind not in KNOBS:
        # Each knob is known once the setting that uses it has been imported.
        import tuitune.settings.table  # noqa: F401
    return KNOBS[kind]


def plan_settings(layout: Layout, inventory: Inventory, plan: Plan) -> None:
    if layout.settings:
        from tuitune.settings.changes import add_changes

        add_changes(layout.settings, inventory, plan)
