"""The main screen: the bars around the open tab."""

from textual import events
from textual.app import ComposeResult

from tuitune.ui.bars import Banner, BottomBar, TitleBar, TooSmall
from tuitune.ui.control.context import Context
from tuitune.ui.keymap import Keymap
from tuitune.ui.tabs.base import TabSwitcher
from tuitune.ui.toolkit.screen import BaseScreen

_KEYS_WHEN_TOO_SMALL = ("q", "ctrl+c", "y", "r")


class MainScreen(BaseScreen):
    BLANK = True

    def __init__(self, context: Context, tabs: TabSwitcher, keymap: Keymap) -> None:
        super().__init__()
        self.context, self._tabs, self._keymap = context, tabs, keymap
        self._too_small = TooSmall(context)
        self._above = (TitleBar(context, tabs, keymap), Banner(context))
        self._below = (BottomBar(context, tabs, keymap), self._too_small)

    def compose(self) -> ComposeResult:
        yield from (*self._above, self._tabs, *self._below)

    async def on_mount(self) -> None:
        await self._tabs.show(self._tabs.current_name)
        self.update_status()
        self.call_after_refresh(self.context.sampler.start)

    def on_resize(self) -> None:
        self._too_small.fit_to(self.app.size)

    def update_view(self) -> None:
        self._tabs.current.update_view()
        self.update_status()

    def update_status(self) -> None:
        for bar in (*self._above, *self._below):
            bar.redraw()

    def take_shortcut(self, key: str) -> bool:
        if self._too_small.display and key not in _KEYS_WHEN_TOO_SMALL:
            return True
        self.context.message = []
        if action := self._keymap.action_for(key):
            self.context.perform(action)
        else:
            self.app.call_next(self.update_status)
        return action is not None

    def take_mouse(self, event: events.MouseEvent) -> bool:
        if self._too_small.display:
            return True
        is_taken = self._tabs.current.take_mouse(event) or super().take_mouse(event)
        if not isinstance(event, events.MouseMove):
            self.update_status()
        return is_taken
