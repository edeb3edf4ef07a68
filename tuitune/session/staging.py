"""The staged layout and the edits that led to it."""

from tuitune.model.layout import Layout

_EDITS_KEPT = 200


class Staging:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._earlier: list[Layout] = []
        self._later: list[Layout] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._later)

    def edit(self, layout: Layout) -> None:
        if layout != self.layout:
            self._earlier = [*self._earlier[-_EDITS_KEPT:], self.layout]
            self._later = []
            self.layout = layout

    def undo(self) -> None:
        if self._earlier:
            self._later.append(self.layout)
            self.layout = self._earlier.pop()

    def redo(self) -> None:
        if self._later:
            self._earlier.append(self.layout)
            self.layout = self._later.pop()
