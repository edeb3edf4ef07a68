"""What sets one NIC driver apart from another."""

import errno
from collections.abc import Mapping
from typing import ClassVar

from tuitune.system.files import os_error


class Driver:
    name: ClassVar[str]
    vf_driver: ClassVar[str]
    ids: ClassVar[tuple[int, int]]
    defaults: ClassVar[Mapping[str, int]]
    max_ring: ClassVar[int]
    max_mtu: ClassVar[int]
    tells_queue_irqs: ClassVar[bool] = False  # over netlink
    keeps_irqs: ClassVar[bool] = False  # when channels change
    resets_irqs_on_open: ClassVar[bool] = False  # so also when rings or the MTU change
    channels_beside_vfs: ClassVar[int | None] = None  # where VFs take their queues from the port's
    spreads_irqs: ClassVar[bool] = True  # one CPU each, rather than the default mask
    refills_rss: ClassVar[bool] = False  # when channels change, even a table that has been set
    coalesces_by_queue: ClassVar[bool] = False

    def control_irq(self, nic: str, pci: str) -> str | None:
        return None

    def queue_irqs(self, nic: str, pci: str, queue: int, channels: int) -> tuple[str, str]:
        """The names of a queue's receive and transmit IRQs, equal where one serves both."""
        return (f"{nic}-TxRx-{queue}",) * 2

    def accept(self, name: str, value: int, channels: int) -> int:
        """The value that the hardware ends up with."""
        return value

    def delay_us(self, values: Mapping[str, int], direction: str) -> float:
        """The least time between two interrupts of a busy queue."""
        return 16 if values.get(f"adaptive-{direction}") else values[f"{direction}-usecs"]


class Mlx5(Driver):
    name = vf_driver = "mlx5_core"
    ids = (0x15B3, 0x1017)
    defaults: ClassVar[Mapping[str, int]] = {
        "adaptive-rx": 1,
        "rx-usecs": 8,
        "rx-frames": 128,
        "rx-ring": 1024,
        "adaptive-tx": 1,
        "tx-usecs": 8,
        "tx-frames": 128,
        "tx-ring": 1024,
    }
    max_ring = 8192
    max_mtu = 9978
    tells_queue_irqs = keeps_irqs = coalesces_by_queue = True

    def control_irq(self, nic: str, pci: str) -> str:
        return f"mlx5_async0@pci:{pci}"

    def queue_irqs(self, nic: str, pci: str, queue: int, channels: int) -> tuple[str, str]:
        return (f"mlx5_comp{queue}@pci:{pci}",) * 2

    def accept(self, name: str, value: int, channels: int) -> int:
        if name.endswith("usecs") and value > 4095:
            raise os_error(errno.ERANGE)
        if name.endswith("ring"):
            if value < 64:
                raise os_error(errno.EINVAL)
            return 1 << (value - 1).bit_length()
        return value


class Igb(Driver):
    name, vf_driver = "igb", "igbvf"
    ids = (0x8086, 0x10C9)
    defaults: ClassVar[Mapping[str, int]] = {"rx-usecs": 3, "tx-usecs": 0, "rx-ring": 256, "tx-ring": 256}
    max_ring = 4096
    max_mtu = 9216
    spreads_irqs = False
    refills_rss = True
    channels_beside_vfs = 2
    _MOST_UNPAIRED = 4

    def control_irq(self, nic: str, pci: str) -> str:
        return nic

    def queue_irqs(self, nic: str, pci: str, queue: int, channels: int) -> tuple[str, str]:
        if channels > self._MOST_UNPAIRED:
            return super().queue_irqs(nic, pci, queue, channels)
        return f"{nic}-rx-{queue}", f"{nic}-tx-{queue}"

    def accept(self, name: str, value: int, channels: int) -> int:
        if name.endswith("usecs") and not (value in (0, 1, 3) or 10 <= value <= 10_000):
            raise os_error(errno.EINVAL)
        if name == "tx-usecs" and value and channels > self._MOST_UNPAIRED:
            raise os_error(errno.EINVAL)
        return -(-max(value, 64) // 8) * 8 if name.endswith("ring") else value

    def delay_us(self, values: Mapping[str, int], direction: str) -> float:
        value = values[f"{direction}-usecs"]
        return {1: 14, 3: 50}.get(value, value)


class Bnxt(Driver):
    name = vf_driver = "bnxt_en"
    ids = (0x14E4, 0x1750)
    defaults: ClassVar[Mapping[str, int]] = {
        "adaptive-rx": 0,
        "rx-usecs": 10,
        "rx-frames": 15,
        "rx-ring": 511,
        "tx-usecs": 28,
        "tx-frames": 30,
        "tx-ring": 511,
    }
    max_ring = 2047
    max_mtu = 9500
    tells_queue_irqs = resets_irqs_on_open = True


DRIVERS = {driver.name: driver for driver in (Mlx5(), Igb(), Bnxt())}
