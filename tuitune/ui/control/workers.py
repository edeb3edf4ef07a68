"""Blocking work in other threads, and the lock that lets one operation at a time change the machine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from threading import Event, Thread
from typing import TypeVar

from tuitune.model.errors import TuituneError
from tuitune.model.text import counted
from tuitune.wording.progress import Progress

Result = TypeVar("Result")
Callback = Callable[[], object]


class OperationKind(Enum):
    CHECK = "Checking"
    APPLY = "Applying"
    REAPPLY = "Reapplying"
    REVERT = "Reverting"
    CONFIRM = "Confirming"
    TRIAL = "Trial"


@dataclass
class Operation:
    """Its work may set `progress`, and may end early once it is `cancelled`."""

    kind: OperationKind
    progress: Progress | None = None
    can_cancel: bool = False  # with a key, from any tab
    cancelled: Event = field(default_factory=Event)

    @property
    def status(self) -> str:
        if self.kind is OperationKind.TRIAL:
            # Nobody knows how many runs it will take.
            return f"Trial: {counted(self.progress.done if self.progress else 0, 'run')} done, T shows it"
        return str(self.kind.value)

    @property
    def moves_memory(self) -> bool:
        return self.progress is not None and self.kind is not OperationKind.TRIAL

    @property
    def why_wait(self) -> str:
        if self.kind is OperationKind.TRIAL:
            return "Wait for the trial, or stop it: T shows it"
        return f"Wait: {self.kind.value.lower()}"


class Workers:
    """`then` or `otherwise` runs on the app's thread, and `on_change` after it."""

    def __init__(self, call_later: Callable[[Callback], object], on_change: Callback) -> None:
        self.pending = 0
        self.operation: Operation | None = None  # holds the lock
        self._call_later, self._on_change = call_later, on_change
        self._writer = ThreadPoolExecutor(1, "writer")

    def start(
        self,
        work: Callable[[], Result],
        then: Callable[[Result], object],
        otherwise: Callable[[TuituneError], object],
        *,
        must_finish: bool = False,
    ) -> None:
        """Quitting waits only for work that `must_finish`."""

        def run() -> None:
            outcome: Callback
            try:
                outcome = partial(then, work())
            except TuituneError as error:
                outcome = partial(otherwise, error)
            except Exception as error:
                outcome = partial(_crash, error)
            self._call_later(partial(self._finish, outcome))

        self.pending += 1
        if must_finish:
            self._writer.submit(run)
        else:
            Thread(target=run, daemon=True).start()

    def start_exclusive(
        self,
        operation: Operation,
        work: Callable[[], Result],
        then: Callable[[Result], object],
        otherwise: Callable[[TuituneError], object],
    ) -> None:
        """Holds the lock until the work has ended. While another holds it, `otherwise` is told so."""
        if self.operation:
            otherwise(TuituneError(self.operation.why_wait))
            return

        def release(callback: Callable[..., object], outcome: object) -> None:
            self.operation = None
            callback(outcome)

        self.operation = operation
        self.start(work, partial(release, then), partial(release, otherwise), must_finish=True)

    def report(self, operation: Operation, progress: Progress) -> None:
        """From any thread."""
        operation.progress = progress
        self._call_later(self._on_change)

    def wait(self) -> None:
        self._writer.shutdown()

    def _finish(self, outcome: Callback) -> None:
        self.pending -= 1
        outcome()
        self._on_change()


def _crash(error: Exception) -> None:
    raise error
