"""Every setting with its value now. An edit only stages."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from tuitune.model.cpu_domains import cpus_named
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout, SettingValue
from tuitune.model.subjects import parse_subject, selector_of
from tuitune.model.text import printable
from tuitune.settings.changes import describe
from tuitune.settings.values import show_value
from tuitune.ui.control.applier import Applier
from tuitune.ui.control.context import Context
from tuitune.ui.control.selection import THREADS, require_online
from tuitune.ui.dialogs.settings.calculator import Calculation, calculate, draw_calculation, draw_rates, timed_irqs
from tuitune.ui.dialogs.settings.pages import SettingRow, SettingsPage, check_edit, list_pages, list_rows
from tuitune.ui.dialogs.settings.text import explain, heading, setting_cells
from tuitune.ui.toolkit.canvas import Panel
from tuitune.ui.toolkit.dialogs import Dialog, Prompt, Shortcuts
from tuitune.ui.toolkit.lines import PLAIN, Line, paragraph, plain, widest
from tuitune.ui.toolkit.screen import LineInput
from tuitune.ui.toolkit.table import Column, ItemTable


class SettingsEditor(Dialog):
    DEFAULT_CSS = """
    SettingsEditor {
        & > #dialog { width: 112; height: 32; }
        #pages { width: 20%; min-width: 17; height: 1fr; margin-right: 1; border-right: solid $border-blurred; }
        #heading { height: 2; }
        #settings { height: 100fr; }
        #typing { height: 1; Static { width: auto; color: $primary; } Input { width: 1fr; } }
        #explanation { height: 1fr; min-height: 3; }
        #calculator { height: 5; dock: bottom; }
    }
    """
    AUTO_FOCUS = "#settings"
    VERTICAL_BREAKPOINTS = [(0, "tight"), (30, "roomy")]  # noqa: RUF012
    HINTS = (("←→", "pane"), ("enter", "edit"), ("x", "unstage"), ("u", "undo"), ("a", "apply"), ("esc", "close"))

    def __init__(self, context: Context, applier: Applier, section: str, subject: str) -> None:
        super().__init__("Settings")
        self.context, self.session, self._applier = context, context.session, applier
        self.page = SettingsPage(section, subject, subject)
        self.rows: list[SettingRow] = []
        self._inventory = self.session.inventory
        topology = self._inventory.topology
        cores = context.selection.cores(topology) if section == THREADS else ""
        self._cpus = subject if section == "cpu" else cores or format_cpus(topology.domains[0].cores[0])
        self._selectors = context.selection.of_threads
        self._problem = ""
        self._typed: SettingValue | None = None
        self._listed_for: tuple[object, ...] = ()
        self._pages = ItemTable(self._page_cells, on_move=self._turn_page, id="pages")
        self._settings: ItemTable[SettingRow] = ItemTable(
            lambda row: setting_cells(row, self.rows, self.palette),
            key=lambda row: row.key,
            on_move=self._show_problem,
            on_open=self._edit,
            id="settings",
        )
        self._label, self._input = Static(), LineInput(on_change=self._follow_typing, on_submit=self._stage_typed)
        self._typing = Horizontal(self._label, self._input, id="typing")
        self._typing.visible = False
        self._calculator = Panel(self._draw_calculator, id="calculator")

    @property
    def row(self) -> SettingRow:
        return self.rows[self._settings.cursor_row]

    def body(self) -> ComposeResult:
        with Horizontal():
            yield self._pages
            with Vertical():
                yield Panel(lambda width: [heading(self.page, self._inventory, self.palette)], id="heading")
                yield from (self._settings, self._typing, Panel(self._explain, id="explanation"), self._calculator)

    def on_mount(self) -> None:
        self.update_view()
        self.watch(self, "focused", self._stop_typing_if_left, init=False)

    def update_view(self) -> None:
        self._list()
        for panel in self.query(Panel):
            panel.redraw()

    def shortcuts(self) -> Shortcuts:
        if self._typing.visible:
            return {"escape": partial(self.set_focus, self._settings)}
        return {
            "q": self.close,
            "left": partial(self.set_focus, self._pages),
            "right": partial(self.set_focus, self._settings),
            "enter,space": self._edit,
            "x,delete,backspace": self._unstage,
            "u": partial(self._step_history, self.session.undo),
            "U": partial(self._step_history, self.session.redo),
            "w": self._take_suggestion,
            "t": self._choose_cpus,
            "a": self._apply,
        }

    def _list(self) -> None:
        session = self.session
        # While a value is typed, its row must stay what it is.
        if not self._typing.visible:
            self._inventory = session.inventory
        if self._listed_for == (listed_for := (self.page[:2], self._cpus, self._inventory, session.staged)):
            return
        is_turned = self._listed_for[:1] != listed_for[:1]
        self._listed_for = listed_for
        in_use = [*session.staged.settings, *session.applied.settings]
        # A page stays once it is listed, so that dropping its last entry does not turn to another.
        for selector in filter(None, map(selector_of, in_use)):
            if selector not in self._selectors and not (selector.detail is None and selector.whole in self._selectors):
                self._selectors.append(selector)
        cpu_lists = [self._cpus, *(key.subject for key in in_use if key.section == "cpu")]
        pages = list_pages(self._inventory, cpu_lists, self._selectors)
        self.page = next((page for page in pages if page[:2] == self.page[:2]), pages[0])
        self._pages.show(pages, [Column(grows=True)], cursor=pages.index(self.page))
        self.rows = list_rows(self.page, self._inventory, session.staged)
        columns = (Column(width=widest(row.label for row in self.rows)), Column(grows=True))
        self._settings.show(self.rows, columns, cursor=0 if is_turned else None)
        self._settings.styles.max_height = len(self.rows)
        self._calculator.display = any(row.key.name == "rx-usecs" and not row.why_not for row in self.rows)

    def _page_cells(self, page: SettingsPage) -> list[Line]:
        is_staged = any(map(page.holds, self.session.staged.settings))
        return [[(" " * page.depth + printable(page.title), PLAIN), (" *" * is_staged, self.palette.staged)]]

    def _turn_page(self) -> None:
        self.page = self._pages.chosen or self.page
        self._show_problem()

    def _show_problem(self, problem: str = "") -> None:
        """It stays through the samples, until the operator does something else."""
        self._problem = problem
        self.update_view()

    def _explain(self, width: int) -> list[Line]:
        value = self.row.value if self._typed is None else self._typed
        paragraphs = explain(self.row, value, self._problem, self.session.plan, self._inventory, self.palette)
        return [line for text, style in paragraphs for line in paragraph(text, style, width - 1)]

    def _calculation(self) -> Calculation | None:
        if not self._calculator.display:
            return None
        values = {row.key.name: row.value for row in self.rows if not row.why_not}
        direction = "tx" if "tx" in self.row.key.name and "tx-usecs" in values else "rx"
        if self._typed is not None:
            values[self.row.key.name] = self._typed
        ports = [self._inventory.nic_by_name[port] for port in self._inventory.ports_of(self.page.subject)]
        irqs = timed_irqs([port.name for port in ports], direction, self._inventory)
        busiest = max((self.session.rates.irqs.get(irq.number, 0) for irq in irqs), default=0)
        return calculate(max(ports, key=lambda port: port.speed or 0), direction, values, busiest)

    def _draw_calculator(self, width: int) -> list[Line]:
        found = self._calculation()
        if found is None:
            return [[], [("The coalescing calculator needs the link's speed and the ring's size.", self.palette.muted)]]
        ports, label = self._inventory.ports_of(self.page.subject), self.session.system.provenance.capitalize()
        rates = draw_rates(label, ports, found.direction, self._inventory, self.session.rates, width, self.palette)
        return [*draw_calculation(found, width, self.palette), rates]

    def _edit(self) -> None:
        row = self.row
        if self.focused is self._pages:
            self.set_focus(self._settings)
        elif row.why_not:
            self._show_problem(f"{row.label}: {row.why_not}")
        elif row.kind.choices:
            self._step_through_choices(row)
        else:
            self._label.update(plain(f"{row.label} = "))
            self._typing.visible = True
            self._input.value = "" if row.value is None else printable(show_value(row.value))
            self._input.select_all()
            self.set_focus(self._input)

    def _step_through_choices(self, row: SettingRow) -> None:
        choices = [row.kind.parse(choice) for choice in row.kind.choices]
        value = choices[(choices.index(row.value) + 1) % len(choices) if row.value in choices else 0]
        # Rather than on its bond, or on a wider list of CPUs.
        is_staged_here = row.staged and all(entry.key == row.key for entry in row.staged)
        if is_staged_here and (value == row.value or set(row.now.values()) == {value}):
            self._unstage()
        else:
            self._stage(row, value)

    def _follow_typing(self, text: str) -> None:
        self._typed = None
        with suppress(InputError):
            self._typed = self.row.kind.parse(text)
        self._show_problem()

    def _stage_typed(self) -> None:
        try:
            value = self.row.setting.kind.parse(self._input.value)
        except InputError as error:
            self._show_problem(str(error))
        else:
            self._stage(self.row, value)

    def _stop_typing_if_left(self) -> None:
        if self._typing.visible and self.focused not in (self._input, None):
            self._typing.visible, self._typed = False, None
            self._show_problem()

    def _stage(self, row: SettingRow, value: SettingValue) -> None:
        try:
            check_edit(self.session.staged, {row.key: value}, self._inventory)
        except InputError as error:
            self._show_problem(str(error))
            return
        self.set_focus(self._settings)
        self._problem = ""
        what = describe(row.key, row.targets if row.key.section == "cpu" else [row.key.subject])
        self.context.stage(Layout(settings={row.key: value}), f"{what} {show_value(value)}")

    def _unstage(self) -> None:
        self.session.unstage(*(entry.key for entry in self.row.staged))
        self.context.changed()

    def _step_history(self, step: Callable[[], None]) -> None:
        step()
        self.context.changed()

    def _take_suggestion(self) -> None:
        found = self._calculation()
        if found and found.suggested_us is not None:
            self._settings.move_cursor(row=[row.key.name for row in self.rows].index(f"{found.direction}-usecs"))
            self._stage(self.row, found.suggested_us)
        elif found:
            self._show_problem("No delay in the window is sure to save interrupts, so nothing is staged.")

    def _choose_cpus(self) -> None:
        online = self._inventory.topology.online

        def parse(text: str) -> str:
            cpus = parse_subject("cpu", text)
            require_online(cpus_named(cpus, self._inventory.topology), self._inventory.topology)
            return cpus

        def turn(cpus: str) -> None:
            self._cpus, self.page = cpus, SettingsPage("cpu", cpus, cpus)
            self._show_problem()

        self.context.open(Prompt("Settings of which CPUs?", f"Any of {format_cpus(online)}.", parse, turn, self._cpus))

    def _apply(self) -> None:
        if reason := self._applier.why_not_apply() if self.session.staged else "Nothing is staged":
            self._show_problem(reason)
        else:
            self.close()
            self._applier.apply()
