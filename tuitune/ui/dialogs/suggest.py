"""The dialog that plans for a goal, shows why, and stages the result."""

from functools import partial
from itertools import chain, repeat

from textual.app import ComposeResult
from textual.containers import Horizontal

from tuitune.advice.request import GOALS, Goal, Request
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.planner import Suggestion
from tuitune.model.errors import TuituneError
from tuitune.model.subjects import targets_of
from tuitune.model.text import printable
from tuitune.settings.changes import describe
from tuitune.settings.values import show_value
from tuitune.ui.control.applier import Applier
from tuitune.ui.control.context import Context
from tuitune.ui.control.selection import Selection
from tuitune.ui.control.suggestions import plan_for, summary
from tuitune.ui.toolkit.buttons import ChoiceBar
from tuitune.ui.toolkit.dialogs import Dialog, Shortcuts
from tuitune.ui.toolkit.lines import PLAIN, Line, paragraph
from tuitune.ui.toolkit.table import Column, ItemTable
from tuitune.ui.toolkit.text_pane import TextPane

_KINDS = {"vm": "VM", "unit": "unit", "container": "container", "process": "process", "nic": "NIC"}
_INDENT = [("  ", PLAIN)]


def _request_for(selection: Selection, situation: Situation) -> Request:
    """What is selected, or else the whole host."""
    if not selection.is_chosen:
        return Request("latency")
    if owner := situation.owners.get(int(selection.name_of("pid") or 0)):
        return situation.request_for(owner)._replace(goal="latency")
    named = ({kind: name} for kind in _KINDS if (name := selection.name_of(kind)))
    return Request("latency", **next(named, {}))


def _requests(situation: Situation, selected: Request) -> list[Request]:
    owners = sorted(situation.owners.values(), key=lambda owner: -situation.cores_needed(owner))
    # Open vSwitch places its own threads.
    owners = [owner for owner in owners if not any(thread.is_pmd for thread in owner.threads)]
    fed = {pid for feed in situation.feeds for pid in feed.consumers}
    requests = [
        Request("latency"),
        *(Request("latency", nic=feed.name) for feed in situation.feeds),
        *(situation.request_for(each) for each in owners if each.vm or each.pid in fed or situation.cores_needed(each)),
        selected,
    ]
    return list(dict.fromkeys(request._replace(goal="latency") for request in requests))


def _likely_goal(situation: Situation) -> Goal:
    """A VM that waits on networked storage is the classic latency case."""
    waits = any(thread.role == "iothread" for thread in situation.busy_threads) and len(situation.busy_feeds) == 1
    return "latency" if waits else "throughput"


class SuggestDialog(Dialog):
    DEFAULT_CSS = """
    SuggestDialog > #dialog { width: 116; height: 30; }
    SuggestDialog ChoiceBar { height: 2; }
    SuggestDialog ItemTable { width: 25%; min-width: 20; height: 1fr; }
    SuggestDialog TextPane { width: 1fr; height: 1fr; }
    """
    HINTS = (("←→", "goal"), ("↑↓", "for"), ("enter", "stage"), ("a", "stage and apply"), ("esc", "cancel"))

    def __init__(self, context: Context, applier: Applier) -> None:
        super().__init__("Suggest a layout")
        self.add_class("tight")
        self.context, self.session, self._applier = context, context.session, applier
        self._situation = Situation(self.session.inventory, self.session.rates)
        goal = self.session.advice.goal or _likely_goal(self._situation)
        self._goals = ChoiceBar("Goal  ", GOALS, goal, self._plan)
        self._targets = ItemTable(self._cells, on_move=self._plan, classes="pane")
        self._preview = TextPane(self._describe, can_focus=False)
        self._targets.border_title, self._preview.border_title = "For", "Layout"
        self._outcome: Suggestion | TuituneError | None = None
        self._is_planning = False
        self._then_apply: bool | None = None  # set by a key that came before the plan did

    @property
    def _request(self) -> Request:
        return self._targets.items[self._targets.cursor_row]._replace(goal=self._goals.chosen)

    def body(self) -> ComposeResult:
        yield from (self._goals, Horizontal(self._targets, self._preview))

    def on_mount(self) -> None:
        selected = _request_for(self.context.selection, self._situation)
        requests = _requests(self._situation, selected)
        self._targets.show(requests, [Column(grows=True)], cursor=requests.index(selected))
        self._plan()

    def shortcuts(self) -> Shortcuts:
        return {
            "left": partial(self._goals.step, -1),
            "right": partial(self._goals.step, 1),
            "pagedown": self._preview.scroll_page_down,
            "pageup": self._preview.scroll_page_up,
            "enter,s": partial(self._stage, then_apply=False),
            "a": partial(self._stage, then_apply=True),
        }

    def _cells(self, request: Request) -> list[Line]:
        for kind, name in request.targets.items():
            return [[(f"{_KINDS[kind]} ", self.palette.muted), (printable(name), PLAIN)]]
        return [[("The whole host", PLAIN)]]

    def _plan(self) -> None:
        """One plan at a time, so that holding an arrow key starts no pile of threads."""
        if not self._is_planning:
            self._is_planning, done = True, partial(self._planned, self._request)
            self.context.workers.start(partial(plan_for, self.session, self._request), done, done)

    def _planned(self, request: Request, outcome: Suggestion | TuituneError) -> None:
        self._is_planning = False
        if not self.is_current:
            return
        if request != self._request:
            self._plan()
            return
        self._outcome = outcome
        self._preview.update_view(from_the_top=True)
        waiting, self._then_apply = self._then_apply, None
        if waiting is not None and self.is_active:
            self._stage(then_apply=waiting)

    def _stage(self, *, then_apply: bool) -> None:
        outcome = self._outcome
        if self._is_planning:
            self._then_apply = then_apply
        elif isinstance(outcome, Suggestion) and outcome.layout:
            self.session.advice.goal = self._goals.chosen
            self.close()
            self.context.stage(outcome.layout, f"{summary(outcome.layout)} for {outcome.title}; a applies, u undoes")
            if then_apply:
                self._applier.apply()

    def _describe(self, width: int) -> list[Line]:
        palette, outcome = self.palette, self._outcome
        if not isinstance(outcome, Suggestion):
            return paragraph(str(outcome or "Planning…"), palette.error if outcome else palette.muted, width)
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
        lines: list[Line] = []
        for (reason, _), rows in entries.items():
            lines += [*rows, *paragraph(reason, palette.muted, width, _INDENT)]
        if outcome.predictions:
            basis = f"{matrix.origin} latencies" if matrix else "the topology; m measures them"
            lines += [[], [(f"Predicted hops, from {basis}", palette.accent)]]
            lines += [row for hop in outcome.predictions for row in paragraph(hop, PLAIN, width, _INDENT)]
        # Where nothing is proposed, the first note says why.
        styles = chain([] if layout else [palette.strong], repeat(palette.warning if layout else palette.muted))
        notes = [row for note in outcome.notes for row in paragraph(note, next(styles), width)]
        return [*notes, *([[]] if notes else []), *lines]
