"""The Staged pane: what an apply would do, or else what the last one did."""

from textwrap import wrap

from rich.style import Style

from tuitune.engine.report import ReportRow
from tuitune.model.cpus import format_cpus
from tuitune.model.layout import LayoutKey, SettingKey
from tuitune.model.selectors import Selector
from tuitune.model.subjects import selector_of
from tuitune.model.text import printable
from tuitune.model.wildcards import WILDCARD
from tuitune.settings.change import Change, Plan
from tuitune.ui.control.context import Context
from tuitune.ui.control.impact import Totals
from tuitune.ui.tabs.map.route import busiest_path_cost
from tuitune.ui.tabs.map.scene import InventoryIndex, Scene
from tuitune.ui.tabs.map.state import MapState
from tuitune.ui.toolkit.lines import PLAIN, Line, clip, first_that_fits, justify, key_hints, width_of
from tuitune.ui.toolkit.rows import RowList
from tuitune.wording.numbers import compact

StagedRow = tuple[LayoutKey | None, Line, Line]  # the layout's entry, and the row's left and right ends


_TOTALS = ("irq/s", "packets/s", "softirq", "drops/s")


def _figures(totals: Totals) -> tuple[str, ...]:
    return compact(totals.interrupts), compact(totals.packets), f"{totals.softirq_load:.0%}", compact(totals.drops)


def _in_words(key: LayoutKey | None) -> str:
    if isinstance(key, SettingKey):
        if selector := selector_of(key):
            return f"{_in_words(selector)} {key.section}"
        return printable(f"{'CPU ' if key.section == 'cpu' else ''}{key.subject or key.section} {key.name}")
    if key is None:
        return ""
    part = {"vcpu": "vCPU", "iothread": "IOThread"}.get(key.part or "", key.part)
    return printable(" ".join(filter(None, (key.name.replace(WILDCARD, "*"), part, key.detail))))


def _remarks(texts: list[str], style: Style, width: int) -> list[StagedRow]:
    return [(None, [(line, style)], []) for text in texts for line in wrap(text, width - 2, subsequent_indent="  ")]


class StagedPane(RowList):
    def __init__(self, context: Context, state: MapState) -> None:
        super().__init__(id="staged", classes="pane")
        self.context, self.session, self._state = context, context.session, state
        self._path_before: tuple[object, str | None] = (None, None)  # with the sample that it is of
        self._comparison: list[tuple[str, str, str]] = []
        self._rows: list[StagedRow] = []
        self._built_for: tuple[object, ...] = ()

    @property
    def current(self) -> LayoutKey | None:
        return self._rows[self.cursor][0] if self._rows else None

    @property
    def wanted_height(self) -> int:
        return max(len(self._rows) or len(self._comparison), 4) + 2

    @property
    def highlight(self) -> Style:
        return self.palette.cursor if self.has_focus else PLAIN

    def rebuild(self, width: int) -> None:
        plan, impact = self.session.plan, self.context.impact
        # Links stay staged after an apply, and must not hide what it did.
        is_comparing = impact.before is not None and not self.session.staged
        if self._built_for != (inputs := (plan, self.session.staged, width, self.palette, is_comparing)):
            self._built_for = inputs
            self._rows = [] if is_comparing else self._rows_of(plan, width)
            self.move_to(self.cursor)
        self._comparison = [] if self._rows else self._compare()
        self.set_title(f"Staged · {len(plan.changes) + len(plan.deferred)}" if self._rows else impact.event or "Staged")

    def row_count(self) -> int:
        return len(self._rows)

    def row(self, index: int, width: int) -> Line:
        _, left, right = self._rows[index]
        return justify(left, right, width)

    def when_empty(self, width: int) -> list[Line]:
        palette = self.palette
        if self._comparison:
            return [
                justify(
                    [(label, palette.muted)],
                    [(old, PLAIN), (" → ", palette.muted), (f"{new:>6}", palette.strong)],
                    width,
                )
                for label, old, new in self._comparison
            ]
        hints = (("enter", "picks up and drops"), ("t", "types a CPU list"), ("s", "suggests a layout"))
        return [[("Drag a source onto a core", palette.muted)], *(key_hints([hint], palette) for hint in hints)]

    def _compare(self) -> list[tuple[str, str, str]]:
        """Before and after the last apply or revert."""
        impact = self.context.impact
        if impact.before is None or impact.last_before is None:
            return []
        matrix = self.session.latency
        if self._path_before[0] is not impact.last_before:
            inventory, rates = impact.last_before
            self._path_before = (
                impact.last_before,
                busiest_path_cost(Scene(InventoryIndex(inventory), rates, {}), matrix),
            )
        old, new = self._path_before[1], busiest_path_cost(self._state.scene, matrix)
        after = impact.after
        totals = zip(_TOTALS, _figures(impact.before), _figures(after) if after else "…" * len(_TOTALS), strict=True)
        return [*([("path", old, new)] if old and new else []), *totals]

    def _rows_of(self, plan: Plan, width: int) -> list[StagedRow]:
        palette, staged = self.palette, self.session.staged
        by_source: dict[LayoutKey | None, list[Change]] = {key: [] for key in staged.pins}
        by_source.update((key, []) for key in staged.settings)
        for change in plan.changes:
            by_source.setdefault(change.source, []).append(change)
        troubles = [problem for problem in plan.problems if problem != plan.needs_root]
        cautions = [*plan.absent, *plan.unmatched_links, *filter(None, [plan.needs_root])]
        return [
            *_remarks(troubles, palette.error, width),
            *(row for key, group in by_source.items() for row in self._describe(key, group, width)),
            *_remarks(cautions, palette.warning, width),
            *_remarks(plan.deferred + plan.notes, palette.muted, width),
        ]

    def _describe(self, key: LayoutKey | None, changes: list[Change], width: int) -> list[StagedRow]:
        """One row for each entry of the layout, however many writes it takes."""
        palette, staged = self.palette, self.session.staged
        if not changes:
            return [(key, [(_in_words(key), palette.muted)], [(" no change", palette.muted)])]
        rows = [ReportRow.of_change(change) for change in changes]
        if len(rows) == 1 and isinstance(key, Selector) and staged.pins[key].text:
            rows = [rows[0]._replace(after=str(staged.pins[key]))]
        elif len(rows) > 1 and key is not None:
            befores = {row.before for row in rows}
            after = str(staged.pins[key]) if isinstance(key, Selector) else rows[0].after
            label = _in_words(key) + (f" ×{len(rows)}" if isinstance(key, Selector) or selector_of(key) else "")
            rows = [ReportRow(label, befores.pop() if len(befores) == 1 else "mixed", after)]
        return [(key, *self._ends_of(row, any(change.can_lock_out for change in changes), width - 2)) for row in rows]

    def _ends_of(self, row: ReportRow, is_risky: bool, width: int) -> tuple[Line, Line]:
        """The old value gives way first, then the label and the new value share what there is."""
        palette = self.palette
        label = [("! " * is_risky, palette.warning), (row.label, PLAIN)]
        room = max(width - width_of(label), width // 2)
        after = (clip(self._as_any(row.after), room - 3), palette.staged)
        choices = [[(f" {self._as_any(row.before)} → ", palette.muted), after], [(" → ", palette.muted), after]]
        return label, first_that_fits(choices, width - width_of(label))

    def _as_any(self, value: str) -> str:
        topology = self.session.inventory.topology
        return (
            "any" if value in (format_cpus(topology.online), format_cpus(topology.unpinned)) and "-" in value else value
        )
