"""Counters as functions of the clock, so that reading one costs the same whenever it was last read."""

from math import cos

# How long a simulated machine has been up when its clock reads zero.
UPTIME = 7200.0

_SLOW, _FAST = 0.55, 1.9  # radians a second


class Counter:
    """Rises at `rate` a second, give or take the share `jitter`. Counters of one `phase` rise and fall together."""

    __slots__ = ("_base", "_jitter", "_phase", "rate")

    def __init__(self, start: float = 0.0) -> None:
        self.rate = 0.0
        self._base = start
        self._jitter = 0.0
        self._phase = 0

    def at(self, now: float) -> float:
        if not self.rate:
            return self._base
        ripple = 0.6 * cos(_SLOW * now + self._phase) / _SLOW + 0.4 * cos(_FAST * now + 2.3 * self._phase) / _FAST
        return self._base + self.rate * (now - self._jitter * ripple)

    def set(self, now: float, rate: float, jitter: float = 0.0, phase: int = 0) -> None:
        if (rate, jitter, phase) != (self.rate, self._jitter, self._phase):
            reached = self.at(now)
            self.rate, self._jitter, self._phase, self._base = rate, jitter, phase, 0.0
            # A hair more, so that rounding never makes a counter fall.
            self._base = reached - self.at(now) + 1e-6
