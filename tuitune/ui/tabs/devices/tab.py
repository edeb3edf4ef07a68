"""Lists of interfaces and of CPUs, beside the details of the one under the cursor."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widget import Widget

from tuitune.model.selectors import Selector
from tuitune.ui.control.context import Context
from tuitune.ui.control.selection import Selection
from tuitune.ui.tabs.base import Tab
from tuitune.ui.tabs.devices.details import DeviceDetails
from tuitune.ui.tabs.devices.tables import CpuTable, InterfaceTable
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import Line, first_that_fits
from tuitune.ui.toolkit.text_pane import TextPane

_SIDE_BY_SIDE = 116
_BORDER_AND_HEADINGS = 3


class DevicesTab(Tab):
    DEFAULT_CSS = """
    DevicesTab {
        #lists { height: auto; }
        TextPane { height: 1fr; }
        &.wide {
            layout: horizontal;
            #lists { width: 1fr; height: 1fr; }
            TextPane { width: 38%; min-width: 44; max-width: 80; }
        }
    }
    """

    def __init__(self, context: Context, open_settings: Callable[[str, str], None]) -> None:
        super().__init__(context)
        self._open_settings = open_settings
        self._interfaces = InterfaceTable(self.session, self._show_chosen, self._edit)
        self._cpus = CpuTable(self.session, self._show_chosen, self._edit)
        self._details = TextPane(self._describe)
        self._active: InterfaceTable | CpuTable = self._interfaces

    def compose(self) -> ComposeResult:
        yield from (Vertical(self._interfaces, self._cpus, id="lists"), self._details)

    def on_mount(self) -> None:
        self.watch(self.screen, "focused", self._follow_focus, init=False)

    def update_view(self) -> None:
        self._interfaces.update_view()
        self._cpus.update_view()
        self._arrange()
        self._show_chosen(is_new=False)

    def actions(self) -> list[Action]:
        on_cpus = self._active is self._cpus
        order = "by number" if self._cpus.busiest_first else "busiest first"
        edit = Action("enter", "settings", "Edit the settings of what is under the cursor", self._edit, self._why_not)
        other = "interfaces" if on_cpus else "CPUs"
        actions = [Action("v", other, "Switch between interfaces and CPUs", self._switch, footer=1), edit]
        if self._subject():
            # The global key for settings would open a VF's port, not the VF.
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

    def _follow_focus(self, focused: Widget | None) -> None:
        if isinstance(focused, InterfaceTable | CpuTable):
            self._active = focused
            self._show_chosen()

    def _arrange(self) -> None:
        """A wide screen has both lists. A narrow one has the active one, above the details."""
        is_wide = self.size.width >= _SIDE_BY_SIDE
        self.set_class(is_wide, "wide")
        most = self.size.height * (1 if is_wide else 0.9) // 2
        for table in (self._interfaces, self._cpus):
            table.display = is_wide or table is self._active
            needed = max(table.row_count, 1) + _BORDER_AND_HEADINGS
            table.styles.height = "1fr" if is_wide and table is self._cpus else min(needed, int(most))

    def _show_chosen(self, *, is_new: bool = True) -> None:
        branch, cpu = self._interfaces.chosen, self._cpus.chosen
        if self._active is self._cpus:
            title, self.context.selection = f"CPU {cpu}", Selection(cpus=frozenset(() if cpu is None else (cpu,)))
        else:
            title, nic = branch.name if branch else "Details", branch and (branch.nic or branch.parent)
            self.context.selection = Selection((Selector("nic", nic.name),) if nic else ())
        self._details.set_title(title)
        self._details.update_view(from_the_top=is_new)

    def _describe(self, width: int) -> list[Line]:
        details, cpu = DeviceDetails(self.session, self.palette, width), self._cpus.chosen
        if self._active is self._cpus:
            return details.of_cpu(cpu) if cpu is not None and cpu in self.session.inventory.topology.online else []
        branch = self._interfaces.chosen
        return details.of_interface(branch) if branch else [[("Press v for the CPUs.", self.palette.muted)]]

    def _subject(self) -> tuple[str, str] | None:
        """The section and subject under which a layout has the settings of what is under the cursor."""
        if self._active is self._cpus:
            return self.context.selection.settings_page(self.session.inventory.topology)
        branch = self._interfaces.chosen
        return branch and ("vf" if branch.vf else "nic", branch.key)

    def _why_not(self) -> str | None:
        return None if self._subject() else "This source lists no interfaces"

    def _edit(self) -> None:
        if subject := self._subject():
            self._open_settings(*subject)

    def _switch(self) -> None:
        self._active = self._interfaces if self._active is self._cpus else self._cpus
        self._arrange()
        self.screen.set_focus(self._active)

    def _sort(self) -> None:
        self._cpus.switch_order()
        self.update_view()
