"""The rows above and below the tabs."""

import re
from functools import partial
from math import ceil

from textual.geometry import Size

from tuitune.model.text import counted, printable
from tuitune.ui.control.context import Context
from tuitune.ui.control.workers import Operation
from tuitune.ui.keymap import Keymap
from tuitune.ui.tabs.base import TabSwitcher
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.buttons import ButtonBar
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import (
    PLAIN,
    Line,
    capitalised,
    first_that_fits,
    justify,
    key_hints,
    over,
    under,
    width_of,
)
from tuitune.ui.toolkit.screen import LineInput
from tuitune.wording.numbers import compact

LEAST_WIDTH, LEAST_HEIGHT = 80, 24
_NARROWEST_BAR, _WIDEST_BAR = 10, 60

_MODEL_NOISE = re.compile(r"\((?:R|TM)\)|\b(?:AMD|Intel|CPU|Processor|\w+-Core|\d+th Gen)\b|@.*", re.IGNORECASE)


class _Bar(ButtonBar):
    BUTTON_ROW = 1

    def __init__(self, context: Context, tabs: TabSwitcher, keymap: Keymap) -> None:
        super().__init__()
        self.context, self.session, self._tabs, self._keymap = context, context.session, tabs, keymap

    def _row_of(self, buttons: list[tuple[Line, Action]]) -> Line:
        return self.button_row([(" ", PLAIN)], ((line, partial(self.context.perform, run)) for line, run in buttons))


class TitleBar(_Bar):
    _drawn: tuple[object, list[Line]] = (None, [])

    def draw(self, width: int, height: int) -> list[Line]:
        session, state, pace = self.session, self._state(), self._pace()
        machine = (session.inventory.host.name, session.inventory.topology)
        inputs = (width, self.palette, machine, session.findings, self._tabs.current_name, state, pace)
        if inputs != self._drawn[0]:
            title = justify(self._machine(width - width_of(state) - 1), state, width)
            self._drawn = (inputs, [under(title, self.palette.tile), justify(self._tab_row(), pace, width)])
        return self._drawn[1]

    def _machine(self, width: int) -> Line:
        palette, inventory = self.palette, self.session.inventory
        topology = inventory.topology
        name = [
            (" tuitune  ", palette.strong + palette.accent),
            (printable(inventory.host.name or "unnamed host"), palette.strong),
        ]
        model = " ".join(_MODEL_NOISE.sub("", printable(topology.model or "")).split())
        noun = "L3 domain" if topology.l3_word == "L3" else topology.l3_word
        domains = counted(len(topology.domains), noun) if topology.domains[0].l3 is not None else ""
        cpus = counted(len(topology.cpus), "CPU") + (f" ({len(topology.offline)} offline)" if topology.offline else "")
        choices = ((model, domains, cpus), (model, cpus), (cpus,), ())
        return first_that_fits(
            [[*name, *((f" · {fact}", palette.muted) for fact in facts if fact)] for facts in choices], width
        )

    def _state(self) -> Line:
        palette, system = self.palette, self.session.system
        colour = {"live": palette.good, "simulated": palette.warning, "recorded": palette.accent}[system.provenance]
        limit = "read-only" if system.why_read_only else "not root" if system.uid else ""
        return [
            (f"{limit} " if limit else "", palette.warning),
            (f" {system.provenance.upper()} ", palette.badge(colour)),
        ]

    def _pace(self) -> Line:
        palette, sampler, rates = self.palette, self.context.sampler, self.session.rates
        if sampler.is_paused:
            return [(" PAUSED ", palette.badge(palette.warning))]
        if not rates.seconds:
            return [("no rates ", palette.muted)]
        return [
            (f"{compact(sum(rates.irqs.values())):>5}", PLAIN),
            (f" irq/s · {sampler.interval:g} s ", palette.muted),
        ]

    def _tab_row(self) -> Line:
        palette, buttons = self.palette, []
        for action in self._keymap.tab_actions:
            line = [(f" {action.keys} ", palette.accent), (f"{action.label} ", palette.muted)]
            if action.label == "Findings":
                line += self._findings()
            if action.label == self._tabs.current_name:
                line = [(text, palette.cursor + palette.strong) for text, _ in line]
            buttons.append((line, action))
        return self._row_of(buttons)

    def _findings(self) -> Line:
        serious = [finding.severity for finding in self.context.faults]
        style = self.palette.error if "critical" in serious else self.palette.warning
        return [(f"({len(serious)}) ", style)] if serious else []


class Banner(Canvas):
    """What must not be missed, whichever tab is open."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, self.session = context, context.session

    def redraw(self) -> None:
        self.display = bool(self._move() or self._alert())
        super().redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        if operation := self._move():
            return [self._progress(operation, width)]
        text, keys = self._alert() or ("", "")
        line = justify([(f" {text}", PLAIN)], [(f"  {keys} ", PLAIN)], width)
        return [over(line, self.palette.badge(self.palette.warning))]

    def _move(self) -> Operation | None:
        operation = self.context.workers.operation
        return operation if operation and operation.moves_memory else None

    def _progress(self, operation: Operation, width: int) -> Line:
        progress, palette = operation.progress, self.palette
        assert progress, "a move has some"
        doing = [(f" {capitalised(progress.doing or '')} ", palette.strong)]
        figures = [(f" {progress._replace(doing=None)} ", PLAIN)]
        room = min(max(width - width_of(doing + figures) - 1, _NARROWEST_BAR), _WIDEST_BAR)
        filled = round(min(progress.share, 1) * room)
        bar = [("━" * filled, palette.accent), ("─" * (room - filled), palette.faint)]
        return under(justify(doing, bar + figures, width), palette.tile)

    def _alert(self) -> tuple[str, str] | None:
        session = self.session
        if (seconds := session.seconds_to_confirm) is not None:
            return f"Rolling back in {ceil(seconds)} s", "y keeps it · r reverts now"
        if session.journal_problem:
            return printable(session.journal_problem), ""
        if self.context.workers.operation:
            return None
        if session.interrupted:
            entry = session.interrupted[-1]
            return f"The apply of {entry.when} was interrupted", "r restores · 5 shows it"
        if session.drift:
            first, more = session.drift[0], len(session.drift) - 1
            what = first.change.label + (f" and {more} more" if more else "")
            return f"Drifted: {what}{': ' if first.cause else ''}{first.cause}", "D reapplies"
        return None


class BottomBar(_Bar):
    _drawn: tuple[object, Line] = (None, [])

    def draw(self, width: int, height: int) -> list[Line]:
        operation = self.context.workers.operation
        doing = [(f" {operation.status}… ", self.palette.badge(self.palette.accent))] if operation else []
        status = self.context.message or self._tabs.current.status(width - 2 - width_of(doing))
        return [justify([(" ", PLAIN), *status], doing, width - 1), self._footer(width)]

    def _footer(self, width: int) -> Line:
        by_key: dict[str, Action] = {}
        for action in self._keymap.actions():
            by_key.setdefault(action.keys.partition(",")[0], action)
        actions = [action for action in by_key.values() if action.footer and action.keys]
        if isinstance(self.screen.focused, LineInput):
            actions = [action for action in actions if len(action.key_names[0]) > 1]
        inputs = (width, self.palette, actions, [bool(action.why_not()) for action in actions])
        if inputs != self._drawn[0]:
            self._drawn = (inputs, self._hints_that_fit(actions, width))
        return self._drawn[1]

    def _hints_that_fit(self, actions: list[Action], width: int) -> Line:
        room, shown = width + 1, set()
        for action in sorted(actions, key=lambda action: action.footer):
            room -= len(action.key_names[0]) + len(action.label) + 3
            if room >= 0:
                shown.add(action.keys)
        return self._row_of([(self._hint(action), action) for action in actions if action.keys in shown])

    def _hint(self, action: Action) -> Line:
        hint = key_hints([(action.key_names[0], action.label)], self.palette)
        return [(text, self.palette.faint) for text, _ in hint] if action.why_not() else hint


class TooSmall(Canvas):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.session = context.session

    def fit_to(self, terminal: Size) -> None:
        self.display = terminal.width < LEAST_WIDTH or terminal.height < LEAST_HEIGHT

    def draw(self, width: int, height: int) -> list[Line]:
        keys = "q quits" if self.session.seconds_to_confirm is None else "An apply rolls back unless you press y"
        lines = (f"tuitune needs {LEAST_WIDTH}×{LEAST_HEIGHT}", f"This terminal is {width}×{height}", keys)
        styles = (self.palette.strong, self.palette.warning, self.palette.muted)
        centred = [[(text.center(width), style)] for text, style in zip(lines, styles, strict=True)]
        return [*([[]] * ((height - len(lines)) // 2)), *centred]
