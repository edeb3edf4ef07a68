"""One description of an action feeds its key, the footer, the help and the command palette."""

from collections.abc import Callable
from typing import NamedTuple

_KEY_NAMES = {
    "escape": "esc",
    "question_mark": "?",
    "slash": "/",
    "plus": "+",
    "minus": "-",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "pageup": "pgup",
    "pagedown": "pgdn",
}


def _always_possible() -> None:
    return None


class Action(NamedTuple):
    keys: str  # Textual's key names with commas between; empty for the command palette alone
    label: str  # a word or two
    help: str  # a sentence without its full stop
    run: Callable[[], object]
    why_not: Callable[[], str | None] = _always_possible
    footer: int = 0  # 1 is the last to give way in a narrow footer; 0 is never there

    @property
    def key_names(self) -> list[str]:
        return [_KEY_NAMES.get(key, key) for key in self.keys.split(",") if key]
