"""The application, which wires the session, the tabs and the keys together."""

from tuitune.session.session import Session
from tuitune.ui.control.applier import Applier
from tuitune.ui.control.context import Context
from tuitune.ui.keymap import Keymap
from tuitune.ui.lazy import Views
from tuitune.ui.screen import MainScreen
from tuitune.ui.tabs.base import Tab
from tuitune.ui.terminal.app import TerminalApp
from tuitune.ui.toolkit.palette import PALETTES


class TuituneApp(TerminalApp):
    CSS_PATH = "app.tcss"

    def __init__(
        self,
        session: Session,
        *,
        interval: float = 1,
        samples: bool = True,
        ascii_only: bool = False,
        theme: str = "dark",
    ) -> None:
        """Without `samples`, whoever drives the app ticks the session and calls `context.sampled`."""
        super().__init__(ascii_only=ascii_only)
        for palette in PALETTES.values():
            self.register_theme(palette.theme)
        self.theme = "basic" if self.no_color else theme
        self.session = session
        self.context = Context(self, session, interval)
        self.applier = Applier(self.context)
        self.views = Views(self.context, self.applier)
        self.keymap = Keymap(self.context, self.applier, self.views)
        if not samples:
            self.context.sampler.stop()

    @property
    def tab(self) -> Tab:
        return self.views.tabs.current

    def get_default_screen(self) -> MainScreen:
        return MainScreen(self.context, self.views.tabs, self.keymap)

    def on_unmount(self) -> None:
        self.context.sampler.stop()
