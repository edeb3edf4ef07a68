"""What drivers make of a value, beyond the limits that ethtool reports."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Throttle(NamedTuple):
    """What rx-usecs and tx-usecs take: a few modes, and a range of times."""

    modes: Mapping[int, str]
    shortest: int
    longest: int


_IGB = Throttle({0: "no throttling", 1: "dynamic", 3: "dynamic, conservative"}, 10, 10_000)
_IXGBE = Throttle({0: "no throttling", 1: "dynamic"}, 2, 1022)
THROTTLES = {
    "igb": _IGB,
    "igc": _IGB,
    "e1000e": _IGB._replace(modes={**_IGB.modes, 4: "simplified balancing"}),
    "ixgbe": _IXGBE,
    "ixgbevf": _IXGBE,
}
_PAIRING_DRIVERS = ("igb", "igc", "ixgbe", "ixgbevf")

_RING_STEPS = {"igb": 8, "igbvf": 8, "igc": 8, "e1000e": 8, "ixgbe": 8, "ixgbevf": 8, "i40e": 32, "iavf": 32, "ice": 32}
_POWER_OF_TWO_RINGS = ("mlx5_core", "mlx4_en", "mlx4_core", "ena")
_SMALLEST_RING = 64


def usecs_mode(driver: str | None, usecs: int) -> str | None:
    """The mode that a small rx-usecs or tx-usecs selects, or None where it is a time."""
    throttle = THROTTLES.get(driver or "")
    return throttle.modes.get(usecs) if throttle else None


def takes_usecs(driver: str | None, usecs: int) -> bool:
    throttle = THROTTLES.get(driver or "")
    return throttle is None or usecs in throttle.modes or throttle.shortest <= usecs <= throttle.longest


def pairs_its_timers(driver: str | None) -> bool:
    """Whether rx-usecs also governs transmit wherever one IRQ serves both directions."""
    return driver in _PAIRING_DRIVERS


def coalescing_resets(driver: str | None, kernel: str | None, name: str, before: int, after: int) -> bool:
    """Whether the driver restarts the port for this change."""
    if driver == "ixgbe" and name.endswith("usecs"):
        return _ixgbe_band(before) != _ixgbe_band(after)
    release = [int(part) for part in re.findall("[0-9]+", kernel or "")[:2]]
    return driver == "mlx5_core" and name.startswith("adaptive") and release < [6, 12]


def _ixgbe_band(usecs: int) -> int:
    """ixgbe writes descriptors back in batches from 10 µs, and where LRO is on it merges packets from 7 µs."""
    return 2 if usecs == 1 or usecs >= 10 else int(usecs >= 7)


def rounded_ring(driver: str | None, size: int) -> int:
    """The size that the driver would silently use instead."""
    if driver in _POWER_OF_TWO_RINGS:
        return 1 << (size - 1).bit_length()
    step = _RING_STEPS.get(driver or "")
    return max(-(-size // step) * step, _SMALLEST_RING) if step else size
