"""Every setting with its value now. An edit only stages."""

from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Static

from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout, SettingValue
from tuitune.model.subjects import parse_subject
from tuitune.model.text import printable
from tuitune.settings.changes import describe
from tuitune.settings.values import show_value
from tuitune.ui.dialogs.base import Dialog, Prompt, plain
from tuitune.ui.dialogs.settings.calculator import Calculation, calculate, draw_calculation, draw_rates, timed_irqs
from tuitune.ui.dialogs.settings.headings import heading
from tuitune.ui.dialogs.settings.pages import Page, SettingRow, check_edit, list_pages, list_rows, staged_wishes
from tuitune.ui.dialogs.settings.widgets import PageList, Panel, SettingList, explain
from tuitune.ui.toolkit.lines import Line

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp

_ROOMY_HEIGHT = 30
_KEYS = {
    "escape": "back",
    "q": "dismiss",
    "up": "move(-1)",
    "down": "move(1)",
    "left": "enter_pane('pages')",
    "right": "enter_pane('settings')",
    "enter,space": "edit",
    "x,delete,backspace": "unstage",
    "u": "undo",
    "U": "redo",
    "w": "take_suggestion",
    "t": "choose_cpus",
    "a": "apply",
}


def open_editor(app: "TuituneApp", section: str, subject: str = "") -> None:
    app.push_screen(SettingsEditor(app, section, subject))


class SettingsEditor(Dialog[None]):
    CSS = """
    SettingsEditor > #dialog { width: 112; height: 32; padding: 0 1; }
    SettingsEditor.roomy > #dialog { padding: 1 2; }
    #pages { width: 20%; min-width: 16; height: 1fr; margin-right: 1; border-right: solid $border-blurred; }
    #heading { height: 2; }
    #settings { height: 100fr; }
    #typing { height: 1; Static { width: auto; color: $primary; } Input { width: 1fr; } }
    #explanation { height: 1fr; min-height: 3; }
    #calculator { height: 5; dock: bottom; }
    """
    AUTO_FOCUS = "#settings"
    VERTICAL_BREAKPOINTS = [(0, "tight"), (_ROOMY_HEIGHT, "roomy")]  # noqa: RUF012
    # With priority they run in the order typed, also when a slow link delivers several at once.
    BINDINGS: ClassVar[list[BindingType]] = [Binding(keys, action, priority=True) for keys, action in _KEYS.items()]
    HINTS = (("←→", "pane"), ("enter", "edit"), ("x", "unstage"), ("u", "undo"), ("a", "apply"), ("esc", "close"))

    def __init__(self, app: "TuituneApp", section: str, subject: str) -> None:
        super().__init__("Settings")
        session = app.session
        self.inventory = session.inventory
        first_core = format_cpus(self.inventory.topology.domains[0].cores[0])
        self._cpus = subject if section == "cpu" else first_core
        self.page = Page(section, subject, subject)
        self.pages: list[Page] = []
        self.rows: list[SettingRow] = []
        self.problem = ""
        self.typed: SettingValue | None = None
        self._listed_for: tuple[object, ...] = ()
        self._pages, self._settings = PageList(id="pages"), SettingList(id="settings")
        self._input = Input(compact=True)
        self._input.cursor_blink = False
        self._typing = Horizontal(Static(), self._input, id="typing")
        self._typing.visible = False
        self._calculator = Panel(self._draw_calculator, id="calculator")

    @property
    def row(self) -> SettingRow:
        return self.rows[min(self._settings.cursor, len(self.rows) - 1)]

    def body(self) -> ComposeResult:
        self._list()
        with Horizontal():
            yield self._pages
            with Vertical():
                yield Panel(lambda width: [heading(self.page, self.inventory, self.palette)], id="heading")
                yield self._settings
                yield self._typing
                yield Panel(lambda width: explain(self, width), id="explanation")
                yield self._calculator

    def update_view(self) -> None:
        self._list()
        for canvas in (self._pages, self._settings, *self.query(Panel)):
            canvas.redraw()

    def turn_to(self, page: Page) -> None:
        self.page, self._settings.cursor = page, 0
        self.move_on()

    def move_on(self) -> None:
        """A complaint stays through the samples, until the operator does something else."""
        self.problem = ""
        self.update_view()

    def _list(self) -> None:
        session = self.session
        # While a value is typed, its row must stay what it is.
        if not self._typing.visible:
            self.inventory = session.inventory
        listed_for = (self.page[:2], self._cpus, self.inventory, session.staged)
        if listed_for == self._listed_for:
            return
        in_use = [key.subject for key in (*session.staged.settings, *session.applied.settings) if key.section == "cpu"]
        self.pages = list_pages(self.inventory, [self._cpus, *in_use])
        self.page = next((page for page in self.pages if page[:2] == self.page[:2]), self.pages[0])
        self._pages.cursor = self.pages.index(self.page)
        self.rows = list_rows(self.page, self.inventory, staged_wishes(session.staged, self.inventory))
        self._calculator.display = any(row.key.name == "rx-usecs" and not row.why_not for row in self.rows)
        self._settings.styles.max_height = len(self.rows)
        self._listed_for = listed_for

    def _calculation(self) -> Calculation | None:
        if not self._calculator.display:
            return None
        values = {row.key.name: row.value for row in self.rows if not row.why_not}
        direction = "tx" if "tx" in self.row.key.name and "tx-usecs" in values else "rx"
        if self.typed is not None:
            values[self.row.key.name] = self.typed
        ports = [self.inventory.nic_by_name[port] for port in self.inventory.ports_of(self.page.subject)]
        irqs = timed_irqs([port.name for port in ports], direction, self.inventory)
        busiest = max((self.session.rates.irqs.get(irq.number, 0) for irq in irqs), default=0)
        return calculate(max(ports, key=lambda port: port.speed or 0), direction, values, busiest)

    def _draw_calculator(self, width: int) -> list[Line]:
        found = self._calculation()
        if found is None:
            return [[], [("The coalescing calculator needs the link's speed and the ring's size.", self.palette.muted)]]
        ports, label = self.inventory.ports_of(self.page.subject), self.session.system.provenance.capitalize()
        rates = draw_rates(label, ports, found.direction, self.inventory, self.session.rates, width, self.palette)
        return [*draw_calculation(found, width, self.palette), rates]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "back" or not self._typing.visible

    def action_move(self, rows: int) -> None:
        (self._pages if self.focused is self._pages else self._settings).action_step(rows)

    def action_enter_pane(self, name: str) -> None:
        self.set_focus(self.get_widget_by_id(name))

    def action_edit(self) -> None:
        row = self.row
        if self.focused is self._pages:
            self.set_focus(self._settings)
        elif row.why_not:
            self._complain(f"{row.label}: {row.why_not}")
        elif row.kind.choices:
            self._step_through_choices(row)
        else:
            self._type(row)

    def _step_through_choices(self, row: SettingRow) -> None:
        choices = [row.kind.parse(choice) for choice in row.kind.choices]
        value = choices[(choices.index(row.value) + 1) % len(choices) if row.value in choices else 0]
        if row.staged and (value == row.value or set(row.now.values()) == {value}) and self._is_staged_here(row):
            self.action_unstage()
        else:
            self._stage(row, value)

    def _is_staged_here(self, row: SettingRow) -> bool:
        """Rather than on its bond, or on a wider list of CPUs."""
        return all(wish.key == row.key for wish in row.staged)

    def _type(self, row: SettingRow) -> None:
        self._typing.query_one(Static).update(plain(f"{row.label} = "))
        self._typing.visible = True
        self._input.value = "" if row.value is None else printable(show_value(row.value))
        self.set_focus(self._input)

    def _stage(self, row: SettingRow, value: SettingValue) -> None:
        try:
            check_edit(self.session.staged, {row.key: value}, self.inventory)
        except InputError as error:
            self._complain(str(error))
            return
        self._stop_typing()
        self.problem = ""
        what = describe(row.key, row.targets if row.key.section == "cpu" else [row.key.subject])
        self.shell.stage(Layout(settings={row.key: value}), f"{what} {show_value(value)}")

    def _complain(self, problem: str) -> None:
        self.problem = problem
        self.query_one("#explanation", Panel).redraw()

    def _stop_typing(self) -> None:
        if self._typing.visible:
            self.set_focus(self._settings)
            self._typing.visible, self.typed = False, None
            self.move_on()

    def on_input_changed(self, event: Input.Changed) -> None:
        self.typed, self.problem = None, ""
        if self._typing.visible:
            with suppress(InputError):
                self.typed = self.row.kind.parse(event.value)
            self.update_view()

    def on_input_blurred(self) -> None:
        self._stop_typing()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            value = self.row.setting.kind.parse(event.value)
        except InputError as error:
            self._complain(str(error))
        else:
            self._stage(self.row, value)

    def action_back(self) -> None:
        if self._typing.visible:
            self._stop_typing()
        else:
            self.dismiss(None)

    def action_unstage(self) -> None:
        self.session.unstage(*(wish.key for wish in self.row.staged))
        self.shell.changed()

    def action_undo(self) -> None:
        self.session.undo()
        self.shell.changed()

    def action_redo(self) -> None:
        self.session.redo()
        self.shell.changed()

    def action_take_suggestion(self) -> None:
        found = self._calculation()
        if found and found.suggested_us is not None:
            row = next(row for row in self.rows if row.key.name == f"{found.direction}-usecs")
            self._settings.cursor = self.rows.index(row)
            self._stage(row, found.suggested_us)
        elif found:
            self._complain("No delay in the window is sure to save interrupts, so nothing is staged.")

    def action_choose_cpus(self) -> None:
        online = self.inventory.topology.online

        def parse(text: str) -> str:
            cpus = parse_subject("cpu", text)
            if missing := parse_cpus(cpus) - online:
                raise InputError(f"CPU {format_cpus(missing)} is not online")
            return cpus

        def turn(cpus: str | None) -> None:
            if cpus:
                self._cpus = cpus
                self.turn_to(Page("cpu", cpus, cpus))

        self.app.push_screen(
            Prompt("Settings of which CPUs?", f"Any of {format_cpus(online)}.", parse, self._cpus), turn
        )

    def action_apply(self) -> None:
        if reason := self.shell.writes.why_not() or (None if self.session.staged else "Nothing is staged"):
            self._complain(reason)
        else:
            self.dismiss(None)
            self.shell.writes.apply()
