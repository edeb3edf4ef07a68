"""Each CPU's share of the network's work, and how deeply it sleeps."""

from collections.abc import Sequence

from tuitune.model.text import printable
from tuitune.ui.tabs.devices.table import Column, Table
from tuitune.ui.toolkit.lines import PLAIN, Line, level
from tuitune.wording.facts import idle_shares, percent


class Cpus(Table):
    cpus: Sequence[int] = ()
    busiest_first = False

    @property
    def chosen(self) -> int | None:
        return self.cpus[self.cursor] if self.cpus else None

    def update_view(self) -> None:
        online = self.session.inventory.topology.online
        # Sorted only when asked, so that rows do not move under the cursor.
        if len(online) != len(self.cpus) or not online.issuperset(self.cpus):
            self._sort()
        else:
            self.redraw()

    def switch_order(self) -> None:
        self.busiest_first = not self.busiest_first
        self._sort()
        self.move_to(0)

    def columns(self) -> Sequence[Column]:
        return (
            Column("CPU", 4),
            Column("load", 6),
            Column("softirq", 7, 1),
            Column("irq/s", 5),
            Column("NET_RX", 6, 1),
            Column("NET_TX", 6, 4),
            Column("drops", 5, 2),
            Column("squeezes", 8, 2),
            Column("idle", 13, 3, is_number=False, grows=True),
        )

    def cells(self, index: int) -> Sequence[Line]:
        cpu, palette = self.cpus[index], self.palette
        own = self.session.rates.cpus.get(cpu)
        name = [(str(cpu), palette.strong)]
        if own is None:
            return [name, *([] for _ in self.columns()[1:])]
        load = own.load or 0
        return (
            name,
            [(level(load), palette.glow(load) if load >= 0.01 else palette.faint), (f"{percent(own.load):>5}", PLAIN)],
            [(percent(own.softirq_load), PLAIN)] if (own.softirq_load or 0) >= 0.005 else self.number(0),
            *map(self.number, (own.irqs, own.net_rx, own.net_tx)),
            self.number(own.drops, is_alarming=True),
            self.number(own.squeezes, is_alarming=True),
            [(printable(idle_shares(cpu, self.session.rates)), palette.muted)],
        )

    def _sort(self) -> None:
        rates = self.session.rates.cpus if self.busiest_first else {}

        def weight(cpu: int) -> tuple[float, ...]:
            own = rates.get(cpu)
            return (-own.drops - own.squeezes, -own.net_rx - own.irqs, -(own.load or 0)) if own else (1,)

        self.cpus = sorted(sorted(self.session.inventory.topology.online), key=weight)
        self.show(self.cpus)
