"""Each apply with its values before and after, and the way back to any of them."""

from textual.app import ComposeResult

from tuitune.engine.journal.entry import Entry
from tuitune.engine.report import ReportRow
from tuitune.model.text import counted, printable
from tuitune.settings.knobs.base import Outcome
from tuitune.ui.tabs.base import Tab
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import Line, justify, pad
from tuitune.ui.toolkit.rows import RowList

_WIDEST_LABEL = 36
_WIDEST_VALUE = 16
_TROUBLED_STATES = ("interrupted", "partly reverted", "unconfirmed")


class Applies(RowList):
    entries: tuple[Entry, ...] = ()  # newest first

    @property
    def chosen(self) -> Entry | None:
        return self.entries[min(self.cursor, len(self.entries) - 1)] if self.entries else None

    def row_count(self) -> int:
        return len(self.entries)

    def row(self, index: int, width: int) -> Line:
        entry, palette = self.entries[index], self.palette
        state = palette.warning if entry.state in _TROUBLED_STATES else palette.good if entry.is_open else palette.muted
        subjects = printable(entry.note.partition("\n")[0]) or ", ".join(step.label for step in entry.writes[:12])
        count = "" if entry.state == "note" else f"  {counted(len(entry.writes), 'change')}"
        left: Line = [
            (f"{entry.id:>3}  ", palette.strong),
            (f"{entry.when}  ", palette.muted),
            (pad(entry.state, max(len(each.state) for each in self.entries) + 2), state),
            (subjects, palette.text if entry.is_open else palette.muted),
        ]
        return justify(left, [(count, palette.muted)], width)

    def when_empty(self, width: int) -> list[Line]:
        return [[("Nothing has been applied yet. Stage a move on the Map, then press a.", self.palette.muted)]]

    def cursor_moved(self) -> None:
        self.query_ancestor(HistoryTab).show_chosen()


class Changes(RowList):
    rows: tuple[ReportRow, ...] = ()
    note: tuple[str, ...] = ()
    widths = (0, 0, 0)

    def show(self, entry: Entry | None) -> None:
        self.rows = tuple(map(ReportRow.of_history, entry.writes)) if entry else ()
        self.note = tuple(entry.note.splitlines()) if entry else ()
        self.widths = (
            min(max((len(row.label) for row in self.rows), default=0), _WIDEST_LABEL),
            min(max((len(row.before) for row in self.rows), default=0), _WIDEST_VALUE),
            min(max((len(row.after) for row in self.rows), default=0), _WIDEST_VALUE),
        )
        self.border_title = f"{'Note' if entry.state == 'note' else 'Apply'} {entry.id}" if entry else "Changes"
        self.redraw()

    def row_count(self) -> int:
        return len(self.rows) + len(self.note)

    def row(self, index: int, width: int) -> Line:
        palette = self.palette
        if index >= len(self.rows):
            return [(printable(self.note[index - len(self.rows)]), palette.text)]
        row, (label, before, after) = self.rows[index], self.widths
        outcome = {
            Outcome.EFFECTIVE: palette.good,
            Outcome.REFUSED: palette.error,
            Outcome.RESTORED: palette.muted,
            Outcome.VANISHED: palette.muted,
        }.get(row.outcome or Outcome.PENDING, palette.warning)
        return [
            (pad(row.label, label) + "  ", palette.text),
            (pad(row.before.rjust(before), before), palette.muted),
            (" → ", palette.faint),
            (pad(row.after, after) + "  ", palette.strong),
            (row.remark or "not read back", outcome),
        ]


class HistoryTab(Tab):
    DEFAULT_CSS = "HistoryTab Applies { height: 2fr; } HistoryTab Changes { height: 3fr; }"

    _stamp: object = ()

    def compose(self) -> ComposeResult:
        applies = Applies(classes="pane")
        applies.border_title = "Applies, newest first"
        yield applies
        yield Changes(classes="pane")

    def update_view(self) -> None:
        stamp = self.session.journal.stamp()
        if stamp != self._stamp:
            self._stamp = stamp
            self.shell.in_background(self.session.journal.entries, self._show)

    def actions(self) -> list[Action]:
        return [
            Action("enter", "revert to here", "Revert this apply and all later ones", self._revert, self._why_not, 1)
        ]

    def status(self, width: int) -> Line:
        chosen = self.query_one(Applies).chosen
        if chosen is None or not chosen.is_open:
            return []
        later = sum(entry.id > chosen.id for entry in self.session.entries)
        also = f" and {counted(later, 'later one')}" if later else ""
        return [(f"Enter reverts apply {chosen.id}{also}.", self.palette.muted)]

    def show_chosen(self) -> None:
        self.query_one(Changes).show(self.query_one(Applies).chosen)
        self.shell.redraw_bars()

    def _show(self, entries: list[Entry]) -> None:
        applies = self.query_one(Applies)
        applies.entries = tuple(reversed(entries))
        applies.redraw()
        self.show_chosen()

    def _why_not(self) -> str | None:
        chosen = self.query_one(Applies).chosen
        if chosen is None:
            return "Nothing has been applied yet"
        if chosen.state == "merged":
            return f"This has become part of apply {chosen.part_of}, and is reverted with it"
        return self.shell.writes.why_not() if chosen.is_open else "Nothing of this entry is in force"

    def _revert(self) -> None:
        if chosen := self.query_one(Applies).chosen:
            self.shell.writes.revert_to(chosen.id)
