"""The tree of interfaces, with their traffic."""

from collections.abc import Sequence

from rich.cells import cell_len

from tuitune.model.devices import Nic
from tuitune.model.inventory import Inventory
from tuitune.model.text import printable
from tuitune.ui.tabs.devices.table import Column, Table
from tuitune.ui.toolkit.lines import PLAIN, Line
from tuitune.wording.facts import link_state, role_of
from tuitune.wording.interface_tree import Branch, interface_tree

_WIDEST_NAME = 26
_MARK_WIDTH = 2


class Interfaces(Table):
    branches: Sequence[Branch] = ()
    _built_from: Inventory | None = None
    _name_width = 0

    @property
    def chosen(self) -> Branch | None:
        return self.branches[self.cursor] if self.branches else None

    def update_view(self) -> None:
        inventory = self.session.inventory
        if inventory is self._built_from:
            self.redraw()
            return
        self._built_from, self.branches = inventory, interface_tree(inventory)
        widest = max((cell_len(each.lines + printable(each.name)) for each in self.branches), default=0)
        self._name_width = min(max(widest + _MARK_WIDTH, len("interface")), _WIDEST_NAME)
        if not self.keys:
            self.cursor = self._busiest_port()
        self.show([branch.key for branch in self.branches])

    def columns(self) -> Sequence[Column]:
        return (
            Column("interface", self._name_width, is_number=False),
            Column("kind", 14, 1, is_number=False, grows=True),
            Column("link", 8, 2),
            Column("MTU", 5, 5),
            Column("rx b/s", 6),
            Column("tx b/s", 6),
            Column("pkt/s", 5, 4),
            Column("drops", 5, 3),
        )

    def cells(self, index: int) -> Sequence[Line]:
        branch, palette = self.branches[index], self.palette
        nic, rates = branch.nic, self.session.rates.nics.get(branch.name)
        is_down = nic is not None and nic.up is False
        style = palette.muted if is_down else palette.strong if nic and nic.kind == "port" else PLAIN
        return (
            [(branch.lines, palette.faint), (printable(branch.name), style), *self._marks(branch)],
            [(printable(role_of(branch, self.session.inventory)), palette.muted)],
            [(link_state(nic), palette.warning if is_down else PLAIN)] if nic else [],
            [(str(nic.mtu), PLAIN)] if nic and nic.mtu else [],
            self.number(rates.rx_bits if rates else None),
            self.number(rates.tx_bits if rates else None),
            self.number(rates.rx_packets + rates.tx_packets if rates else None),
            self.number(rates.drops if rates else None, is_alarming=True),
        )

    def when_empty(self, width: int) -> list[Line]:
        return [[("This source lists no network interfaces.", self.palette.muted)]]

    def _marks(self, branch: Branch) -> Line:
        if any(key.section in ("nic", "vf") and key.subject == branch.key for key in self.session.staged.settings):
            return [(" *", self.palette.staged)]
        return [(" !", self.palette.error)] if branch.nic and _is_unwell(branch.nic) else []

    def _busiest_port(self) -> int:
        def weight(index: int) -> tuple[bool, float]:
            branch = self.branches[index]
            rates = self.session.rates.nics.get(branch.name)
            return bool(branch.nic and branch.nic.is_hardware), rates.rx_bits + rates.tx_bits if rates else 0

        return max(range(len(self.branches)), key=weight, default=0)


def _is_unwell(nic: Nic) -> bool:
    return nic.is_hot or any(link.is_degraded for link in nic.links)
