"""The frame that every dialog shares, and the plain ones: a notice, a question, a line of input."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar, Generic, Self, TypeVar

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.geometry import Offset
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from tuitune.model.errors import InputError
from tuitune.ui.toolkit.lines import as_text, key_hints, plain
from tuitune.ui.toolkit.screen import BaseScreen, Clickable, LineInput

Result = TypeVar("Result")
Shortcuts = dict[str, Callable[[], object]]  # by Textual's key names, with commas between


class DialogButton(Clickable, Button):
    def __init__(self, label: str, on_press: Callable[[], object]) -> None:
        super().__init__(plain(label), compact=True)
        self._pressed = on_press

    def press(self) -> Self:
        if not self.disabled:
            self._pressed()
        return self

    def clicked(self, offset: Offset, is_double: bool) -> None:
        # The first half of a double click may have opened this dialog, or pressed the button already.
        if not is_double:
            self.press()


class Dialog(ModalScreen[None], BaseScreen):
    AUTO_FOCUS = "*"
    DEFAULT_CSS = "Dialog > Vertical { width: 72; height: auto; }"
    HINTS: ClassVar[tuple[tuple[str, str], ...]] = (("esc", "close"),)

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    @abstractmethod
    def body(self) -> ComposeResult: ...

    def shortcuts(self) -> Shortcuts:
        """Esc closes it, unless it is among these."""
        return {}

    def take_shortcut(self, key: str) -> bool:
        for keys, run in {"escape": self.close, **self.shortcuts()}.items():
            if key in keys.split(","):
                run()
                return True
        return False

    def close(self) -> None:
        """Does nothing once it has closed, or while another dialog covers it."""
        if self.is_active:
            self.dismiss()

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            frame.border_title = plain(self._heading)
            hints = as_text(key_hints(self.HINTS, self.palette))
            hints.rstrip()
            frame.border_subtitle = hints
            yield from self.body()


class Notice(Dialog):
    def __init__(self, title: str, lines: Iterable[str]) -> None:
        super().__init__(title)
        self._prose = VerticalScroll(Static(plain("\n".join(lines))), classes="prose")

    def body(self) -> ComposeResult:
        yield self._prose

    def shortcuts(self) -> Shortcuts:
        return {"enter,q": self.close}


class Question(Notice):
    """Opens with Cancel focused, so that a stray Enter changes nothing."""

    HINTS = (("←→", "choose"), ("y", "yes"), ("esc", "cancel"))

    def __init__(self, title: str, lines: Iterable[str], verb: str, then: Callable[[], object]) -> None:
        super().__init__(title, lines)
        self._verb, self._then = verb, then
        self._prose.can_focus = False

    def body(self) -> ComposeResult:
        yield self._prose
        yield Horizontal(DialogButton("Cancel", self.close), DialogButton(self._verb, self._agree), classes="buttons")

    def shortcuts(self) -> Shortcuts:
        return {
            "y": self._agree,
            "n": self.close,
            "left": self.focus_previous,
            "right": self.focus_next,
            "up": partial(self._prose.scroll_relative, y=-1),
            "down": partial(self._prose.scroll_relative, y=1),
        }

    def _agree(self) -> None:
        self.close()
        self._then()


class Prompt(Dialog, Generic[Result]):
    """Stays open, with the reason, for as long as `parse` raises InputError."""

    HINTS = (("enter", "accept"), ("esc", "cancel"))

    def __init__(
        self, title: str, hint: str, parse: Callable[[str], Result], then: Callable[[Result], object], value: str = ""
    ) -> None:
        super().__init__(title)
        self._hint, self._parse, self._then = hint, parse, then
        self._input = LineInput(value, on_submit=self._accept).add_class("spaced", update=False)
        self._problem = Static(classes="error")

    def body(self) -> ComposeResult:
        yield from (Static(plain(self._hint), classes="muted"), self._input, self._problem)

    def _accept(self) -> None:
        try:
            result = self._parse(self._input.value)
        except InputError as error:
            self._problem.update(plain(str(error)))
        else:
            self.close()
            self._then(result)
