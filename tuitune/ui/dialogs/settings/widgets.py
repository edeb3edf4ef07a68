"""The editor's two lists and the text beneath them."""

from collections.abc import Callable
from textwrap import wrap
from typing import TYPE_CHECKING, cast

from rich.cells import cell_len
from textual import events

from tuitune.model.text import printable
from tuitune.ui.dialogs.settings.pages import SettingRow, remarks_on, shown
from tuitune.ui.toolkit.canvas import Canvas
from tuitune.ui.toolkit.lines import PLAIN, Line, justify, pad
from tuitune.ui.toolkit.rows import RowList

if TYPE_CHECKING:
    from tuitune.ui.dialogs.settings.editor import SettingsEditor

_NARROWEST_VALUES = 11


class _List(RowList):
    @property
    def editor(self) -> "SettingsEditor":
        return cast("SettingsEditor", self.screen)


class PageList(_List):
    def row_count(self) -> int:
        return len(self.editor.pages)

    def row(self, index: int, width: int) -> Line:
        page = self.editor.pages[index]
        sections = ("host", "haltpoll", "hugepages") if page.section == "host" else ()
        is_staged = any(key[:2] == page[:2] or key.section in sections for key in self.session.staged.settings)
        title = (" " * page.depth + printable(page.title), PLAIN)
        return justify([title], [("*", self.palette.staged)] if is_staged else [], width)

    def cursor_moved(self) -> None:
        self.editor.turn_to(self.editor.pages[self.cursor])


class SettingList(_List):
    def row_count(self) -> int:
        return len(self.editor.rows)

    def row(self, index: int, width: int) -> Line:
        rows, palette = self.editor.rows, self.palette
        row, labels = rows[index], max(len(row.label) for row in rows) + 2
        if row.why_not:
            return [(pad(row.label, labels) + printable(row.why_not), palette.muted)]
        values = max(_NARROWEST_VALUES, *(cell_len("".join(_values(row))) for row in rows)) + 2
        now, staged = _values(row)
        facts = (row.kind.brief, "resets the port" if row.setting.interrupts else "")
        return [
            (pad(row.label, labels), PLAIN),
            (now, palette.muted if staged else palette.strong),
            (pad(staged, values - cell_len(now)), palette.staged),
            (printable(" · ".join(filter(None, facts))), palette.muted),
        ]

    def cursor_moved(self) -> None:
        self.editor.move_on()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and self.index_at(event) is not None:
            self.editor.action_edit()


def _values(row: SettingRow) -> tuple[str, str]:
    staged = f" → {shown(wish.value for wish in row.staged)}" if row.staged else ""
    return printable(shown(row.now.values())), printable(staged)


class Panel(Canvas):
    def __init__(self, draw: Callable[[int], list[Line]], *, id: str) -> None:
        super().__init__(id=id)
        self._draw = draw

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._draw(width)
        return lines if len(lines) <= height else [*lines[: height - 1], [*lines[height - 1], ("…", PLAIN)]]


def explain(editor: "SettingsEditor", width: int) -> list[Line]:
    """What is wrong comes first, since a small screen has room for little."""
    row, palette, plan = editor.row, editor.palette, editor.session.plan
    problems = [editor.problem] if editor.problem else remarks_on(row, plan.problems)
    paragraphs = [(text, palette.error) for text in problems]
    paragraphs += [(text, palette.warning) for text in remarks_on(row, plan.notes)]
    value = row.value if editor.typed is None else editor.typed
    meaning = None if row.why_not or value is None else row.setting.meaning(row.targets[0], value, editor.inventory)
    if meaning and not any(meaning in text for text, _ in paragraphs):
        paragraphs.append((f"{shown([value])}: {meaning}", PLAIN))
    if len(set(row.now.values())) > 1 and row.key.section == "nic":
        paragraphs.append((" · ".join(f"{port} {shown([now])}" for port, now in row.now.items()), PLAIN))
    paragraphs.append((row.setting.summary, palette.muted))
    if row.why_not:
        paragraphs.append((f"{row.why_not[:1].upper()}{row.why_not[1:]}.", palette.muted))
    return [[(line, style)] for text, style in paragraphs for line in wrap(printable(text), width - 1)]
