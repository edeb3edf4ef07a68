"""Moving memory is the one write that takes minutes. Whoever started the apply or the revert can follow it here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tuitune.model.errors import TuituneError


class MoveProgress(NamedTuple):
    doing: str  # safe to print: "moving pg's memory to node 1"
    done: int  # bytes
    total: int
    seconds: float  # so far
    can_cancel: bool  # not while it goes back


class CancelledError(TuituneError):
    """An observer raises this to end a move that `can_cancel`. The apply then rolls back."""


Observer = Callable[[MoveProgress], None]

_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observing_moves(observer: Observer) -> Iterator[None]:
    """For the moves that this thread makes meanwhile."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def report_move(progress: MoveProgress) -> None:
    if observer := _observer.get():
        observer(progress)
