"""The tabs and dialogs. Each is imported on first use, so that the first frame waits only for the Map."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from tuitune.model.cpus import parse_cpus
from tuitune.ui.control.applier import Applier
from tuitune.ui.control.context import Context
from tuitune.ui.tabs.base import Tab, TabSwitcher
from tuitune.ui.tabs.map.tab import MapTab
from tuitune.ui.toolkit.actions import Action

if TYPE_CHECKING:
    from tuitune.ui.dialogs.trial.controller import TrialController


class Views:
    def __init__(self, context: Context, applier: Applier) -> None:
        self._context, self._applier = context, applier
        self._trial: TrialController | None = None
        makers: dict[str, Callable[[], Tab]] = {
            "Map": lambda: MapTab(context),
            "Latency": self._latency,
            "Devices": self._devices,
            "Findings": self._findings,
            "History": self._history,
        }
        self.tabs = TabSwitcher(makers)

    def _latency(self) -> Tab:
        from tuitune.ui.tabs.latency.tab import LatencyTab

        return LatencyTab(self._context)

    def _devices(self) -> Tab:
        from tuitune.ui.tabs.devices.tab import DevicesTab

        return DevicesTab(self._context, self.settings)

    def _findings(self) -> Tab:
        from tuitune.ui.tabs.findings import FindingsTab

        return FindingsTab(self._context)

    def _history(self) -> Tab:
        from tuitune.ui.tabs.history import HistoryTab

        return HistoryTab(self._context, self._applier)

    async def measure(self) -> None:
        from tuitune.ui.tabs.latency.tab import LatencyTab

        await self.tabs.show("Latency")
        self.tabs.query_one(LatencyTab).measure()

    def suggest(self) -> None:
        from tuitune.ui.dialogs.suggest import SuggestDialog

        self._context.open(SuggestDialog(self._context, self._applier))

    def export(self) -> None:
        from tuitune.ui.dialogs.export import ExportDialog

        self._context.open(ExportDialog(self._context))

    def settings(self, section: str, subject: str) -> None:
        from tuitune.ui.dialogs.settings.editor import SettingsEditor

        self._context.open(SettingsEditor(self._context, self._applier, section, subject))

    def clear_cores(self) -> None:
        from tuitune.ui.dialogs.settings.clearing import clear_cores

        clear_cores(self._context)

    def noise(self) -> None:
        from tuitune.ui.dialogs.noise import NoiseDialog

        cores = self._context.selection.cores(self._context.session.inventory.topology)
        self._context.open(NoiseDialog(self._context, parse_cpus(cores)))

    def trial(self) -> None:
        from tuitune.ui.dialogs.trial.controller import TrialController
        from tuitune.ui.dialogs.trial.dialog import TrialDialog

        self._trial = self._trial or TrialController(self._context, self._applier)
        if reason := self._trial.why_not_open():
            self._context.refuse(reason)
        else:
            self._context.open(TrialDialog(self._trial))

    def help(self, sections: Mapping[str, Sequence[Action]]) -> None:
        from tuitune.ui.dialogs.help import HelpDialog

        self._context.open(HelpDialog(sections, self.tabs.current.legend()))

    def commands(self, actions: Sequence[Action]) -> None:
        from tuitune.ui.dialogs.commands import CommandDialog

        self._context.open(CommandDialog(actions, self._context.perform))
