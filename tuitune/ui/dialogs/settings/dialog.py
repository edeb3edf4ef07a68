"""The keys that lead to the settings."""

from typing import TYPE_CHECKING

from tuitune.advice.finding import listed
from tuitune.model.assignment import assign
from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout, Placement, SettingKey
from tuitune.model.matching import match
from tuitune.model.naming import selector_for
from tuitune.model.selectors import Selector
from tuitune.ui.dialogs.settings.editor import open_editor
from tuitune.ui.dialogs.settings.pages import check_edit

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp


def open_settings(app: "TuituneApp") -> None:
    if app.selection.nic:
        open_editor(app, "nic", app.selection.nic)
    elif cores := _selected_cores(app):
        open_editor(app, "cpu", cores)
    else:
        open_editor(app, "host")


def clear_cores(app: "TuituneApp") -> None:
    cores = _selected_cores(app)
    edit = {SettingKey("cpu", cores, "clear"): True}
    try:
        check_edit(app.session.staged, edit, app.session.inventory)
    except InputError as error:
        app.complain(str(error))
    else:
        kept = _pins_to_keep(app, parse_cpus(cores))
        but = f" but {listed(map(str, kept))}" if kept else ""
        app.stage(Layout(kept, edit), f"move every IRQ and user thread{but} off CPU {cores}")


def _pins_to_keep(app: "TuituneApp", cleared: CpuSet) -> dict[Selector, Placement]:
    """Where the selection is pinned to these cores, they are being cleared for it."""
    inventory, pins = app.session.inventory, {}
    staged = assign(app.session.staged.pins, inventory)
    for selector in app.selection.selectors:
        hops = [hop for hop in match(selector, inventory) if hop.key not in staged]
        if all(hop.allowed and hop.allowed <= cleared for hop in hops):
            is_whole = len({hop.allowed for hop in hops}) == 1 and len(hops) == len(match(selector, inventory))
            for hop in hops:
                pins[selector if is_whole else selector_for(hop, inventory)] = Placement(
                    tuple(sorted(hop.allowed or ()))
                )
    return pins


def _selected_cores(app: "TuituneApp") -> str:
    """With their SMT siblings: idle states and clearing work only for a whole core."""
    core_of = app.session.inventory.topology.core_of
    return format_cpus(sibling for cpu in app.selection.cpus for sibling in core_of.get(cpu, ()))
