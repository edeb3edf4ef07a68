"""How long a NIC should wait before it interrupts, from its speed, MTU and ring."""

import math
from typing import NamedTuple

from tuitune.model.devices import Nic
from tuitune.model.drivers import driver_named, usecs_mode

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
    def is_open(self) -> bool:
        """False where the ring is too small."""
        return self.round_figure() is not None

    def round_figure(self, at_least: float = 0) -> int | None:
        """At the window's short end."""
        least = max(self.shortest_us, at_least)
        figures = (math.ceil(least / step) * step for step in ((10, 1) if least > 10 else (1,)))
        return next((usecs for usecs in figures if usecs <= self.longest_us), None)


def coalescing_window(speed_mbps: int, mtu: int, ring: int) -> Window:
    # Bits over megabits a second are microseconds.
    return Window((mtu + _OVERHEAD_BYTES) * 8 / speed_mbps, ring * _MINIMUM_FRAME_BYTES * 8 / speed_mbps)


def irq_ceiling(usecs: float) -> float:
    """The most interrupts a second that one queue raises with this delay."""
    return 1e6 / usecs


def fixed_delay(nic: Nic, direction: str) -> int | None:
    """None where the driver chooses, or has no such setting."""
    usecs = nic.ethtool.get(f"{direction}-usecs")
    is_chosen = nic.ethtool.get(f"adaptive-{direction}") or (usecs and usecs_mode(nic.driver, usecs))
    return None if is_chosen else usecs


def shortest_delay(nic: Nic) -> int:
    """Below it, some drivers have modes."""
    throttle = driver_named(nic.driver).throttle
    return throttle.shortest if throttle else 1


def saving_delay(window: Window, nic: Nic, direction: str, busiest_rate: float) -> int | None:
    """A delay in the window that cannot raise the rate of interrupts. None if there is none, or it has one already."""
    present = fixed_delay(nic, direction)
    if present is None:
        # What the driver chooses shows only in the rate.
        return window.round_figure(max(1e6 / busiest_rate, shortest_delay(nic))) if busiest_rate else None
    return window.round_figure(shortest_delay(nic)) if present < window.shortest_us else None
