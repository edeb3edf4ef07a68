"""Taking turns, so that a tick costs the same on a machine of any size."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


class RoundRobin:
    def __init__(self, size: int) -> None:
        self._size = size
        self._next = 0

    def take(self, items: Sequence[Item]) -> Sequence[Item]:
        if len(items) <= self._size:
            return items
        start = self._next % len(items)
        self._next = start + self._size
        return [*items[start : self._next], *items[: max(0, self._next - len(items))]]
