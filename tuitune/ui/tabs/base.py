"""The app's tabs, and what each of them derives from."""

from typing import NamedTuple

from textual import events
from textual.containers import Container
from textual.screen import Screen
from textual.widget import Widget

from tuitune.ui.terminal.compositor import RowCompositor
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.canvas import Wired
from tuitune.ui.toolkit.lines import Line


class TabSpec(NamedTuple):
    name: str
    location: str  # imported on first use


TABS = (
    TabSpec("Map", "tuitune.ui.tabs.map.tab:MapTab"),
    TabSpec("Latency", "tuitune.ui.tabs.latency.tab:LatencyTab"),
    TabSpec("Devices", "tuitune.ui.tabs.devices.tab:DevicesTab"),
    TabSpec("Findings", "tuitune.ui.tabs.findings.tab:FindingsTab"),
    TabSpec("History", "tuitune.ui.tabs.history.tab:HistoryTab"),
)


class Holder(Container):
    """Shows nothing of its own, so Textual need not work out its border and colours for every frame."""

    BLANK = True


class Ground(Screen[None]):
    """The screen behind the bars and the tabs, which cover it."""

    BLANK = True

    def __init__(self) -> None:
        super().__init__(id="_default")
        self._compositor = RowCompositor()


class Tab(Wired, Container):
    def update_view(self) -> None:
        """Called while the tab is in view: when it is opened, and after each sample, edit, apply or change of theme."""

    def actions(self) -> list[Action]:
        """Asked for on each key. They win over the app's and over the focused widget's own bindings."""
        return []

    def status(self, width: int) -> Line:
        """The line above the footer, whenever no message is there."""
        return []

    def first_focus(self) -> Widget | None:
        return next((child for child in self.query("*") if child.focusable and child.display), None)

    def legend(self) -> list[tuple[Line, str]]:
        """The marks that it draws and their meanings, for the help page."""
        return []

    def take_mouse(self, event: events.MouseEvent) -> bool:
        """Sees each mouse event before any widget, and so in order. True keeps it from them."""
        return False
