"""The progress bar of a move of memory."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from tuitune.settings.move_progress import MoveProgress, observing_moves
from tuitune.wording.progress import move_progress

if TYPE_CHECKING:
    from tuitune.cli.terminal import ProgressBar

_QUIET_SECONDS = 0.2


@contextmanager
def showing_moves() -> Iterator[None]:
    """Most commands move no memory, and are spared the import of Rich."""
    with ExitStack() as stack:

        @cache
        def bar() -> "ProgressBar":
            from tuitune.cli.terminal import ProgressBar  # noqa: PLC0415

            return stack.enter_context(closing(ProgressBar()))

        def show(move: MoveProgress) -> None:
            if move.seconds >= _QUIET_SECONDS and os.isatty(2):
                bar().update(move_progress(move, "Ctrl+C rolls back"))

        with observing_moves(show):
            yield
