"""All that is known of the selection: in a pane where the map leaves room, and in a dialog."""

from textual.app import ComposeResult

from tuitune.advice.finding import Finding
from tuitune.model.text import printable
from tuitune.ui.control.context import Context
from tuitune.ui.tabs.map.details import cpu_figures, style_of, subject_line
from tuitune.ui.tabs.map.marks import DRIFT, FINDING, PATH
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.tabs.map.vitals import vitals
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.dialogs import Dialog, Shortcuts
from tuitune.ui.toolkit.lines import PLAIN, Line, fit, labelled, pad, paragraph
from tuitune.ui.toolkit.text_pane import TextPane
from tuitune.wording.facts import Fact, joined
from tuitune.wording.numbers import compact

_LABEL = 10
_ROOMY = 56


class _Sections:
    def __init__(self, context: Context, state: MapState, width: int) -> None:
        self._context, self._state, self._palette, self._width = context, state, context.palette, width

    def title(self) -> list[Line]:
        state, palette = self._state, self._palette
        drifts = (drift for drift in self._context.session.drift if drift.change.hop in state.keys)
        return [
            subject_line(state, palette) or [("Select something to see its path", palette.muted)],
            *([(f"{DRIFT.glyph} ", palette.error), (f"{each.change.label}: {each.cause}", PLAIN)] for each in drifts),
        ]

    def facts(self, rows: int | None = None) -> list[Line]:
        """With few rows each fact gets one, and the last row has the gist of the rest."""
        state = self._state
        facts = vitals(state)
        if state.target and not state.is_aiming and (figures := cpu_figures(state, state.target)):
            facts.insert(0, Fact(state.name_target(state.target), joined(*figures)))
        wrapped = [self._fact(fact) for fact in facts]
        if rows is None or sum(map(len, wrapped)) <= rows:
            return [line for lines in wrapped for line in lines]
        if len(facts) <= rows:
            return [lines[0] for lines in wrapped]
        gists = [self._fact(fact._replace(text=fact.text.partition(" · ")[0]))[0] for fact in facts[rows - 1 :]]
        rest = [span for (label, style), text in gists[1:] for span in ((f"  {label.strip()} ", style), text)]
        return [*(lines[0] for lines in wrapped[: rows - 1]), gists[0] + rest]

    def _fact(self, fact: Fact) -> list[Line]:
        label = (f"{fact.label} ".ljust(_LABEL), self._palette.muted)
        return labelled(label, fact.text, self._palette.warning if fact.is_alarming else PLAIN, self._width)

    def hops(self) -> list[Line]:
        state, palette, scene = self._state, self._palette, self._state.scene
        hops = state.route.hops
        if len(hops) < 2:
            return []
        names = [state.name_of(hop.key) for hop in hops]
        name_width, is_roomy = max(map(len, names)), self._width >= _ROOMY
        lines: list[Line] = []
        for name, hop, previous in zip(names, hops, (None, *hops), strict=False):
            activity = scene.activity(hop.key)
            figure = f"{compact(activity)} irq/s" if hop.key[0] == "irq" else f"{activity:.0%} busy "
            place = f"CPU {hop.cpu:<4}" + f"{scene.topology.domain_of[hop.cpu].label:8}" * is_roomy
            line = [
                (f"{PATH.glyph} {pad(name, name_width)}", palette.path),
                (f"{figure:>{12 + is_roomy}} " + " " * is_roomy, PLAIN),
                (place, palette.muted),
            ]
            if previous:
                cost = state.cost(hop.cpu, previous.cpu)
                line.append(("↳ " * is_roomy + cost.text, style_of(cost, palette)))
            lines.append(line)
        return lines

    def own_findings(self) -> list[tuple[Finding, str]]:
        """With the evidence that concerns the selection."""
        keys = self._state.keys
        found = ((finding, [part for part in finding.parts if keys & part.hops]) for finding in self._context.faults)
        return [(finding, printable(parts[0].evidence)) for finding, parts in found if parts]

    def finding_line(self, finding: Finding, detail: str, *, is_own: bool) -> Line:
        palette = self._palette
        return [
            (f"{FINDING.glyph} ", palette.warning),
            (finding.title, PLAIN if is_own else palette.muted),
            (f" · {detail}" if detail else "", palette.muted),
        ]


class Inspector(Canvas):
    """Takes whatever room the map leaves."""

    def __init__(self, context: Context, state: MapState) -> None:
        super().__init__(classes="pane")
        self.context, self.state = context, state
        self.border_title = "Selection"

    def draw(self, width: int, height: int) -> list[Line]:
        sections = _Sections(self.context, self.state, width)
        lines, hops, own = sections.title(), sections.hops(), sections.own_findings()
        facts = sections.facts(max(height - len(lines) - min(len(own), max(height // 4, 1)), 1))
        lines += facts
        if len(lines) + len(hops) + len(own) <= height:
            lines += hops
        lines += [sections.finding_line(finding, evidence, is_own=True) for finding, evidence in own]
        if not facts:
            others = [finding for finding in self.context.faults if all(finding is not each for each, _ in own)]
            lines += [sections.finding_line(finding, finding.subject, is_own=False) for finding in others]
        return [fit(line, width) for line in lines[:height]]


class InspectorDialog(Dialog):
    DEFAULT_CSS = "InspectorDialog > #dialog { width: 104; height: 28; } InspectorDialog TextPane { height: 1fr; }"
    HINTS = (("↑↓", "scroll"), ("esc", "close"))

    def __init__(self, context: Context, state: MapState) -> None:
        super().__init__("Selection")
        self.add_class("tight")
        self._shared, self._state = context, state
        self._text = TextPane(self._lines).remove_class("pane", update=False)

    def body(self) -> ComposeResult:
        yield self._text

    def shortcuts(self) -> Shortcuts:
        return {"i,q,enter": self.close}

    def update_view(self) -> None:
        self._text.update_view()

    def _lines(self, width: int) -> list[Line]:
        sections = _Sections(self._shared, self._state, width)
        findings: list[Line] = []
        for finding, evidence in sections.own_findings():
            findings.append(sections.finding_line(finding, "", is_own=True))
            findings += paragraph(evidence, self.palette.muted, width, [("  ", PLAIN)])
        blocks = (sections.title(), sections.facts(), sections.hops(), findings)
        return [line for block in blocks if block for line in (*block, [])][:-1]
