"""The planner's way in. The declarations are imported only for a layout that has settings."""

from tuitune.discover.scope import Part, Scope
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.settings.change import Plan


def setting_scope(layout: Layout) -> Scope:
    parts = Part.NONE
    if layout.settings:
        from tuitune.settings.table import declaration_of

        for key in layout.settings:
            parts |= declaration_of(key).parts
    return Scope(parts)


def plan_settings(layout: Layout, inventory: Inventory, plan: Plan) -> None:
    if layout.settings:
        from tuitune.settings.changes import add_changes

        add_changes(layout.settings, inventory, plan)
