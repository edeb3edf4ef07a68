"""The table of interfaces with their traffic, and that of CPUs with their share of the network's work."""

from collections.abc import Callable

from tuitune.model.devices import Nic
from tuitune.model.inventory import Inventory
from tuitune.model.text import printable
from tuitune.session.session import Session
from tuitune.ui.toolkit.lines import PLAIN, Line, level, widest
from tuitune.ui.toolkit.palette import Palette
from tuitune.ui.toolkit.table import Column, ItemTable
from tuitune.wording.cpu_rates import gigahertz
from tuitune.wording.facts import idle_shares, link_state, percent, role_of
from tuitune.wording.interface_tree import Branch, interface_tree
from tuitune.wording.numbers import compact

_WIDEST_NAME = 26
_INTERFACE_FIGURES = (
    Column("kind", 14, 1, grows=True),
    Column("link", 8, 2, is_number=True),
    Column("MTU", 5, 5, is_number=True),
    Column("rx b/s", 6, is_number=True),
    Column("tx b/s", 6, is_number=True),
    Column("pkt/s", 5, 4, is_number=True),
    Column("drops", 5, 3, is_number=True),
)
_CPU_COLUMNS = (
    Column("CPU", 4, is_number=True),
    Column("load", 6, is_number=True),
    Column("softirq", 7, 1, is_number=True),
    Column("irq/s", 5, is_number=True),
    Column("timers", 6, 1, is_number=True),
    Column("IPIs", 5, 1, is_number=True),
    Column("NET_RX", 6, 2, is_number=True),
    Column("NET_TX", 6, 6, is_number=True),
    Column("drops", 5, 2, is_number=True),
    Column("squeezes", 8, 4, is_number=True),
    Column("steal", 5, 1, is_number=True),
    Column("GHz", 3, 3, is_number=True),
    Column("idle", 13, 5, grows=True),
)


class InterfaceTable(ItemTable[Branch]):
    def __init__(self, session: Session, on_move: Callable[[], None], on_open: Callable[[], None]) -> None:
        super().__init__(self._cells, key=lambda row: row.key, on_move=on_move, on_open=on_open, classes="pane")
        self.set_title("Interfaces")
        self._session = session
        self._built_from: Inventory | None = None
        self._branches: list[Branch] = []

    def update_view(self) -> None:
        if self._session.inventory is not self._built_from:
            self._built_from = self._session.inventory
            self._branches = interface_tree(self._built_from)
        names = ["interface", *(f"{branch.lines}{printable(branch.name)} !" for branch in self._branches)]
        self.show(
            self._branches,
            (Column("interface", min(widest(names), _WIDEST_NAME)), *_INTERFACE_FIGURES),
            cursor=None if self.items else self._busiest_port(),
            empty=[("This source lists no network interfaces.", self.palette.muted)],
        )

    def _cells(self, branch: Branch) -> list[Line]:
        nic, rates, palette = branch.nic, self._session.rates.nics.get(branch.name), self.palette
        is_down = nic is not None and nic.up is False
        style = palette.muted if is_down else palette.strong if nic and nic.kind == "port" else PLAIN
        traffic = (rates.rx_bits, rates.tx_bits, rates.rx_packets + rates.tx_packets) if rates else (None,) * 3
        return [
            [(branch.lines, palette.faint), (printable(branch.name), style), *self._marks(branch)],
            [(printable(role_of(branch, self._session.inventory)), palette.muted)],
            [(link_state(nic), palette.warning if is_down else PLAIN)] if nic else [],
            [(str(nic.mtu), PLAIN)] if nic and nic.mtu else [],
            *(_number(value, palette) for value in traffic),
            _number(rates.drops if rates else None, palette, is_alarming=True),
        ]

    def _marks(self, branch: Branch) -> Line:
        if any(key.section in ("nic", "vf") and key.subject == branch.key for key in self._session.staged.settings):
            return [(" *", self.palette.staged)]
        return [(" !", self.palette.error)] if branch.nic and _has_fault(branch.nic) else []

    def _busiest_port(self) -> int:
        def weight(index: int) -> tuple[bool, float]:
            branch = self._branches[index]
            rates = self._session.rates.nics.get(branch.name)
            return bool(branch.nic and branch.nic.is_hardware), rates.rx_bits + rates.tx_bits if rates else 0

        return max(range(len(self._branches)), key=weight, default=0)


class CpuTable(ItemTable[int]):
    def __init__(self, session: Session, on_move: Callable[[], None], on_open: Callable[[], None]) -> None:
        super().__init__(self._cells, on_move=on_move, on_open=on_open, classes="pane")
        self.busiest_first = False
        self._unknown: set[str] = set()
        self._session = session

    def update_view(self) -> None:
        # Sorted only when asked, so that rows do not move under the cursor.
        is_same = self._session.inventory.topology.online == set(self.items)
        self.show(self.items if is_same else self._sorted(), self._columns_known())
        self.set_title("CPUs · busiest first" if self.busiest_first else "CPUs")

    def switch_order(self) -> None:
        self.busiest_first = not self.busiest_first
        self.show(self._sorted(), self._columns_known(), cursor=0)

    def _columns_known(self) -> list[Column]:
        """Bare metal has no steal, and a guest seldom a frequency."""
        seen = self._session.rates.cpus.values()
        known = {"steal": any(own.steal is not None for own in seen), "GHz": any(own.mhz for own in seen)}
        self._unknown = {heading for heading, is_known in known.items() if not is_known}
        return [column for column in _CPU_COLUMNS if column.heading not in self._unknown]

    def _cells(self, cpu: int) -> list[Line]:
        cells = zip(_CPU_COLUMNS, self._figures(cpu), strict=True)
        return [cell for column, cell in cells if column.heading not in self._unknown]

    def _figures(self, cpu: int) -> list[Line]:
        own, palette = self._session.rates.cpus.get(cpu), self.palette
        name = [(str(cpu), palette.strong)]
        if own is None:
            return [name, *([] for _ in _CPU_COLUMNS[1:])]
        load = own.load or 0
        return [
            name,
            [(level(load), palette.glow(load) if load >= 0.01 else palette.faint), (f"{percent(own.load):>5}", PLAIN)],
            [(percent(own.softirq_load), PLAIN)] if (own.softirq_load or 0) >= 0.005 else _number(0, palette),
            *(_number(rate, palette) for rate in (own.irqs, own.timers, own.ipis, own.net_rx, own.net_tx)),
            *(_number(rate, palette, is_alarming=True) for rate in (own.drops, own.squeezes)),
            [(percent(own.steal), palette.warning)] if (own.steal or 0) >= 0.005 else _number(0, palette),
            [(gigahertz(own.mhz), PLAIN)] if own.mhz else [],
            [(printable(idle_shares(cpu, self._session.rates)), palette.muted)],
        ]

    def _sorted(self) -> list[int]:
        rates = self._session.rates.cpus if self.busiest_first else {}

        def weight(cpu: int) -> tuple[float, ...]:
            own = rates.get(cpu)
            return (-own.drops - own.squeezes, -own.net_rx - own.irqs, -(own.load or 0)) if own else (1,)

        return sorted(sorted(self._session.inventory.topology.online), key=weight)


def _number(value: float | None, palette: Palette, *, is_alarming: bool = False) -> Line:
    """Blank where it is unknown, and a dot for nothing."""
    if value is None:
        return []
    return [(compact(max(value, 1)), palette.error if is_alarming else PLAIN) if value else ("·", palette.faint)]


def _has_fault(nic: Nic) -> bool:
    return nic.is_hot or any(link.is_degraded for link in nic.links)
