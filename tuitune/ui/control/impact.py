"""The machine's totals just before the last apply or revert, and since."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from tuitune.model.inventory import Inventory
from tuitune.model.rates import Rates

_SAMPLES = 5


class Totals(NamedTuple):
    interrupts: float
    packets: float
    softirq_load: float  # in cores
    drops: float


class Impact:
    def __init__(self) -> None:
        self.event = ""
        self.samples_since: int | None = None
        self.before: Totals | None = None
        self.last_before: tuple[Inventory, Rates] | None = None
        self._recent: deque[tuple[Inventory, Rates]] = deque(maxlen=_SAMPLES)

    def add(self, inventory: Inventory, rates: Rates) -> None:
        if self.samples_since is not None:
            self.samples_since += 1
        # The first sample after a change spans it.
        if rates.seconds and self.samples_since != 1:
            self._recent.append((inventory, rates))

    def mark(self, event: str) -> None:
        self.event, self.samples_since, self.before = event, 0, self.after
        self.last_before = self._recent[-1] if self._recent else None
        self._recent.clear()

    @property
    def after(self) -> Totals | None:
        samples: Sequence[Totals] = [_totals(*sample) for sample in self._recent]
        return Totals(*map(fmean, zip(*samples, strict=True))) if samples else None


def _totals(inventory: Inventory, rates: Rates) -> Totals:
    # A bond or a bridge would count its ports' packets again.
    ports = [seen for name, seen in rates.nics.items() if name in inventory.queues]
    cpus = rates.cpus.values()
    return Totals(
        sum(rates.irqs.values()),
        sum(port.rx_packets + port.tx_packets for port in ports),
        sum(cpu.softirq_load or 0 for cpu in cpus),
        sum(port.drops for port in ports) + sum(cpu.drops for cpu in cpus),
    )
