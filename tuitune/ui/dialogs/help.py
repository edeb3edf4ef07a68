"""The help page and the command palette, both made from the actions."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar, cast

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.containers import VerticalScroll
from textual.markup import escape
from textual.widgets import Static

from tuitune.model.text import printable
from tuitune.ui.app import TuituneApp
from tuitune.ui.dialogs.base import Dialog
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import Line, as_text


class HelpDialog(Dialog[None]):
    DEFAULT_CSS = "HelpDialog > #dialog { width: 96; height: 100%; max-height: 70; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,question_mark,f1", "dismiss")]
    HINTS = (("↑↓", "scroll"), ("esc", "close"))

    def __init__(self, sections: dict[str, Sequence[Action]], legend: Sequence[tuple[Line, str]]) -> None:
        super().__init__("Help")
        self._sections = sections
        self._legend = legend

    def body(self) -> ComposeResult:
        palette = self.palette
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", no_wrap=True)
        table.add_column(ratio=1)
        for title, actions in self._sections.items():
            table.add_row("", Text(title, palette.strong))
            for action in actions:
                if action.keys:
                    table.add_row(Text(" ".join(action.key_names), palette.accent), Text(action.help))
            table.add_row()
        if self._legend:
            table.add_row("", Text("Marks", palette.strong))
        for mark, meaning in self._legend:
            table.add_row(as_text(mark), Text(meaning))
        yield VerticalScroll(Static(table))


class ActionProvider(Provider):
    async def discover(self) -> Hits:
        for action, title, note in self._entries():
            yield DiscoveryHit(Text(title), partial(self._shell.perform, action), text=title, help=note)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for action, title, note in self._entries():
            if score := matcher.match(title):
                yield Hit(score, matcher.highlight(title), partial(self._shell.perform, action), text=title, help=note)

    @property
    def _shell(self) -> TuituneApp:
        return cast(TuituneApp, self.app)

    def _entries(self) -> Iterator[tuple[Action, str, str | None]]:
        for action in self._shell.actions():
            reason = action.why_not()
            title = f"{action.help}  ({action.key_names[0]})" if action.keys else action.help
            yield action, title, reason and escape(printable(reason))
