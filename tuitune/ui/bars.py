"""The rows above and below the tabs."""

import re
from functools import partial
from math import ceil

from textual import events

from tuitune.model.text import counted, printable
from tuitune.ui.dialogs.base import LineInput
from tuitune.ui.tabs.base import TABS
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line, first_that_fits, justify, key_hints, over, under, width_of
from tuitune.wording.numbers import compact

LEAST_WIDTH, LEAST_HEIGHT = 80, 24

_MODEL_NOISE = re.compile(r"\((?:R|TM)\)|\b(?:AMD|Intel|CPU|Processor|\w+-Core|\d+th Gen)\b|@.*", re.IGNORECASE)


class _Bar(Canvas):
    """Its second row is made of things to click."""

    _buttons: tuple[tuple[int, Action], ...] = ()  # each with the column where it ends

    def _row_of(self, buttons: list[tuple[Line, Action]]) -> Line:
        row: Line = [(" ", PLAIN)]
        end, ends = 1, []
        for line, action in buttons:
            row += line
            end += width_of(line)
            ends.append((end, action))
        self._buttons = tuple(ends)
        return row

    def on_click(self, event: events.Click) -> None:
        if event.y == 1 and (action := next((action for end, action in self._buttons if event.x < end), None)):
            self.shell.perform(action)


class TitleBar(_Bar):
    _drawn: tuple[object, list[Line]] = (None, [])

    def draw(self, width: int, height: int) -> list[Line]:
        session, state, pace = self.session, self._state(), self._pace()
        machine = (session.inventory.host.name, session.inventory.topology)
        inputs = (width, self.palette, machine, session.findings, self.shell.tab_name, state, pace)
        if inputs != self._drawn[0]:
            title = justify(self._machine(width - width_of(state) - 1), state, width)
            self._drawn = (inputs, [under(title, self.palette.tile), justify(self._tabs(), pace, width)])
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
        palette, sampler, rates = self.palette, self.shell.sampler, self.session.rates
        if sampler.is_paused:
            return [(" PAUSED ", palette.badge(palette.warning))]
        if not rates.seconds:
            return [("no rates ", palette.muted)]
        return [
            (f"{compact(sum(rates.irqs.values())):>5}", PLAIN),
            (f" irq/s · {sampler.interval:g} s ", palette.muted),
        ]

    def _tabs(self) -> Line:
        palette, shell = self.palette, self.shell
        buttons = []
        for number, tab in enumerate(TABS, 1):
            line = [(f" {number} ", palette.accent), (f"{tab.name} ", palette.muted)]
            if tab.name == "Findings":
                line += self._findings()
            if tab.name == shell.tab_name:
                line = [(text, palette.cursor + palette.strong) for text, _ in line]
            buttons.append((line, Action("", tab.name, tab.name, partial(shell.show_tab, tab.name))))
        return self._row_of(buttons)

    def _findings(self) -> Line:
        serious = [finding.severity for finding in self.shell.faults]
        style = self.palette.error if "critical" in serious else self.palette.warning
        return [(f"({len(serious)}) ", style)] if serious else []


class Banner(Canvas):
    """What must not be missed, whichever tab is open."""

    def redraw(self) -> None:
        self.display = bool(self._alert())
        super().redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        text, keys = self._alert() or ("", "")
        line = justify([(f" {text}", PLAIN)], [(f"  {keys} ", PLAIN)], width)
        return [over(line, self.palette.badge(self.palette.warning))]

    def _alert(self) -> tuple[str, str] | None:
        session = self.session
        if (seconds := session.seconds_to_confirm) is not None:
            return f"Rolling back in {ceil(seconds)} s", "y keeps it · r reverts now"
        if session.journal_problem:
            return printable(session.journal_problem), ""
        if self.shell.writes.doing:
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
        shell = self.shell
        doing = [(f" {shell.writes.doing}… ", self.palette.badge(self.palette.accent))] if shell.writes.doing else []
        status = shell.message or shell.tab.status(width - 2 - width_of(doing))
        return [justify([(" ", PLAIN), *status], doing, width - 1), self._footer(width)]

    def _footer(self, width: int) -> Line:
        by_key: dict[str, Action] = {}
        for action in self.shell.actions():
            by_key.setdefault(action.keys, action)
        actions = [action for action in by_key.values() if action.footer and action.keys]
        if isinstance(self.shell.focused, LineInput):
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
    def draw(self, width: int, height: int) -> list[Line]:
        keys = "q quits" if self.session.seconds_to_confirm is None else "An apply rolls back unless you press y"
        lines = (f"tuitune needs {LEAST_WIDTH}×{LEAST_HEIGHT}", f"This terminal is {width}×{height}", keys)
        styles = (self.palette.strong, self.palette.warning, self.palette.muted)
        centred = [[(text.center(width), style)] for text, style in zip(lines, styles, strict=True)]
        return [*([[]] * ((height - len(lines)) // 2)), *centred]
