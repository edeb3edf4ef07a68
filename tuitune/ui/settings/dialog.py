"""The keys that lead to the settings."""

from typing import TYPE_CHECKING

from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout, SettingKey
from tuitune.ui.settings.editor import open_editor
from tuitune.ui.settings.pages import check_edit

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
        app.stage(Layout(settings=edit), f"move every IRQ and user thread that can move off CPU {cores}")


def _selected_cores(app: "TuituneApp") -> str:
    """With their SMT siblings: idle states and clearing work only for a whole core."""
    core_of = app.session.inventory.topology.core_of
    return format_cpus(sibling for cpu in app.selection.cpus for sibling in core_of.get(cpu, ()))
