"""What is wrong, worst first, as the staged layout would leave the machine."""

from functools import partial
from typing import NamedTuple

from textual.app import ComposeResult

from tuitune.advice.finding import Finding, Fix, describe_fix
from tuitune.advice.request import GOALS, Request
from tuitune.model.assignment import overlay
from tuitune.model.layout import Layout
from tuitune.ui.tabs.base import Tab
from tuitune.ui.tabs.findings.suggest import plan_for
from tuitune.ui.tabs.findings.text import Prose, paragraph, summary
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import PLAIN, Line, first_that_fits, pad
from tuitune.ui.toolkit.rows import RowList

_LABEL_WIDTH = 10
_WIDEST_SUBJECT = 28
_ROOM_FOR_EVIDENCE = 100


class Item(NamedTuple):
    finding: Finding
    is_mended: bool = False
    is_new: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.finding.rule, self.finding.subject


class FindingList(RowList):
    items: tuple[Item, ...] = ()

    @property
    def chosen(self) -> Item | None:
        return self.items[min(self.cursor, len(self.items) - 1)] if self.items else None

    def show(self, items: list[Item]) -> None:
        """The cursor stays on its finding, or on its rule. From one just mended it goes on to the next."""
        chosen, self.items = self.chosen, tuple(items)
        if chosen:
            alike = [index for index, item in enumerate(items) if item.is_mended == chosen.is_mended]
            same = [index for index in alike if items[index].key == chosen.key]
            similar = [index for index in alike if items[index].finding.rule == chosen.finding.rule]
            self.cursor = (same or similar or [self.cursor])[0]
        self.redraw()

    def row_count(self) -> int:
        return len(self.items)

    def row(self, index: int, width: int) -> Line:
        (finding, is_mended, is_new), palette = self.items[index], self.palette
        styles = {"critical": palette.error, "warning": palette.warning, "info": palette.muted}
        state = (pad("mended", _LABEL_WIDTH), palette.good) if is_mended else None
        is_quiet = is_mended or not finding.is_fault
        titles = max(len(item.finding.title) for item in self.items) + 2
        subjects = min(max(len(item.finding.subject) for item in self.items), _WIDEST_SUBJECT)
        return [
            state or (pad(finding.severity, _LABEL_WIDTH), styles[finding.severity]),
            (pad(finding.title, titles), palette.muted if is_quiet else palette.strong),
            (pad(finding.subject, subjects) + "  ", palette.muted if is_quiet else palette.text),
            ("* only as staged  " if is_new else "", palette.staged),
            (finding.evidence if width >= _ROOM_FOR_EVIDENCE else "", palette.muted),
        ]

    def when_empty(self, width: int) -> list[Line]:
        text = "Nothing is wrong." if self.session.rates.seconds else "Nothing is wrong that shows without rates."
        more = "" if self.session.advice.goal == "latency" else " Press g to judge for latency too."
        return [[(text, self.palette.good), (more, self.palette.muted)]]

    def cursor_moved(self) -> None:
        self.query_ancestor(FindingsTab).show_chosen(afresh=True)


def _in_words(fix: Fix) -> list[str]:
    if not isinstance(fix, Request):
        return describe_fix(fix)
    target = " and ".join(fix.targets.values()) or "the whole host"
    return [f"The {fix.goal} suggestion for {target}: {GOALS[fix.goal]}."]


class Detail(Prose):
    item: Item | None = None

    def lines(self, width: int) -> list[Line]:
        if self.item is None:
            return []
        finding, palette = self.item.finding, self.palette
        fixes = [line for fix in finding.fixes for line in _in_words(fix)]
        if self.item.is_mended:
            fix = ("Fix", ["It is staged. Press a to apply it."], palette.good)
        else:
            fix = ("f stages", fixes, palette.staged) if finding.can_stage else ("By hand", fixes, palette.strong)
        first, *others = (part.evidence for part in finding.parts)
        sections = [("Evidence", [first], palette.text), ("Why", [finding.why], palette.text), fix]
        lines: list[Line] = []
        for label, texts, style in (*sections, *([("Also", others, palette.text)] if others else [])):
            for index, text in enumerate(texts):
                lines += paragraph(text, style, width, [(pad("" if index else label, _LABEL_WIDTH), palette.muted)])
            lines.append([("", PLAIN)])
        return lines[:-1]


class FindingsTab(Tab):
    DEFAULT_CSS = "FindingsTab FindingList { height: 1fr; } FindingsTab Detail { height: 1fr; min-height: 11; }"

    def compose(self) -> ComposeResult:
        yield FindingList(classes="pane")
        yield Detail(classes="pane")

    def update_view(self) -> None:
        findings, advice = self.session.findings, self.session.advice
        items = [
            Item(finding, is_new=all((finding.rule, part.subject) in advice.broken for part in finding.parts))
            for finding in findings
        ]
        listing = self.query_one(FindingList)
        listing.border_title = "Findings, as staged" if self.session.staged else "Findings"
        listing.show([*items, *(Item(finding, is_mended=True) for finding in advice.mended)])
        self.show_chosen()

    def show_chosen(self, *, afresh: bool = False) -> None:
        detail, chosen = self.query_one(Detail), self.query_one(FindingList).chosen
        detail.item, detail.border_title = chosen, chosen.finding.rule if chosen else ""
        detail.display = chosen is not None
        (detail.rewind if afresh else detail.redraw)()
        self.shell.redraw_bars()

    def actions(self) -> list[Action]:
        detail = self.query_one(Detail)
        return [
            Action("f,enter", "fix", "Stage this finding's fix", self._fix, self._why_not, footer=1),
            Action("g", "goal", "Judge for another goal", self._next_goal, footer=1),
            Action("pagedown", "more", "Scroll the details down", partial(detail.turn_page, 1)),
            Action("pageup", "back", "Scroll the details up", partial(detail.turn_page, -1)),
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

    def _next_goal(self) -> None:
        goals = [None, *GOALS]
        self.session.advice.goal = goals[(goals.index(self.session.advice.goal) + 1) % len(goals)]
        self.shell.changed()

    def _why_not(self) -> str | None:
        chosen = self.query_one(FindingList).chosen
        if chosen is None:
            return "There is nothing to fix"
        if chosen.is_mended:
            return "Its fix is staged already; press a to apply it"
        return None if chosen.finding.can_stage else "No layout can mend this; see what to do by hand"

    def _fix(self) -> None:
        chosen, session = self.query_one(FindingList).chosen, self.session
        assert chosen, "otherwise the action is refused"

        def work() -> Layout:
            layout = Layout()
            for fix in chosen.finding.fixes:
                if not isinstance(fix, str):
                    planned = plan_for(session, fix).layout if isinstance(fix, Request) else fix
                    layout = overlay(layout, planned, session.inventory)
            return layout

        self.shell.in_background(work, partial(self._stage, chosen.finding))

    def _stage(self, finding: Finding, layout: Layout) -> None:
        if layout:
            self.shell.stage(layout, f"{summary(layout)}; a applies, u undoes")
        else:
            self.shell.complain(f"No better placement was found for {finding.subject}.")
