"""Each apply with its values before and after, and the way back to any of them."""

from textual.app import ComposeResult

from tuitune.engine.journal.entry import Entry
from tuitune.engine.report import ReportRow
from tuitune.model.text import counted, printable
from tuitune.settings.knobs.base import Outcome
from tuitune.ui.control.applier import Applier
from tuitune.ui.control.context import Context
from tuitune.ui.tabs.base import Tab
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import Line, pad, widest
from tuitune.ui.toolkit.table import Column, ItemTable
from tuitune.ui.toolkit.text_pane import TextPane

_WIDEST_LABEL = 36
_NARROWEST_VALUE = 16
_ROOM_FOR_THE_REST = 24
_TROUBLED_STATES = ("interrupted", "partly reverted", "unconfirmed")


class HistoryTab(Tab):
    DEFAULT_CSS = "HistoryTab ItemTable { height: 2fr; } HistoryTab TextPane { height: 3fr; }"

    def __init__(self, context: Context, applier: Applier) -> None:
        super().__init__(context)
        self._applier = applier
        self._applies = ItemTable(self._cells, key=lambda entry: entry.id, on_move=self._show_chosen, classes="pane")
        self._applies.border_title = "Applies, newest first"
        self._changes = TextPane(self._changes_of_chosen)
        self._read_for: object = None

    def compose(self) -> ComposeResult:
        yield from (self._applies, self._changes)

    def update_view(self) -> None:
        if self._read_for != (inputs := (self.session.journal.stamp(), self.palette)):
            self._read_for = inputs
            self.context.workers.start(self.session.journal.entries, self._list, self.context.complain)

    def actions(self) -> list[Action]:
        return [
            Action("enter", "revert to here", "Revert this apply and all later ones", self._revert, self._why_not, 1)
        ]

    def status(self, width: int) -> Line:
        chosen = self._applies.chosen
        if chosen is None or not chosen.is_open:
            return []
        later = sum(entry.is_open and entry.id > chosen.id for entry in self._applies.items)
        also = f" and {counted(later, 'later one')}" if later else ""
        return [(f"Enter reverts apply {chosen.id}{also}.", self.palette.muted)]

    def _list(self, entries: list[Entry]) -> None:
        columns = (
            Column("no.", widest(["no.", *(str(entry.id) for entry in entries)]), is_number=True),
            Column("when", widest(entry.when for entry in entries)),
            Column("state", widest(["state", *(entry.state for entry in entries)])),
            Column("what", grows=True),
            Column("changes", 7, is_number=True),
        )
        empty = [("Nothing has been applied yet. Stage a move on the Map, then press a.", self.palette.muted)]
        self._applies.show(entries[::-1], columns, empty=empty)
        self._show_chosen()

    def _cells(self, entry: Entry) -> list[Line]:
        palette = self.palette
        state = palette.warning if entry.state in _TROUBLED_STATES else palette.good if entry.is_open else palette.muted
        subjects = printable(entry.note.partition("\n")[0]) or ", ".join(step.label for step in entry.writes[:12])
        return [
            [(str(entry.id), palette.strong)],
            [(entry.when, palette.muted)],
            [(entry.state, state)],
            [(subjects, palette.text if entry.is_open else palette.muted)],
            [("" if entry.state == "note" else f"{len(entry.writes):,}", palette.muted)],
        ]

    def _show_chosen(self) -> None:
        entry = self._applies.chosen
        self._changes.set_title(f"{'Note' if entry.state == 'note' else 'Apply'} {entry.id}" if entry else "Changes")
        self._changes.update_view(from_the_top=True)

    def _changes_of_chosen(self, width: int) -> list[Line]:
        entry, palette = self._applies.chosen, self.palette
        if entry is None:
            return []
        rows = [ReportRow.of_history(step) for step in entry.writes]
        label = min(widest(row.label for row in rows), _WIDEST_LABEL)
        room = max(width - label - _ROOM_FOR_THE_REST, 2 * _NARROWEST_VALUE)
        after = min(widest(row.after for row in rows), room // 2)
        before = min(widest(row.before for row in rows), room - after)
        styles = {
            Outcome.EFFECTIVE: palette.good,
            Outcome.REFUSED: palette.error,
            Outcome.RESTORED: palette.muted,
            Outcome.VANISHED: palette.muted,
        }
        lines = [
            [
                (pad(row.label, label) + "  ", palette.text),
                (pad(row.before.rjust(before), before), palette.muted),
                (" → ", palette.faint),
                (pad(row.after, after) + "  ", palette.strong),
                (row.remark or "not read back", styles.get(row.outcome or Outcome.PENDING, palette.warning)),
            ]
            for row in rows
        ]
        return lines + [[(printable(line), palette.text)] for line in entry.note.splitlines()]

    def _why_not(self) -> str | None:
        chosen = self._applies.chosen
        if chosen is None:
            return "Nothing has been applied yet"
        if chosen.state == "merged":
            return f"This has become part of apply {chosen.part_of}, and is reverted with it"
        return self._applier.why_not() if chosen.is_open else "Nothing of this entry is in force"

    def _revert(self) -> None:
        if chosen := self._applies.chosen:
            self._applier.revert_to(chosen.id)
