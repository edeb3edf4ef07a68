"""The actions that work on every tab."""

from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from tuitune.ui.tabs.base import TABS
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.palette import PALETTES

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp
    from tuitune.ui.tabs.latency.tab import LatencyTab


def app_actions(app: "TuituneApp") -> dict[str, list[Action]]:
    """By the help page's headings."""
    return {"Change": _changes(app), "Tools": _tools(app), "View": _view(app)}


def _changes(app: "TuituneApp") -> list[Action]:
    writes = app.writes

    def why_not_redo() -> str | None:
        return None if app.session.can_redo else "Nothing to redo"

    return [
        Action("a", "apply", "Apply what is staged", writes.apply, writes.why_not_apply, 1),
        Action("r", "revert", "Revert the last apply", writes.revert, writes.why_not_revert, 1),
        Action("R", "revert all", "Revert everything", writes.revert_everything, writes.why_not_revert),
        Action("u", "undo", "Undo the last edit, or else revert", writes.undo, writes.why_not_undo, 2),
        Action("U", "redo", "Redo an edit", writes.redo, why_not_redo),
        Action("y", "keep", "Keep an apply that would roll back", writes.confirm, writes.why_not_confirm),
        Action("D", "reapply", "Reapply what has drifted", writes.reapply, writes.why_not_reapply),
        Action(
            "I",
            "irqbalance",
            "Stage stopping irqbalance",
            writes.stage_stopping_irqbalance,
            writes.why_not_stop_irqbalance,
        ),
    ]


def _tools(app: "TuituneApp") -> list[Action]:
    def opener(location: str) -> partial[object]:
        return partial(_call, f"tuitune.ui.{location}", app)

    async def measure() -> None:
        await app.show_tab("Latency")
        cast("LatencyTab", app.tab).measure()

    def why_not_export() -> str | None:
        return None if app.session.staged or app.session.applied else "Nothing is staged or applied"

    def why_not_clear() -> str | None:
        return None if app.selection.cpus else "Put the map's cursor on a core first"

    return [
        Action("s", "suggest", "Suggest a layout", opener("tabs.findings.suggest:open_suggest"), footer=2),
        Action("e", "export", "Export the layout", opener("dialogs.export.dialog:open_export"), why_not_export, 2),
        Action(
            "c",
            "settings",
            "Edit NIC, CPU and host settings",
            opener("dialogs.settings.dialog:open_settings"),
            footer=3,
        ),
        Action("C", "clear", "Clear the selected cores", opener("dialogs.settings.dialog:clear_cores"), why_not_clear),
        Action("m", "measure", "Measure core-to-core latency", measure),
        Action("T", "trial", "Trial the staged layout under a workload", opener("dialogs.trial.dialog:open_trial")),
    ]


def _view(app: "TuituneApp") -> list[Action]:
    def next_theme() -> None:
        names = list(PALETTES)
        app.theme = names[(names.index(app.theme) + 1) % len(names)]
        app.palette = PALETTES[app.theme]
        app.changed()

    tabs = (
        Action(str(number), tab.name, f"Open the {tab.name} tab", partial(app.show_tab, tab.name))
        for number, tab in enumerate(TABS, 1)
    )
    return [
        *tabs,
        Action("p", "pause", "Pause or resume sampling", app.sampler.toggle_pause),
        Action("plus", "slower", "Sample less often", app.sampler.slower),
        Action("minus", "faster", "Sample more often", app.sampler.faster),
        Action(
            "ctrl+t",
            "theme",
            "Switch between the dark, light and 16-colour themes",
            next_theme,
            lambda: "NO_COLOR is set" if app.no_color else None,
        ),
        Action("ctrl+l", "repaint", "Repaint the terminal", app.repaint),
        Action("ctrl+p", "commands", "Search every action", app.action_command_palette),
        Action("question_mark,f1", "help", "Show the keys and marks", app.show_help, footer=1),
        Action("q,ctrl+c", "quit", "Quit, leaving what is applied in place", app.exit, footer=1),
    ]


def _call(location: str, app: "TuituneApp") -> object:
    return resolve_name(location)(app)
