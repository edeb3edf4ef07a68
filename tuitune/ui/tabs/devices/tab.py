"""Lists of interfaces and of CPUs, beside the details of the one under the cursor."""

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical

from tuitune.model.cpus import format_cpus
from tuitune.model.selectors import Selector
from tuitune.model.text import printable
from tuitune.ui.selection import Selection
from tuitune.ui.tabs.base import Tab
from tuitune.ui.tabs.devices.cpus import Cpus
from tuitune.ui.tabs.devices.details import Details
from tuitune.ui.tabs.devices.interfaces import Interfaces
from tuitune.ui.tabs.devices.sheets import Sheet
from tuitune.ui.tabs.devices.table import Table
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import Line, first_that_fits

_SIDE_BY_SIDE = 116
_BORDER_AND_HEADINGS = 3


class DevicesTab(Tab):
    DEFAULT_CSS = """
    DevicesTab {
        #lists { height: auto; }
        Details { height: 1fr; }
        &.wide {
            layout: horizontal;
            #lists { width: 1fr; height: 1fr; }
            Details { width: 38%; min-width: 44; max-width: 80; }
        }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._interfaces, self._cpus = Interfaces(classes="pane"), Cpus(classes="pane")
        self._details = Details(self._sheet)
        self._active: Table = self._interfaces

    def compose(self) -> ComposeResult:
        yield Vertical(self._interfaces, self._cpus, id="lists")
        yield self._details

    def update_view(self) -> None:
        self._interfaces.update_view()
        self._cpus.update_view()
        self._arrange()
        self._show_details()

    def actions(self) -> list[Action]:
        on_cpus = self._active is self._cpus
        order = "by number" if self._cpus.busiest_first else "busiest first"
        edit = Action("enter", "settings", "Edit the settings of what is under the cursor", self._edit, self._why_not)
        other = "interfaces" if on_cpus else "CPUs"
        actions = [Action("v", other, "Switch between interfaces and CPUs", self._switch, footer=1), edit]
        if self._subject():
            # The app's own key for settings would open a VF's port, not the VF.
            actions.append(edit._replace(keys="c", footer=1))
        if on_cpus:
            actions.append(
                Action("o", order, "Sort the CPUs by their network work, or by number", self._sort, footer=2)
            )
        return actions

    def status(self, width: int) -> Line:
        if not self.session.rates.seconds:
            note = "Rates are unknown until the counters move, and a recording may hold only one sample."
            choices = [note, "Rates are unknown: the counters have not moved."]
        elif self._active is self._cpus:
            squeezes = "squeezes: NET_RX ran out of budget"
            choices = [f"Per second · drops: the backlog was full · {squeezes}"]
        else:
            choices = ["Per second · b/s: bits · ! hot, or on a degraded PCIe link · * staged"]
        return first_that_fits([[(text, self.palette.muted)] for text in choices], width)

    def legend(self) -> list[tuple[Line, str]]:
        return [
            ([("!", self.palette.error)], "the card is hot, or its PCIe link trained below what both ends offer"),
            ([("*", self.palette.staged)], "a setting is staged"),
            (
                [("polling", self.palette.warning)],
                "a busy queue that raises few interrupts, because NAPI keeps polling",
            ),
        ]

    def on_resize(self) -> None:
        self._arrange()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Table):
            self._active = event.widget
            self.on_table_moved()

    def on_table_moved(self) -> None:
        self._details.top = 0
        self._show_details()
        self.shell.selection = self._selection()
        self.shell.redraw_bars()

    def on_table_opened(self) -> None:
        if self._why_not() is None:
            self._edit()

    def _arrange(self) -> None:
        """A wide screen has both lists. A narrow one has the active one, above the details."""
        is_wide = self.size.width >= _SIDE_BY_SIDE
        self.set_class(is_wide, "wide")
        most = self.size.height * (1 if is_wide else 0.9) // 2
        for table in (self._interfaces, self._cpus):
            table.display = is_wide or table is self._active
            needed = max(table.row_count(), 1) + _BORDER_AND_HEADINGS
            table.styles.height = "1fr" if is_wide and table is self._cpus else min(needed, int(most))
        _entitle(self._interfaces, "Interfaces")
        _entitle(self._cpus, "CPUs · busiest first" if self._cpus.busiest_first else "CPUs")

    def _show_details(self) -> None:
        branch = self._interfaces.chosen
        if self._active is self._cpus:
            _entitle(self._details, f"CPU {self._cpus.chosen}")
        else:
            _entitle(self._details, printable(branch.name) if branch else "Details")
        self._details.redraw()

    def _sheet(self, width: int) -> list[Line]:
        sheet = Sheet(self.session, self.palette, width)
        if self._active is self._cpus:
            cpu = self._cpus.chosen
            return sheet.of_cpu(cpu) if cpu in self.session.inventory.topology.online and cpu is not None else []
        branch = self._interfaces.chosen
        return sheet.of_interface(branch) if branch else [[("Press v for the CPUs.", self.palette.muted)]]

    def _subject(self) -> tuple[str, str] | None:
        """The section and subject under which a layout has the settings of what is under the cursor."""
        if self._active is self._cpus:
            # Idle states work only for a whole core.
            core = self.session.inventory.topology.core_of.get(self._cpus.chosen or 0)
            return ("cpu", format_cpus(core)) if core else None
        branch = self._interfaces.chosen
        return branch and ("vf" if branch.vf else "nic", branch.key)

    def _selection(self) -> Selection:
        branch, cpu = self._interfaces.chosen, self._cpus.chosen
        if self._active is self._cpus:
            return Selection(cpus=frozenset(() if cpu is None else (cpu,)))
        nic = branch and (branch.nic or branch.parent)
        return Selection((Selector("nic", nic.name),) if nic else ())

    def _why_not(self) -> str | None:
        return None if self._subject() else "this source lists no interfaces"

    def _edit(self) -> None:
        from tuitune.ui.dialogs.settings.editor import open_editor

        if subject := self._subject():
            open_editor(self.shell, *subject)

    def _switch(self) -> None:
        self._active = self._interfaces if self._active is self._cpus else self._cpus
        self._arrange()
        self._active.focus()

    def _sort(self) -> None:
        self._cpus.switch_order()
        self._arrange()


def _entitle(pane: Table | Details, title: str) -> None:
    """Setting a title repaints the whole pane, even to the same words."""
    if str(pane.border_title) != title:
        pane.border_title = Text(title)
