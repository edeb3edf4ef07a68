"""Keeps a watch from fighting the kernel over where pages lie. Each move is costly."""

from tuitune.settings.change import Change, Phase
from tuitune.settings.knobs.base import Knob
from tuitune.system.base import System

_FIRST_WAIT_SECONDS = 60.0
_GROWTH = 4


class MovePace:
    def __init__(self, system: System) -> None:
        self._system = system
        self._moves: dict[Knob, tuple[float, float]] = {}  # when each was last made, and the wait after that

    def allows(self, change: Change) -> bool:
        """Counts the move that it allows."""
        if change.phase != Phase.MEMORY:
            return True
        now = self._system.now()
        then, wait = self._moves.get(change.knob, (now, 0.0))
        if now < then + wait:
            return False
        self._moves = {knob: move for knob, move in self._moves.items() if not knob.is_gone(self._system)}
        self._moves[change.knob] = now, wait * _GROWTH or _FIRST_WAIT_SECONDS
        return True
