"""Where a key or a click goes, on the main screen and in dialogs alike."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress

from textual import events
from textual.errors import NoWidget
from textual.geometry import Offset
from textual.widgets import Input

from tuitune.ui.terminal.app import TerminalScreen
from tuitune.ui.toolkit.palette import Themed

_ARROWS = {"h": "left", "j": "down", "k": "up", "l": "right"}


def ignore(*_: object) -> None:
    """For a callback that is not wanted."""


class Clickable:
    """A widget that gets its clicks at once. A message could arrive after the keys that followed it."""

    @abstractmethod
    def clicked(self, offset: Offset, is_double: bool) -> None:
        """`offset` is within its content."""


class LineInput(Input):
    """Calls back at once, for the same reason."""

    def __init__(
        self,
        value: str = "",
        placeholder: str = "",
        *,
        on_change: Callable[[str], object] = ignore,
        on_submit: Callable[[], object] = ignore,
    ) -> None:
        self._text_changed: Callable[[str], object] = ignore
        super().__init__(value, placeholder, compact=True, select_on_focus=False)
        self._text_changed, self._submitted = on_change, on_submit
        self.cursor_blink = False

    def on_mount(self) -> None:
        if self.value:
            self.call_next(self.select_all)

    def watch_value(self, value: str) -> None:
        self._text_changed(value)

    async def action_submit(self) -> None:
        self._submitted()


class BaseScreen(Themed, TerminalScreen):
    """A key goes to the input that is being typed in, or else to `take_shortcut`, or else to the focused widget."""

    def update_view(self) -> None:
        """Called after each sample, edit, apply or change of theme."""

    def update_status(self) -> None:
        """Called when only the message or the status line has changed."""

    @abstractmethod
    def take_shortcut(self, key: str) -> bool: ...

    async def take_key(self, event: events.Key) -> None:
        if event.is_printable and self.take_text(event.character or ""):
            return
        key = _ARROWS.get(event.key, event.key)
        if not self.take_shortcut(key):
            await self.run_binding(key)

    def take_text(self, text: str) -> bool:
        if not isinstance(self.focused, LineInput):
            return False
        self.focused.replace(text, *self.focused.selection)
        return True

    def take_mouse(self, event: events.MouseEvent) -> bool:
        if not isinstance(event, events.Click):
            return False
        with suppress(NoWidget):
            widget, _ = self.get_widget_at(*event.screen_offset)
            content = widget.content_region
            if isinstance(widget, Clickable) and content.contains_point(event.screen_offset):
                widget.clicked(event.screen_offset - content.offset, event.chain == 2)
                return True
        return False
