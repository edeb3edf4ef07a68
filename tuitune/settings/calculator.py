"""How long a NIC should wait before it interrupts, from its speed, MTU and ring."""

import math
from typing import NamedTuple

# Header and checksum (18), preamble (8) and the gap between frames (12).
_OVERHEAD_BYTES = 38
_MINIMUM_FRAME_BYTES = 84


class Window(NamedTuple):
    frame_us: float  # one full frame on the wire
    drain_us: float  # back-to-back minimum frames, until the ring is used up

    @property
    def shortest_us(self) -> float:
        """Any less, and an interrupt cannot cover two full frames."""
        return 2 * self.frame_us

    @property
    def longest_us(self) -> float:
        return self.drain_us

    @property
    def suggested_us(self) -> int | None:
        """A round figure at the window's short end, or None where the ring is too small to leave a window."""
        for step in (10, 1) if self.shortest_us > 10 else (1,):
            usecs = math.ceil(self.shortest_us / step) * step
            if usecs <= self.longest_us:
                return usecs
        return None


def coalescing_window(speed_mbps: int, mtu: int, ring: int) -> Window:
    # Bits over megabits a second are microseconds.
    return Window((mtu + _OVERHEAD_BYTES) * 8 / speed_mbps, ring * _MINIMUM_FRAME_BYTES * 8 / speed_mbps)


def irq_ceiling(usecs: float) -> float:
    """The most interrupts a second that one queue raises with this delay."""
    return 1e6 / usecs
