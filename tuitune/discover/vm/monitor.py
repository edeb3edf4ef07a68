"""When to ask a QEMU's monitor for its threads. It serves one client, and its owner's commands wait meanwhile."""

from collections.abc import Sequence

from tuitune.model.tasks import Thread
from tuitune.system.base import System
from tuitune.system.services import QemuThreads

_FIRST_DELAY = 1.0
_LONGEST_DELAY = 120.0
# For a command that names this VM and will have no later tick.
_PATIENT_PAUSES = (0.1, 0.2, 0.4)
_MAX_SOCKETS = 3


class MonitorQuestion:
    def __init__(self, system: System, pid: int) -> None:
        self.answer = QemuThreads({}, {})
        self._system = system
        self._pid = pid
        self._present: set[tuple[int, int]] = set()
        self._delay = _FIRST_DELAY
        self._next: float | None = None

    @property
    def is_due(self) -> bool:
        return self._next is None or self._system.now() >= self._next

    def cleared(self, threads: Sequence[Thread]) -> set[int]:
        """Those that the last answer speaks for."""
        return {thread.tid for thread in threads if (thread.tid, thread.started) in self._present}

    def ask(self, sockets: Sequence[str], threads: Sequence[Thread], *, patient: bool) -> None:
        """The delay also grows after an answer, or short-lived workers without names would cause a question a tick."""
        pauses = list(_PATIENT_PAUSES if patient and self._next is None else ())
        while not self._try(sockets, threads) and pauses:
            self._system.sleep(pauses.pop(0))
        self._next = self._system.now() + self._delay
        self._delay = min(2 * self._delay, _LONGEST_DELAY)

    def _try(self, sockets: Sequence[str], threads: Sequence[Thread]) -> bool:
        tids = {thread.tid for thread in threads}
        for path in sockets[:_MAX_SOCKETS]:
            answer = self._system.services.qemu_threads(self._pid, path)
            # A QEMU in another pid namespace answers with ids that mean nothing here.
            if answer and {*answer.vcpus.values(), *answer.iothreads.values()} <= tids:
                self.answer = answer
                self._present = {(thread.tid, thread.started) for thread in threads}
                return True
        return False
