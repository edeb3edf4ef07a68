"""The actions that work on every tab."""

from functools import partial

from tuitune.ui.control.applier import Applier
from tuitune.ui.control.context import Context
from tuitune.ui.lazy import Views
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.palette import PALETTES


class Keymap:
    def __init__(self, context: Context, applier: Applier, views: Views) -> None:
        self._context, self._views = context, views
        self.tab_actions = [
            Action(str(number), name, f"Open the {name} tab", partial(views.tabs.show, name))
            for number, name in enumerate(views.tabs.names, 1)
        ]
        self._cancel = Action(
            "escape,ctrl+c", "cancel", "Cancel the apply, and roll it back", applier.cancel, applier.why_not_cancel, 1
        )
        # By the help page's headings.
        self._groups = {"Change": _changes(applier), "Tools": self._tools(), "View": self.tab_actions + self._view()}

    def actions(self) -> list[Action]:
        """The earlier ones win."""
        operation = self._context.workers.operation
        return [
            *([self._cancel] if operation and (operation.can_cancel or operation.moves_memory) else []),
            *self._views.tabs.current.actions(),
            *(action for group in self._groups.values() for action in group),
        ]

    def action_for(self, key: str) -> Action | None:
        return next((action for action in self.actions() if key in action.keys.split(",")), None)

    def _tools(self) -> list[Action]:
        context, session, views = self._context, self._context.session, self._views

        def settings() -> None:
            views.settings(*context.selection.settings_page(session.inventory.topology))

        def why_not_export() -> str | None:
            return None if session.staged or session.applied else "Nothing is staged or applied"

        def why_no_core() -> str | None:
            return None if context.selection.cpus else "Put the map's cursor on a core first"

        return [
            Action("s", "suggest", "Suggest a layout", views.suggest, footer=2),
            Action("e", "export", "Export the layout", views.export, why_not_export, 2),
            Action("c", "settings", "Edit priorities, memory, and NIC, CPU and host settings", settings, footer=3),
            Action("C", "clear", "Clear the selected cores", views.clear_cores, why_no_core),
            Action("N", "noise", "Watch what disturbs the selected cores", views.noise, why_no_core),
            Action("m", "measure", "Measure core-to-core latency", views.measure),
            Action("T", "trial", "Trial the staged layout under a workload", views.trial),
        ]

    def _view(self) -> list[Action]:
        app, sampler, views = self._context.app, self._context.sampler, self._views

        def next_theme() -> None:
            names = list(PALETTES)
            app.theme = names[(names.index(app.theme) + 1) % len(names)]
            self._context.changed()

        def why_not_theme() -> str | None:
            return "NO_COLOR is set" if app.no_color else None

        def show_help() -> None:
            views.help({views.tabs.current_name: views.tabs.current.actions(), **self._groups})

        return [
            Action("p", "pause", "Pause or resume sampling", sampler.toggle_pause),
            Action("plus", "slower", "Sample less often", sampler.slower),
            Action("minus", "faster", "Sample more often", sampler.faster),
            Action("ctrl+t", "theme", "Switch between the dark, light and 16-colour themes", next_theme, why_not_theme),
            Action("ctrl+l", "repaint", "Repaint the terminal", app.repaint),
            Action("ctrl+p", "commands", "Search every action", lambda: views.commands(self.actions())),
            Action("question_mark,f1", "help", "Show the keys and marks", show_help, footer=1),
            Action("q,ctrl+c", "quit", "Quit, leaving what is applied in place", app.exit, footer=1),
        ]


def _changes(applier: Applier) -> list[Action]:
    return [
        Action("a", "apply", "Apply what is staged", applier.apply, applier.why_not_apply, 1),
        Action("r", "revert", "Revert the last apply", applier.revert, applier.why_not_revert, 1),
        Action("R", "revert all", "Revert everything", applier.revert_everything, applier.why_not_revert),
        Action("u", "undo", "Undo the last edit, or else revert", applier.undo, applier.why_not_undo, 2),
        Action("U", "redo", "Redo an edit", applier.redo, applier.why_not_redo),
        Action("y", "keep", "Keep an apply that would roll back", applier.confirm, applier.why_not_confirm),
        Action("D", "reapply", "Reapply what has drifted", applier.reapply, applier.why_not_reapply),
        Action("I", "irqbalance", "Stage stopping irqbalance", applier.stop_irqbalance, applier.why_not_irqbalance),
    ]
