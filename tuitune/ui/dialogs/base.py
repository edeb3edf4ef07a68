"""The frame that every dialog shares, and the plain ones: a question, a notice, a line of input."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from tuitune.model.errors import InputError
from tuitune.model.text import printable
from tuitune.ui.toolkit.canvas import Wired
from tuitune.ui.toolkit.lines import as_text, key_hints

Result = TypeVar("Result")


def plain(text: str) -> Text:
    """Untrusted text for a Textual widget: neither markup nor escape sequences."""
    return Text("\n".join(map(printable, text.split("\n"))))


class LineInput(Input):
    """Typed into directly by the app, so that a burst of keys keeps its order with the keys around it."""

    def __init__(self, value: str = "", **options: Any) -> None:
        super().__init__(value, compact=True, select_on_focus=False, **options)

    def on_mount(self) -> None:
        if self.value:
            self.call_next(self.select_all)

    def take_key(self, event: events.Key) -> bool:
        if event.key == "backspace":
            self.action_delete_left()
        elif event.is_printable and event.character:
            self.replace(event.character, *self.selection)
        else:
            return False
        return True


class Dialog(Wired, ModalScreen[Result | None]):
    """Esc dismisses it with None."""

    AUTO_FOCUS = "*"
    DEFAULT_CSS = "Dialog > Vertical { width: 72; height: auto; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]
    HINTS: ClassVar[tuple[tuple[str, str], ...]] = (("esc", "close"),)

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def update_view(self) -> None:
        """Called after each sample while the dialog is on top."""

    def take_key(self, event: events.Key) -> bool:
        """Sees each key before any widget, even before the dialog is drawn. True keeps it from them."""
        return False

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            frame.border_title = plain(self._heading)
            hints = as_text(key_hints(self.HINTS, self.palette))
            hints.rstrip()
            frame.border_subtitle = hints
            yield from self.body()


class Notice(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,q", "dismiss")]

    def __init__(self, title: str, lines: Iterable[str]) -> None:
        super().__init__(title)
        self._text = "\n".join(lines)

    def body(self) -> ComposeResult:
        yield VerticalScroll(Static(plain(self._text)), classes="prose")


class Confirm(Dialog[bool]):
    """Opens with Cancel focused, so that a stray Enter changes nothing."""

    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
        Binding("y", "dismiss(True)"),
        Binding("n", "dismiss"),
        Binding("up", "scroll_text(-1)"),
        Binding("down", "scroll_text(1)"),
    ]
    HINTS = (("←→", "choose"), ("y", "yes"), ("esc", "cancel"))

    def __init__(self, title: str, lines: Iterable[str], verb: str) -> None:
        super().__init__(title)
        self._text = "\n".join(lines)
        self._verb = verb

    def body(self) -> ComposeResult:
        yield VerticalScroll(Static(plain(self._text)), classes="prose", can_focus=False)
        with Horizontal(classes="buttons"):
            yield Button("Cancel", id="cancel", compact=True)
            yield Button(plain(self._verb), id="yes", compact=True)

    def action_scroll_text(self, rows: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=rows, animate=False)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes" or None)


class Prompt(Dialog[Result]):
    """Stays open, with the reason, for as long as `parse` raises InputError."""

    HINTS = (("enter", "accept"), ("esc", "cancel"))

    def __init__(self, title: str, explanation: str, parse: Callable[[str], Result], value: str = "") -> None:
        super().__init__(title)
        self._explanation = explanation
        self._parse = parse
        self._input = LineInput(value, classes="spaced")
        self._problem = Static(classes="error")

    def body(self) -> ComposeResult:
        yield Static(plain(self._explanation), classes="muted")
        yield from (self._input, self._problem)

    def take_key(self, event: events.Key) -> bool:
        if event.key != "enter":
            return self._input.take_key(event)
        try:
            result = self._parse(self._input.value)
        except InputError as error:
            self._problem.update(plain(str(error)))
        else:
            self.dismiss(result)
        return True
