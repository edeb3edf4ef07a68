"""The thread that samples the machine."""

import gc
from collections.abc import Callable
from importlib import import_module
from threading import Event, Thread

from tuitune.discover.scope import OVERVIEW
from tuitune.session.session import Session

INTERVALS = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60)
# Rates need two samples, so the second comes early.
_FIRST_WAIT = 0.3


class Sampler:
    def __init__(self, session: Session, interval: float, report: Callable[[Exception | None], object]) -> None:
        self.interval = interval
        self.is_paused = False
        self.is_discovering = True
        self._session = session
        self._report = report
        self._is_stopped = False
        self._changed = Event()
        self._thread = Thread(target=self._run, name="sampler", daemon=True)

    def start(self) -> None:
        if not self._is_stopped:
            self._thread.start()

    def stop(self) -> None:
        self._is_stopped, self.is_discovering = True, False
        self.reschedule()

    def toggle_pause(self) -> None:
        self.is_paused = not self.is_paused
        self.reschedule()

    def slower(self) -> None:
        self.interval = next((step for step in INTERVALS if step > self.interval), self.interval)
        self.reschedule()

    def faster(self) -> None:
        self.interval = next((step for step in reversed(INTERVALS) if step < self.interval), self.interval)
        self.reschedule()

    def reschedule(self) -> None:
        self._changed.set()

    def _wait(self) -> float | None:
        # A rollback's countdown runs on, however seldom the operator wants samples.
        if self._session.seconds_to_confirm is not None:
            return min(self.interval, 1)
        return None if self.is_paused else self.interval

    def _run(self) -> None:
        self._attempt(self._discover)
        # Otherwise the first drag would wait for the planner.
        import_module("tuitune.session.drops")
        # The collector has been off since start-up. Searching all that was loaded would stall a key for 100 ms.
        gc.freeze()
        gc.enable()
        wait: float | None = min(self.interval, _FIRST_WAIT)
        while not self._is_stopped:
            if self._changed.wait(wait):
                self._changed.clear()
            else:
                self._attempt(self._session.tick)
            wait = self._wait()

    def _discover(self) -> None:
        """The first frame shows the topology alone, which is quick to read. This adds the rest."""
        self._session.watch(OVERVIEW)
        _ = self._session.latency, self._session.findings
        self.is_discovering = False

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._report(error)
        else:
            self._report(None)
