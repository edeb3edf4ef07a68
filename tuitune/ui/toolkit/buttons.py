"""Rows of words to click."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Generic, TypeVar

from textual.geometry import Offset

from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import Line, capitalised, first_that_fits, width_of
from tuitune.ui.toolkit.screen import Clickable

Choice = TypeVar("Choice", bound=str)


class ButtonBar(Clickable, Canvas):
    BUTTON_ROW = 0

    def __init__(self) -> None:
        super().__init__()
        self._buttons: list[tuple[range, Callable[[], object]]] = []

    def button_row(self, lead: Line, buttons: Iterable[tuple[Line, Callable[[], object]]]) -> Line:
        row, self._buttons = list(lead), []
        for line, press in buttons:
            start = width_of(row)
            row += line
            self._buttons.append((range(start, width_of(row)), press))
        return row

    def clicked(self, offset: Offset, is_double: bool) -> None:
        press = next((press for columns, press in self._buttons if offset.x in columns), None)
        if press and offset.y == self.BUTTON_ROW:
            press()


class ChoiceBar(ButtonBar, Generic[Choice]):
    """One of a few, with its meaning beneath it or, on a single row, beside it."""

    def __init__(
        self, label: str, meanings: Mapping[Choice, str], chosen: Choice, on_change: Callable[[], object]
    ) -> None:
        super().__init__()
        self.chosen = chosen
        self._label, self._meanings, self._changed = label, meanings, on_change

    def step(self, by: int) -> None:
        choices = list(self._meanings)
        self._choose(choices[(choices.index(self.chosen) + by) % len(choices)])

    def draw(self, width: int, height: int) -> list[Line]:
        palette, meaning = self.palette, self._meanings[self.chosen]
        marked = (f"[{self.chosen}]" if self.app.no_color else f" {self.chosen} ", palette.badge(palette.accent))
        buttons = (
            ([marked if choice == self.chosen else (f" {choice} ", palette.text)], partial(self._choose, choice))
            for choice in self._meanings
        )
        row = self.button_row([(self._label, palette.muted)], buttons)
        if height > 1:
            return [row, [(capitalised(meaning), palette.muted)]]
        return [first_that_fits([[*row, (f"  {meaning}", palette.muted)], row], width)]

    def _choose(self, choice: Choice) -> None:
        self.chosen = choice
        self.redraw()
        self._changed()
