"""Where NIC drivers differ: how they name their IRQs, and what they make of a value. A driver is one row."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from tuitune.model.devices import Direction
from tuitune.model.ethtool import FIELDS, Field
from tuitune.model.host import kernel_release

_SMALLEST_RING = 64


class Naming(NamedTuple):
    template: str  # {queue} is digits, {nic} an interface's name when the IRQ was requested, {any} any text
    direction: Direction | None = None
    numbering: Literal["from zero", "from one", "in twos", "transmit, then receive"] = "from zero"
    is_vague: bool = False  # other devices name their IRQs like this too
    driver: str | None = None  # of the row that it is in


class Throttle(NamedTuple):
    """What rx-usecs and tx-usecs take: a few modes, and a range of times."""

    modes: Mapping[int, str]
    shortest: int
    longest: int

    def takes(self, usecs: int) -> bool:
        return usecs in self.modes or self.shortest <= usecs <= self.longest


class Driver(NamedTuple):
    irq_names: tuple[Naming, ...] = ()  # beside the common ones
    control_words: tuple[str, ...] = ()  # a name that holds one is no data queue's
    prefixes_irq_names: bool = False  # with the driver's own, as in ice-eth0-TxRx-0
    longest_irq_name: int | None = None  # it cuts a prefixed name off here, and the queue's number with it
    shared_irq_suffix: str | None = None  # of the one IRQ that serves all queues
    device_prefix: str | None = None  # it names IRQs after the device, not the interface
    counts_from_one: bool = False  # under every name, with vector 0 for control
    keeps_spare_irqs: bool = False  # those of channels that are no longer in use
    needs_netlink: Callable[[str, Direction | None], bool] | None = None  # whether this IRQ's name may mislead

    throttle: Throttle | None = None
    pairs_timers: bool = False  # rx-usecs also governs transmit wherever one IRQ serves both directions
    refuses_delay_while_adaptive: bool = False
    restarts_for: Callable[[Field, int, int, str | None], bool] | None = None  # a coalescing change, on a kernel
    ring_step: int | Literal["power of two"] | None = None
    tags_vfs_in_switchdev: bool = True


def _ixgbe_restarts(field: Field, before: int, after: int, kernel: str | None) -> bool:
    def band(usecs: int) -> int:
        """It writes descriptors back in batches from 10 µs, and where LRO is on it merges packets from 7 µs."""
        return 2 if usecs == 1 or usecs >= 10 else int(usecs >= 7)

    return field.role == "delay" and band(before) != band(after)


def _mlx5_restarts(field: Field, before: int, after: int, kernel: str | None) -> bool:
    return field.role == "switch" and kernel_release(kernel) < (6, 12)


_IGB = Throttle({0: "no throttling", 1: "dynamic", 3: "dynamic, conservative"}, 10, 10_000)
_IXGBE = Throttle({0: "no throttling", 1: "dynamic"}, 2, 1022)
_I40E = Driver(prefixes_irq_names=True, refuses_delay_while_adaptive=True, ring_step=32)

DRIVERS = {
    # It numbers separate receive and transmit vectors in one run.
    "bnxt_en": Driver(needs_netlink=lambda name, direction: direction is not None),
    "e1000e": Driver(throttle=_IGB._replace(modes={**_IGB.modes, 4: "simplified balancing"}), ring_step=8),
    "ena": Driver(control_words=("-mgmnt",), ring_step="power of two"),
    "gve": Driver((Naming("gve-ntfy-blk{queue}@{any}", numbering="transmit, then receive"),)),
    "hns3": Driver((Naming("hns3-{any}-TxRx-{queue}", numbering="in twos"),)),
    "i40e": _I40E._replace(control_words=(":fdir", ":misc")),
    "i40evf": Driver(prefixes_irq_names=True),
    "iavf": _I40E._replace(control_words=(":mbx",), longest_irq_name=24),
    "ice": _I40E._replace(control_words=(":ctrl", ":misc")),
    "idpf": _I40E._replace(irq_names=(Naming("idpf-{any}-TxRx-{queue}"),), control_words=("Mailbox",), ring_step=None),
    "igb": Driver(throttle=_IGB, pairs_timers=True, ring_step=8),
    "igbvf": Driver(ring_step=8),
    "igc": Driver(throttle=_IGB, pairs_timers=True, ring_step=8),
    "ionic": Driver((Naming("ionic-{nic}-L0-rx{queue}"), Naming("ionic-{nic}-L0-tx{queue}", "tx"))),
    "ixgbe": Driver(throttle=_IXGBE, pairs_timers=True, restarts_for=_ixgbe_restarts, ring_step=8),
    "ixgbevf": Driver(throttle=_IXGBE, pairs_timers=True, ring_step=8),
    "mana": Driver((Naming("mana_q{queue}@{any}"),), control_words=("mana_hwc",)),
    "mlx4_core": Driver(
        (Naming("mlx4-{queue}@{any}", numbering="from one"), Naming("mlx4-comp-{queue}@{any}")),
        # It deals its vectors out as it likes.
        needs_netlink=lambda name, direction: name.startswith("mlx4-"),
        ring_step="power of two",
    ),
    "mlx4_en": Driver(needs_netlink=lambda name, direction: name.startswith("mlx4-"), ring_step="power of two"),
    "mlx5_core": Driver(
        (Naming("mlx5_comp{queue}@{any}"), Naming("mlx5_comp{queue}"), Naming("mlx5_combined{queue}@{any}")),
        keeps_spare_irqs=True,
        restarts_for=_mlx5_restarts,
        ring_step="power of two",
        tags_vfs_in_switchdev=False,
    ),
    "tg3": Driver((Naming("{nic}-txrx-{queue}"),), counts_from_one=True),
    "vif": Driver(device_prefix="vif"),
    "virtio_net": Driver(
        (Naming("virtio{any}-input.{queue}", "rx"), Naming("virtio{any}-output.{queue}", "tx")),
        control_words=("-config",),
        shared_irq_suffix="-virtqueues",
        device_prefix="virtio",
        keeps_spare_irqs=True,
    ),
}

# An IRQ's driver may be unknown, so every name is tried on every IRQ, and the first that matches wins.
NAMINGS = (
    Naming("{nic}-TxRx-{queue}"),
    *(naming._replace(driver=name) for name, driver in DRIVERS.items() for naming in driver.irq_names),
    Naming("{nic}-Tx-Rx-{queue}"),
    Naming("{nic}-rxtx-{queue}"),
    Naming("{nic}-fp-{queue}"),
    Naming("{nic}-rx-{queue}", "rx"),
    Naming("{nic}-tx-{queue}", "tx"),
    Naming("{nic}-Rx-{queue}", "rx"),
    Naming("{nic}-Tx-{queue}", "tx"),
    Naming("{nic}:rx-{queue}", "rx"),
    Naming("{nic}:tx-{queue}", "tx"),
    Naming("{nic}-q{queue}-rx", "rx"),
    Naming("{nic}-q{queue}-tx", "tx"),
    Naming("{nic}-q{queue}", is_vague=True),
    Naming("{nic}-Rx{queue}", is_vague=True),
    Naming("{nic}-rxq{queue}", "rx", is_vague=True),
    Naming("{nic}-rx{queue}", "rx", is_vague=True),
    Naming("{nic}-tx{queue}", "tx", is_vague=True),
    Naming("{nic} (queue {queue})", is_vague=True),
    Naming("{nic}-{queue}", is_vague=True),
)
CONTROL_WORDS = ("-xdp-", "async", "ocrdma", *sorted({word for row in DRIVERS.values() for word in row.control_words}))

_ANY_OTHER = Driver()


def driver_named(name: str | None) -> Driver:
    return DRIVERS.get(name or "", _ANY_OTHER)


def usecs_mode(driver: str | None, usecs: int) -> str | None:
    """The mode that a small rx-usecs or tx-usecs selects, or None where it is a time."""
    throttle = driver_named(driver).throttle
    return throttle.modes.get(usecs) if throttle else None


def coalescing_resets(driver: str | None, kernel: str | None, name: str, before: int, after: int) -> bool:
    """Whether the driver restarts the port for this change."""
    restarts_for = driver_named(driver).restarts_for
    return restarts_for is not None and restarts_for(FIELDS[name], before, after, kernel)


def rounded_ring(driver: str | None, size: int) -> int:
    """The size that the driver would silently use instead."""
    step = driver_named(driver).ring_step
    if step == "power of two":
        return 1 << (size - 1).bit_length()
    return max(-(-size // step) * step, _SMALLEST_RING) if step else size
