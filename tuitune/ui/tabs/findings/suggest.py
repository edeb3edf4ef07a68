"""The dialog that plans for a goal, shows why, and stages the result."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from tuitune.advice.request import GOALS, Goal, Request
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.planner import Suggestion, suggest
from tuitune.model.errors import TuituneError
from tuitune.model.subjects import targets_of
from tuitune.model.text import printable
from tuitune.session import Session
from tuitune.settings.changes import describe
from tuitune.settings.values import show_value
from tuitune.ui.dialogs.base import Dialog
from tuitune.ui.selection import Selection
from tuitune.ui.tabs.findings.text import Prose, paragraph, summary
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line
from tuitune.ui.toolkit.rows import RowList

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp

_KINDS = {"vm": "VM", "nic": "NIC", "process": "process"}
_GOAL_LABEL = "Goal  "


def plan_for(session: Session, request: Request) -> Suggestion:
    """Blocks. It plans on top of what is staged."""
    inventory, rates = session.inventory, session.rates
    return suggest(inventory, rates, request, session.latency, staged=session.staged, uid=session.system.uid)


def open_suggest(app: "TuituneApp") -> None:
    """It opens on what is selected, or else on the whole host."""
    session, selection = app.session, app.selection if app.selection.is_chosen else Selection()
    named = [{"vm": selection.vm}, {"process": selection.process}, {"nic": selection.nic}]
    chosen = next((Request("latency", **target) for target in named if any(target.values())), Request("latency"))
    situation = Situation(session.inventory, session.rates)
    owners = sorted(situation.owners.values(), key=lambda owner: -situation.cores_needed(owner))
    # Open vSwitch places its own threads.
    owners = [owner for owner in owners if not any(thread.is_pmd for thread in owner.threads)]
    fed = {pid for feed in situation.feeds for pid in feed.consumers}
    requests = [
        Request("latency"),
        *(Request("latency", nic=feed.name) for feed in situation.feeds),
        *(situation.request_for(each) for each in owners if each.vm or each.pid in fed or situation.cores_needed(each)),
        chosen,
    ]
    targets = list(dict.fromkeys(request._replace(goal="latency") for request in requests))
    # A VM that waits on networked storage is the classic latency case.
    waits = any(thread.role == "iothread" for thread in situation.busy_threads) and len(situation.busy_feeds) == 1
    goal = session.advice.goal or ("latency" if waits else "throughput")
    app.push_screen(SuggestDialog(targets, targets.index(chosen), goal))


class Targets(RowList):
    requests: tuple[Request, ...] = ()

    def row_count(self) -> int:
        return len(self.requests)

    def row(self, index: int, width: int) -> Line:
        for kind, name in self.requests[index].targets.items():
            return [(f"{_KINDS[kind]} ", self.palette.muted), (printable(name), self.palette.text)]
        return [("The whole host", self.palette.text)]

    def cursor_moved(self) -> None:
        self.query_ancestor(SuggestDialog).replan()


class Goals(Canvas):
    goal: Goal = "latency"

    def draw(self, width: int, height: int) -> list[Line]:
        palette = self.palette
        choices = [
            (f" {goal} ", palette.badge(palette.accent) if goal == self.goal else palette.text) for goal in GOALS
        ]
        meaning = GOALS[self.goal]
        return [[(_GOAL_LABEL, palette.muted), *choices], [(meaning[0].upper() + meaning[1:], palette.muted)]]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        start = len(_GOAL_LABEL)
        for goal in GOALS:
            if event.y == 0 and start <= event.x < start + len(goal) + 2:
                self.goal = goal
                self.query_ancestor(SuggestDialog).replan()
            start += len(goal) + 2


class Preview(Prose):
    outcome: Suggestion | TuituneError | None = None

    def lines(self, width: int) -> list[Line]:
        palette, outcome = self.palette, self.outcome
        if not isinstance(outcome, Suggestion):
            return paragraph(str(outcome or "Planning…"), palette.error if outcome else palette.muted, width, [])
        layout, matrix = outcome.layout, self.session.latency
        entries: dict[tuple[str, int], list[Line]] = {}
        for number, (selector, placement) in enumerate(layout.pins.items()):
            pin = [(printable(str(selector)), palette.strong), (" → ", palette.faint)]
            entries[layout.reasons[selector], number] = paragraph(str(placement), palette.staged, width, pin)
        # Settings that have one reason stand together above it.
        for key, value in layout.settings.items():
            name = printable(describe(key, targets_of(key, self.session.inventory)))
            line = [(name, palette.strong), (" → ", palette.faint), (show_value(value), palette.staged)]
            entries.setdefault((layout.reasons[key], -1), []).append(line)
        lines = [] if layout else [[("There is nothing to place.", palette.text)]]
        for (reason, _), rows in entries.items():
            lines += [*rows, *paragraph(reason, palette.muted, width, [("  ", PLAIN)])]
        if outcome.predictions:
            basis = f"{matrix.origin} latencies" if matrix else "the topology; m measures them"
            lines += [[], [(f"Predicted hops, from {basis}", palette.accent)]]
            lines += [
                row for hop in outcome.predictions for row in paragraph(hop, palette.text, width, [("  ", PLAIN)])
            ]
        notes = [row for note in outcome.notes for row in paragraph(note, palette.warning, width, [])]
        return [*notes, *([[]] if notes else []), *lines]


class SuggestDialog(Dialog[None]):
    DEFAULT_CSS = """
    SuggestDialog > #dialog { width: 116; height: 30; }
    SuggestDialog Goals { height: 2; }
    SuggestDialog Targets { width: 25%; min-width: 20; height: 1fr; }
    SuggestDialog Preview { width: 1fr; height: 1fr; }
    """
    AUTO_FOCUS = "Targets"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "goal(-1)"),
        Binding("right", "goal(1)"),
        Binding("pagedown", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("enter,s", "stage(False)"),
        Binding("a", "stage(True)"),
    ]
    HINTS = (("←→", "goal"), ("↑↓", "for"), ("enter", "stage"), ("a", "stage and apply"), ("esc", "cancel"))

    def __init__(self, targets: list[Request], chosen: int, goal: Goal) -> None:
        super().__init__("Suggest a layout")
        self._goals, self._targets, self._preview = Goals(), Targets(classes="pane"), Preview(classes="pane")
        self._goals.goal, self._targets.requests, self._targets.cursor = goal, tuple(targets), chosen
        self._targets.border_title, self._preview.border_title = "For", "Layout"
        self._is_planning = False
        self._then_apply: bool | None = None  # set by a key that came before the plan did

    @property
    def _request(self) -> Request:
        return self._targets.requests[self._targets.cursor]._replace(goal=self._goals.goal)

    def body(self) -> ComposeResult:
        yield self._goals
        yield Horizontal(self._targets, self._preview)

    def on_mount(self) -> None:
        self.query_one("#dialog").styles.padding = (0, 1)
        self.replan()

    def replan(self) -> None:
        """One plan at a time, so that holding an arrow key starts no pile of threads."""
        self._goals.redraw()
        if not self._is_planning:
            self._is_planning, done = True, partial(self._planned, self._request)
            self.shell.in_background(partial(plan_for, self.session, self._request), done, done)

    def action_goal(self, step: int) -> None:
        goals = list(GOALS)
        self._goals.goal = goals[(goals.index(self._goals.goal) + step) % len(goals)]
        self.replan()

    def action_page(self, pages: int) -> None:
        self._preview.turn_page(pages)

    def action_stage(self, then_apply: bool) -> None:
        outcome, shell = self._preview.outcome, self.shell
        if self._is_planning:
            self._then_apply = then_apply
        elif isinstance(outcome, Suggestion) and outcome.layout:
            self.session.advice.goal = self._goals.goal
            self.dismiss()
            shell.stage(outcome.layout, f"{summary(outcome.layout)} for {outcome.title}; a applies, u undoes")
            if then_apply:
                shell.perform(next(action for action in shell.actions() if action.keys == "a"))

    def _planned(self, request: Request, outcome: Suggestion | TuituneError) -> None:
        self._is_planning = False
        if not self.is_current:
            return
        if request != self._request:
            self.replan()
            return
        self._preview.outcome = outcome
        self._preview.rewind()
        waiting, self._then_apply = self._then_apply, None
        if waiting is not None:
            self.action_stage(waiting)
