"""The App and the Screen that tuitune's own derive from.

Textual passes input through a queue in each widget, so a burst over a slow link can overtake itself, or reach a dialog
that has closed. Here the screen on top finishes with each event before the next is looked at.
"""

import os
from abc import abstractmethod
from collections.abc import Sequence
from traceback import format_exc

from rich.text import Text
from textual import events
from textual.app import App
from textual.filter import LineFilter
from textual.screen import Screen

from tuitune.model.text import printable
from tuitune.ui.terminal.ascii import AsciiFilter
from tuitune.ui.terminal.compositor import RowCompositor
from tuitune.ui.terminal.driver import DiffingDriver


class TerminalScreen(Screen[None]):
    def __init__(self, name: str | None = None, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(name, id, classes)
        self._compositor = RowCompositor()

    @abstractmethod
    async def take_key(self, event: events.Key) -> None: ...

    @abstractmethod
    def take_text(self, text: str) -> bool:
        """Typed or pasted. Returns whether anything wanted it."""

    @abstractmethod
    def take_mouse(self, event: events.MouseEvent) -> bool:
        """True keeps it from the widget under the pointer."""

    async def run_binding(self, key: str) -> None:
        """Textual's own: of the focused widget, or else of the nearest around it that has one."""
        if not await self.app._check_bindings(key, priority=True):
            await self.app._check_bindings(key)

    def _forward_event(self, event: events.Event) -> None:
        if not (isinstance(event, events.MouseEvent) and self.take_mouse(event)):
            super()._forward_event(event)


class TerminalApp(App[None]):
    ALLOW_SELECT = False
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, *, ascii_only: bool) -> None:
        # Without its own colours, Textual answers NO_COLOR with shades of grey.
        super().__init__(driver_class=DiffingDriver, ansi_color=True if "NO_COLOR" in os.environ else None)
        self.ascii_only = ascii_only
        self.animation_level = "none"
        self._ascii_filters = [AsciiFilter()] if ascii_only else []

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def repaint(self) -> None:
        if isinstance(self._driver, DiffingDriver):
            self._driver.repaint()

    def on_resize(self) -> None:
        self.call_after_refresh(self.repaint)

    async def on_event(self, event: events.Event) -> None:
        is_input = isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded
        if is_input and isinstance(screen := self.screen, TerminalScreen):
            # The key before this one may have opened it.
            await screen._mounted_event.wait()
            if isinstance(event, events.Paste):
                screen.take_text(next(iter(event.text.splitlines()), ""))
                return
            if isinstance(event, events.Key):
                self.app_focus = True
                screen._update_auto_focus()
                await screen.take_key(event)
                return
        await super().on_event(event)

    def _fatal_error(self) -> None:
        """Textual's own report has every local variable: screens of inventory, with the cause scrolled away."""
        self.panic(Text("\n".join(map(printable, format_exc().splitlines()))))
