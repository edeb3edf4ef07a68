"""The recent rates and loads of each hop, for sparklines. Waits are under ("wait", TID) and ("vm-wait", PID)."""

from collections.abc import Mapping, Sequence

from tuitune.model.inventory import HopKey

LENGTH = 60


class History:
    """A quiet hop takes no room and no time. Entries are replaced whole, so another thread may read at any moment."""

    def __init__(self) -> None:
        self._ticks = 0
        self._series: dict[HopKey, tuple[int, tuple[float, ...]]] = {}

    def of(self, key: HopKey) -> Sequence[float]:
        """Oldest first, and of the same length for every hop."""
        last, values = self._series.get(key, (0, ()))
        length = min(self._ticks, LENGTH)
        padded = (0.0,) * length + values + (0.0,) * min(self._ticks - last, LENGTH)
        return padded[len(padded) - length :]

    def hops(self) -> list[HopKey]:
        """Those that have been at work lately."""
        return list(self._series)

    def record(self, values: Mapping[HopKey, float]) -> None:
        tick = self._ticks + 1
        for key, value in values.items():
            if value:
                last, earlier = self._series.get(key, (self._ticks, ()))
                self._series[key] = tick, (earlier + (0.0,) * (self._ticks - last) + (value,))[-LENGTH:]
        self._ticks = tick
        if tick % LENGTH == 0:
            self._series = {key: series for key, series in self._series.items() if tick - series[0] < LENGTH}

    def forget(self, key: HopKey) -> None:
        self._series.pop(key, None)
