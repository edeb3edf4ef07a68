"""The help page, made from the actions."""

from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.dialogs import Dialog, Shortcuts
from tuitune.ui.toolkit.lines import Line, as_text


class HelpDialog(Dialog):
    DEFAULT_CSS = "HelpDialog > #dialog { width: 96; height: 100%; max-height: 70; }"
    HINTS = (("↑↓", "scroll"), ("esc", "close"))

    def __init__(self, sections: Mapping[str, Sequence[Action]], legend: Sequence[tuple[Line, str]]) -> None:
        super().__init__("Help")
        self._sections = sections
        self._legend = legend

    def shortcuts(self) -> Shortcuts:
        return {"q,question_mark,f1": self.close}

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
