"""A NIC's port: its queues and their IRQs, and what ethtool can change."""

import errno
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.simulator.kernel.core import Core
from tuitune.simulator.kernel.drivers import DRIVERS
from tuitune.simulator.kernel.irqs import Irq
from tuitune.simulator.kernel.pci import Function, Slot
from tuitune.simulator.kernel.sysfs import Attribute, Entries, Later
from tuitune.system.files import os_error
from tuitune.system.network import Ethtool, QueueIrq

_RSS_SIZE = 128
_COALESCING = ("adaptive-rx", "adaptive-tx", "rx-usecs", "tx-usecs", "rx-frames", "tx-frames")


class Card(NamedTuple):
    driver: str = "mlx5_core"
    speed: int = 25_000  # Mb/s
    channels: int = 8
    max_channels: int | None = None
    mtu: int = 1500
    node: int = -1
    slot: Slot = Slot()
    celsius: int | None = None
    total_vfs: int = 0
    switchdev: bool = False
    # What the host pays, in microseconds of softirq time.
    cost_per_irq: float = 1.5
    cost_per_frame: float = 0.3


class CoreWithPorts(Core):
    ports: dict[str, "Port"]


class Port:
    def __init__(self, kernel: CoreWithPorts, name: str, function: Function, card: Card) -> None:
        self.name = name
        self.function = function
        self.card = card
        self.driver = DRIVERS[card.driver]
        self.values = {**self.driver.defaults, "combined": card.channels}
        self.queues: list[tuple[Irq, Irq]] = []  # receive and transmit
        self._kernel = kernel
        self._network = kernel.system.network
        self._rps: dict[int, CpuSet] = {}
        self._xps: dict[int, CpuSet] = {}
        self._is_rss_set = False
        self.netdev = kernel.netdevs.add(
            name, device=function.path, mtu=card.mtu, max_mtu=self.driver.max_mtu, speed=card.speed
        )
        self.netdev.reopen = self._reopen
        ring = self.driver.max_ring
        self._limits = {"combined": card.max_channels or card.channels, "rx-ring": ring, "tx-ring": ring}
        kernel.ports[name] = self
        if card.celsius is not None:
            sensor: Entries = {
                "name": "mlx5",
                "temp1_input": card.celsius * 1000,
                "temp1_crit": 105_000,
                "temp1_label": "asic",
            }
            kernel.files.mount(f"{function.path}/hwmon/hwmon{self.netdev.index}", sensor)
        self._open_channels()

    def remove(self) -> None:
        self.queues = []
        self._publish()
        del self._kernel.ports[self.name], self._kernel.system.network.known_ethtool[self.name]
        self._kernel.netdevs.remove(self.name)

    def set_ethtool(self, values: Mapping[str, int]) -> None:
        if not values.keys() <= self.values.keys():
            raise os_error(errno.EOPNOTSUPP)
        if values.get("combined") == 0 or any(value > self._limits.get(name, value) for name, value in values.items()):
            raise os_error(errno.EINVAL)
        if self._is_rss_set and values.get("combined", _RSS_SIZE) <= max(self._network.known_rss_tables[self.name]):
            raise os_error(errno.EINVAL)
        accepted = {name: self.driver.accept(name, value, self.values["combined"]) for name, value in values.items()}
        changed = {name for name, value in accepted.items() if value != self.values[name]}
        self.values.update(accepted)
        if accepted.keys() & _COALESCING:
            self._share_coalescing()
        if "combined" in changed:
            self._open_channels()
        elif changed & {"rx-ring", "tx-ring"}:
            self._reopen()
        self._publish()

    def set_queue_coalescing(self, queue: int, values: Mapping[str, int]) -> None:
        if (self.name, queue) not in self._network.known_queue_coalescing:
            raise os_error(errno.EOPNOTSUPP)
        self._network.known_queue_coalescing[self.name, queue].update(values)
        if queue == 0:  # the port reports its first queue's
            self.values.update(values)
            self._publish()

    def set_rss_table(self, table: Sequence[int]) -> None:
        if table and (len(table) != _RSS_SIZE or max(table) >= self.values["combined"]):
            raise os_error(errno.EINVAL)
        self._is_rss_set = bool(table)
        self._network.known_rss_tables[self.name] = list(table) or self._even_rss_table()

    def make_room_for_vfs(self, count: int) -> None:
        """Such a driver starts afresh with as many channels as are left, also when the VFs go."""
        if left := self.driver.channels_beside_vfs:
            most = self.card.max_channels or self.card.channels
            self.values["combined"] = min(most, left) if count else most
            self._limits = {**self._limits, "combined": self.values["combined"]}
            self._open_channels()

    def set_link(self, up: bool) -> None:
        self.netdev.up = up
        if up:
            self._reopen()

    def _even_rss_table(self) -> list[int]:
        return [place % self.values["combined"] for place in range(_RSS_SIZE)]

    def _share_coalescing(self) -> None:
        shared = {name: self.values.get(name, 0) for name in _COALESCING}
        for queue in range(self.values["combined"]) if self.driver.coalesces_by_queue else ():
            self._network.known_queue_coalescing[self.name, queue] = dict(shared)

    def _reopen(self) -> None:
        if self.driver.resets_irqs_on_open:
            for queue, irqs in enumerate(self.queues):
                for irq in irqs:
                    self._kernel.irqs.set_affinity(irq, self._first_cpus(queue))

    def _first_cpus(self, queue: int) -> CpuSet:
        """The card's own node comes first."""
        cpus = self._kernel.cpus
        near = cpus.on_node(self.card.node)
        order = [*sorted(near), *sorted(cpus.online - near)]
        return frozenset({order[queue % len(order)]})

    def _open_channels(self) -> None:
        channels, address = self.values["combined"], self.function.address
        if not self.driver.keeps_irqs:
            self._kernel.pci.free_irqs(self.function)
        existing = {irq.name: irq for irq in self.function.irqs}

        def request(name: str, queue: int | None) -> Irq:
            if name not in existing:
                cpus = self._first_cpus(queue) if queue is not None and self.driver.spreads_irqs else None
                existing[name] = self._kernel.pci.request_irq(self.function, name, cpus)
            return existing[name]

        if control := self.driver.control_irq(self.name, address):
            request(control, None)
        names = [self.driver.queue_irqs(self.name, address, queue, channels) for queue in range(channels)]
        self.queues = [(request(rx, queue), request(tx, queue)) for queue, (rx, tx) in enumerate(names)]
        self._rps = {queue: cpus for queue, cpus in self._rps.items() if queue < channels}
        self._xps = {queue: self._first_cpus(queue) for queue in range(channels) if self.driver.spreads_irqs}
        if self.driver.refills_rss or not self._is_rss_set:
            self._network.known_rss_tables[self.name] = self._even_rss_table()
        self._share_coalescing()
        self._kernel.files.remove(f"{self.netdev.path}/queues")
        self._kernel.files.mount(self.netdev.path, {"queues": Later(self._queue_directories)})
        self._publish()

    def _publish(self) -> None:
        network = self._network
        network.known_ethtool[self.name] = Ethtool(dict(self.values), self._limits)
        network.known_queue_irqs = [link for link in network.known_queue_irqs if link.nic != self.name] + [
            QueueIrq(self.name, queue, direction, irq.number)
            for queue, irqs in enumerate(self.queues if self.driver.tells_queue_irqs else ())
            for direction, irq in zip(("rx", "tx"), irqs, strict=True)
        ]

    def _queue_directories(self) -> Entries:
        directories: dict[str, Entries] = {}
        for queue in range(len(self.queues)):
            rps = Attribute(partial(self._show_mask, self._rps, queue), partial(self._store_rps, queue))
            xps = Attribute(partial(self._show_xps, queue), partial(self._store_xps, queue))
            directories |= {f"rx-{queue}": {"rps_cpus": rps}, f"tx-{queue}": {"xps_cpus": xps}}
        return directories

    def _show_mask(self, masks: dict[int, CpuSet], queue: int) -> str:
        return self._kernel.cpus.mask(masks.get(queue, frozenset()))

    def _show_xps(self, queue: int) -> str:
        self._need_several_queues()
        return self._show_mask(self._xps, queue)

    def _store_xps(self, queue: int, text: str) -> None:
        self._need_several_queues()
        self._xps[queue] = self._kernel.cpus.parse_mask(text) & self._kernel.cpus.online

    def _store_rps(self, queue: int, text: str) -> None:
        cpus = self._kernel.cpus
        asked = cpus.parse_mask(text)
        if asked and asked <= cpus.isolated:
            raise os_error(errno.EINVAL)
        self._rps[queue] = (asked - cpus.isolated) & cpus.online

    def _need_several_queues(self) -> None:
        if self._limits["combined"] == 1:
            raise os_error(errno.ENOENT)
