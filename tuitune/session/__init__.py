"""Sampling, staging, undo and apply, without any interface."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuitune.session.session import Session

__all__ = ["Session"]


def __getattr__(name: str) -> Any:
    """A Session samples, which loads numpy. The commands that only write import `tuner` and must not pay for that."""
    if name != "Session":
        raise AttributeError(name)
    from tuitune.session.session import Session

    return Session
