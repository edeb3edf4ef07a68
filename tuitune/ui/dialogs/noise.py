"""The dialog that watches the selected cores, ranks what took them, and stages a remedy."""

from functools import partial
from threading import Event

from textual.app import ComposeResult

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import TuituneError
from tuitune.noise.earlier import Earlier
from tuitune.noise.measurement import SECONDS
from tuitune.noise.report import SourceRow, described, gap_lines, headline, source_rows, summary
from tuitune.noise.result import Noise
from tuitune.ui.control.context import Context
from tuitune.ui.toolkit.dialogs import Dialog, Shortcuts
from tuitune.ui.toolkit.lines import PLAIN, Line, capitalised, paragraph, width_of
from tuitune.ui.toolkit.table import Column, ItemTable
from tuitune.ui.toolkit.text_pane import TextPane

_COLUMNS = (
    Column("CPU", 3, is_number=True),
    Column("Source", 20, grows=True),
    Column("Kind", 7, rank=3),
    Column("Count/s", 7, is_number=True),
    Column("Time/s", 7, is_number=True),
    Column("Longest", 7, is_number=True),
    Column("Before", 7, is_number=True),
    Column("Remedy", 28, rank=2),
)


class NoiseDialog(Dialog):
    DEFAULT_CSS = """
    NoiseDialog > #dialog { width: 130; height: 38; }
    NoiseDialog ItemTable { height: 3fr; }
    NoiseDialog TextPane { height: 2fr; }
    """
    HINTS = (("enter", "stage the remedy"), ("n", "again"), ("p", "probe"), ("esc", "close"))

    def __init__(self, context: Context, cpus: CpuSet) -> None:
        super().__init__(f"Noise on CPU {format_cpus(cpus)}")
        self.add_class("tight")
        self.context, self._cpus = context, cpus
        self._details = TextPane(self._describe, can_focus=False)
        self._sources = ItemTable(self._cells, key=_identity, on_move=self._details.update_view, classes="pane")
        self._result: tuple[Noise, Earlier | None] | None = None
        self._headline = ""
        self._shown: list[int] = []  # the columns that have anything in them
        self._problem: TuituneError | None = None
        self._is_watching = False
        self._has_closed = Event()

    def body(self) -> ComposeResult:
        yield from (self._sources, self._details)

    def on_mount(self) -> None:
        self._watch(probe=False)

    def on_unmount(self) -> None:
        self._has_closed.set()

    def shortcuts(self) -> Shortcuts:
        return {
            "enter": self._stage,
            "n,N": partial(self._watch, probe=False),
            "p": partial(self._watch, probe=True),
            "pagedown": self._details.scroll_page_down,
            "pageup": self._details.scroll_page_up,
        }

    def _watch(self, *, probe: bool) -> None:
        if self._is_watching:
            return
        if operation := self.context.workers.operation:
            self._failed(TuituneError(operation.why_wait))
            return
        self._is_watching, self._problem = True, None
        work = partial(self.context.session.watch_noise, self._cpus, probe=probe, should_stop=self._has_closed.is_set)
        # Quitting waits for it, so that it removes its tracing instance.
        self.context.workers.start(work, self._watched, self._failed, must_finish=True)
        self._show()

    def _watched(self, result: tuple[Noise, Earlier | None]) -> None:
        self._is_watching, self._result = False, result
        self._headline = headline(*result, self.context.session.in_force)
        self._show()

    def _failed(self, problem: TuituneError) -> None:
        self._is_watching, self._problem = False, problem
        self._show()

    def _show(self) -> None:
        if self._has_closed.is_set():
            return
        noise, earlier = self._result or (None, None)
        rows = [row for cpu in noise.cpus for row in source_rows(cpu, noise, earlier)] if noise else []
        rows.sort(key=lambda row: -row.source.tally.weight)
        status = f"Watching for {SECONDS:g} s…" if self._is_watching else self._headline
        empty = "" if self._is_watching or self._problem else "Nothing took these CPUs."
        self._sources.border_title = status
        cells = list(map(self._all_cells, rows))
        self._shown = [index for index in range(len(_COLUMNS)) if any(width_of(row[index]) for row in cells)] or [0]
        columns = [_COLUMNS[index] for index in self._shown]
        self._sources.show(rows, columns, cursor=0, empty=[(empty, self.palette.muted)])
        self._details.update_view(from_the_top=True)

    def _cells(self, row: SourceRow) -> list[Line]:
        cells = self._all_cells(row)
        return [cells[index] for index in self._shown]

    def _all_cells(self, row: SourceRow) -> list[Line]:
        palette, source = self.palette, row.source
        style = PLAIN if source.tally.times else palette.muted
        remedy = source.remedy
        return [
            [(str(row.cpu), palette.muted)],
            [(described(source), style)],
            [(source.kind, palette.muted)],
            *([(text, style)] for text in (row.rate, row.time, row.longest)),
            [(row.before, palette.muted)],
            [(remedy.text, palette.accent if remedy.layout else palette.muted)] if remedy else [],
        ]

    def _describe(self, width: int) -> list[Line]:
        palette, row = self.palette, self._sources.chosen
        lines = paragraph(capitalised(str(self._problem)), palette.error, width) if self._problem else []
        if self._result is None:
            return lines
        noise, earlier = self._result
        if row and (remedy := row.source.remedy):
            lead = ("enter stages  ", palette.accent) if remedy.layout else ("Remedy  ", palette.muted)
            lines += paragraph(remedy.text, palette.strong, width, [lead])
        for cpu in sorted(noise.cpus, key=lambda each: row is None or each.cpu != row.cpu):
            lines += paragraph(summary(cpu, noise, earlier), PLAIN, width)
            lines += [[(text, palette.muted)] for text in gap_lines(cpu, noise, earlier)]
        return lines + [line for note in noise.notes for line in paragraph(note, palette.muted, width)]

    def _stage(self) -> None:
        row = self._sources.chosen
        if row and (remedy := row.source.remedy) and remedy.layout:
            self.close()
            self.context.stage(remedy.layout, f"against {described(row.source)}, {remedy.text}; a applies, N compares")


def _identity(row: SourceRow) -> tuple[object, ...]:
    return row.cpu, *row.source[:2]
