"""What is wrong, worst first, as the staged layout would leave the machine."""

from typing import NamedTuple

from textual.app import ComposeResult

from tuitune.advice.finding import Finding, Fix, describe_fix
from tuitune.advice.request import GOALS, Request
from tuitune.model.assignment import overlay
from tuitune.model.layout import Layout
from tuitune.ui.control.context import Context
from tuitune.ui.control.suggestions import plan_for, summary
from tuitune.ui.tabs.base import Tab
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import Line, first_that_fits, pad, paragraph, widest
from tuitune.ui.toolkit.table import Column, ItemTable
from tuitune.ui.toolkit.text_pane import TextPane

_LABEL_WIDTH = 10
_WIDEST_SUBJECT = 28
_ROOM_FOR_EVIDENCE = 104


class FindingRow(NamedTuple):
    finding: Finding
    is_mended: bool = False
    is_new: bool = False


class FindingsTab(Tab):
    DEFAULT_CSS = "FindingsTab ItemTable { height: 1fr; } FindingsTab TextPane { height: 1fr; min-height: 11; }"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._table = ItemTable(self._cells, on_move=self._show_chosen, classes="pane")
        self._details = TextPane(self._explain, can_focus=False)
        self._planned: tuple[Layout | None, list[str]] = (None, [])  # the last fix, and what its plan assumed

    def compose(self) -> ComposeResult:
        yield from (self._table, self._details)

    def update_view(self) -> None:
        findings, advice, palette = self.session.findings, self.session.advice, self.palette
        rows = [
            FindingRow(finding, is_new=all((finding.rule, part.subject) in advice.broken for part in finding.parts))
            for finding in findings
        ]
        rows += [FindingRow(finding, is_mended=True) for finding in advice.mended]
        columns = (
            Column(width=len("critical")),
            Column(width=widest(row.finding.title for row in rows)),
            Column(width=min(widest(row.finding.subject for row in rows), _WIDEST_SUBJECT)),
            Column(grows=True),
        )
        verdict = "Nothing is wrong." if self.session.rates.seconds else "Nothing is wrong that shows without rates."
        more = "" if advice.goal == "latency" else " Press g to judge for latency too."
        empty = [(verdict, palette.good), (more, palette.muted)]
        self._table.show(rows, columns, cursor=self._cursor_in(rows), empty=empty)
        self._table.set_title("Findings, as staged" if self.session.staged else "Findings")
        self._show_chosen(is_new=False)

    def actions(self) -> list[Action]:
        return [
            Action("f,enter", "fix", "Stage this finding's fix", self._fix, self._why_not, footer=1),
            Action("g", "goal", "Judge for another goal", self._next_goal, footer=1),
            Action("pagedown", "more", "Scroll the details down", self._details.scroll_page_down),
            Action("pageup", "back", "Scroll the details up", self._details.scroll_page_up),
        ]

    def status(self, width: int) -> Line:
        advice, palette = self.session.advice, self.palette
        goal: Line = [("Goal: ", palette.muted), (advice.goal or "none", palette.strong)]
        if not self.session.staged:
            hint = "" if advice.goal == "latency" else " · latency adds coalescing, idle states and halt polling"
            return first_that_fits([[*goal, (hint, palette.muted)], goal], width)
        mended = sum(len(finding.parts) for finding in advice.mended)
        return [
            *goal,
            (" · the staged layout ", palette.muted),
            (f"mends {mended}", palette.good if mended else palette.muted),
            (" and ", palette.muted),
            (f"breaks {len(advice.broken)}", palette.warning if advice.broken else palette.muted),
        ]

    def _cursor_in(self, rows: list[FindingRow]) -> int:
        """It stays on its finding, or on its rule. From one just mended it goes on to the next."""
        if (chosen := self._table.chosen) is None:
            return 0
        rule = (chosen.is_mended, chosen.finding.rule)
        similar = [index for index, row in enumerate(rows) if (row.is_mended, row.finding.rule) == rule]
        same = [index for index in similar if rows[index].finding.subject == chosen.finding.subject]
        return (same or similar or [self._table.cursor_row])[0]

    def _cells(self, row: FindingRow) -> list[Line]:
        finding, palette = row.finding, self.palette
        styles = {"critical": palette.error, "warning": palette.warning, "info": palette.muted}
        is_quiet = row.is_mended or not finding.is_fault
        evidence = finding.evidence if self.size.width >= _ROOM_FOR_EVIDENCE else ""
        return [
            [("mended", palette.good) if row.is_mended else (finding.severity, styles[finding.severity])],
            [(finding.title, palette.muted if is_quiet else palette.strong)],
            [(finding.subject, palette.muted if is_quiet else palette.text)],
            [("* only as staged  " * row.is_new, palette.staged), (evidence, palette.muted)],
        ]

    def _show_chosen(self, *, is_new: bool = True) -> None:
        chosen = self._table.chosen
        self._details.display = chosen is not None
        self._details.set_title(chosen.finding.rule if chosen else "")
        self._details.update_view(from_the_top=is_new)

    def _explain(self, width: int) -> list[Line]:
        if (chosen := self._table.chosen) is None:
            return []
        finding, palette = chosen.finding, self.palette
        fixes = [line for fix in finding.fixes for line in _in_words(fix)]
        if chosen.is_mended:
            fix = ("Fix", ["It is staged. Press a to apply it."], palette.good)
        else:
            fix = ("f stages", fixes, palette.staged) if finding.can_stage else ("By hand", fixes, palette.strong)
        first, *others = (part.evidence for part in finding.parts)
        sections = [("Evidence", [first], palette.text), ("Why", [finding.why], palette.text), fix]
        if self._planned[0] is self.session.staged and self._planned[1]:
            sections.insert(0, ("Last fix", self._planned[1], palette.staged))
        lines: list[Line] = []
        for label, texts, style in (*sections, *([("Also", others, palette.text)] if others else [])):
            for index, text in enumerate(texts):
                lines += paragraph(text, style, width, [(pad("" if index else label, _LABEL_WIDTH), palette.muted)])
            lines.append([])
        return lines[:-1]

    def _next_goal(self) -> None:
        goals = [None, *GOALS]
        self.session.advice.goal = goals[(goals.index(self.session.advice.goal) + 1) % len(goals)]
        self.context.changed()

    def _why_not(self) -> str | None:
        chosen = self._table.chosen
        if chosen is None:
            return "There is nothing to fix"
        if chosen.is_mended:
            return "Its fix is staged already; press a to apply it"
        return None if chosen.finding.can_stage else "No layout can mend this; see what to do by hand"

    def _fix(self) -> None:
        chosen, session = self._table.chosen, self.session
        assert chosen, "otherwise the action is refused"

        def work() -> tuple[Layout, list[str]]:
            layout, notes = Layout(), list[str]()
            for fix in chosen.finding.fixes:
                if isinstance(fix, Request):
                    suggestion = plan_for(session, fix)
                    layout = overlay(layout, suggestion.layout, session.inventory)
                    notes += suggestion.notes
                elif isinstance(fix, Layout):
                    layout = overlay(layout, fix, session.inventory)
            return layout, list(dict.fromkeys(notes))

        self.context.workers.start(work, lambda plan: self._stage(chosen.finding, *plan), self.context.complain)

    def _stage(self, finding: Finding, layout: Layout, notes: list[str]) -> None:
        if layout:
            self.context.stage(layout, f"{summary(layout)}; a applies, u undoes")
            self._planned = (self.session.staged, notes)
        else:
            self.context.notice(f"Nothing is staged for {finding.subject}", notes or ["No better placement was found."])


def _in_words(fix: Fix) -> list[str]:
    if not isinstance(fix, Request):
        return describe_fix(fix)
    target = " and ".join(fix.targets.values()) or "the whole host"
    return [f"The {fix.goal} suggestion for {target}: {GOALS[fix.goal]}."]
