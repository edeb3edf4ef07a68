"""The command palette. Textual's own searches in the background, so Enter typed ahead would run the wrong action."""

from collections.abc import Callable, Sequence

from textual import events
from textual.app import ComposeResult
from textual.fuzzy import Matcher

from tuitune.model.text import printable
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.dialogs import Dialog, Shortcuts
from tuitune.ui.toolkit.lines import PLAIN, Line
from tuitune.ui.toolkit.screen import LineInput
from tuitune.ui.toolkit.table import Column, ItemTable

_COLUMNS = (Column(width=9, is_number=True), Column(grows=True))


class CommandDialog(Dialog):
    DEFAULT_CSS = "CommandDialog > #dialog { width: 96; height: 22; ItemTable { height: 1fr; margin-top: 1; } }"
    HINTS = (("↑↓", "choose"), ("enter", "run"), ("esc", "close"))

    def __init__(self, actions: Sequence[Action], perform: Callable[[Action], object]) -> None:
        super().__init__("Actions")
        self._actions, self._perform = actions, perform
        self._table = ItemTable(self._cells, on_open=self._run_chosen)
        self._table.can_focus = False

    def body(self) -> ComposeResult:
        yield LineInput(placeholder="Search", on_change=self._search, on_submit=self._run_chosen)
        yield self._table

    def on_mount(self) -> None:
        self._search("")

    def shortcuts(self) -> Shortcuts:
        table = self._table
        return {
            "up": table.action_cursor_up,
            "down": table.action_cursor_down,
            "pageup": table.action_page_up,
            "pagedown": table.action_page_down,
        }

    def take_mouse(self, event: events.MouseEvent) -> bool:
        if isinstance(event, events.Click) and not self.query_one("#dialog").region.contains_point(event.screen_offset):
            self.close()
            return True
        return super().take_mouse(event)

    def _search(self, text: str) -> None:
        matcher = Matcher(text.strip())
        scores = {action: matcher.match(action.help) if matcher.query else 1 for action in self._actions}
        found = sorted((action for action in scores if scores[action]), key=lambda action: -scores[action])
        self._table.show(found, _COLUMNS, cursor=0, empty=[("No action matches", self.palette.muted)])

    def _cells(self, action: Action) -> list[Line]:
        reason = action.why_not()
        words = (printable(f"{action.help} · {reason}"), self.palette.muted) if reason else (action.help, PLAIN)
        return [[(key, self.palette.accent) for key in action.key_names[:1]], [words]]

    def _run_chosen(self) -> None:
        if action := self._table.chosen:
            self.close()
            self._perform(action)
