"""Previews what is applied and staged in each format, and saves or copies it."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Button, Static

from tuitune.export.formats import FORMATS, render
from tuitune.export.request import Export
from tuitune.export.saving import ExistsError, name_for, save
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.layout import Layout
from tuitune.model.text import counted
from tuitune.ui.dialogs.base import Dialog, Prompt, plain
from tuitune.ui.dialogs.export.preview import FormatBar, Preview

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp


def open_export(app: "TuituneApp") -> None:
    app.push_screen(ExportDialog(app.session.layout, includes_staged=bool(app.session.staged)))


def _parse_path(text: str) -> str:
    if not text.strip():
        raise InputError("type a file or a folder")
    return text.strip()


class ExportDialog(Dialog[None]):
    DEFAULT_CSS = """
    ExportDialog > #dialog { width: 128; height: 100%; }
    ExportDialog FormatBar { height: 1; }
    ExportDialog Preview { height: 1fr; }
    ExportDialog #notices { height: auto; max-height: 5; padding: 0 1; color: $warning; }
    ExportDialog #ending { height: 1; }
    ExportDialog #said { width: 1fr; padding: 0 1; }
    ExportDialog Button { margin-left: 2; min-width: 10; }
    """
    AUTO_FOCUS = "Preview"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "turn(-1)"),
        Binding("right,l", "turn(1)"),
        Binding("enter,s", "save"),
        Binding("c,y", "copy"),
        Binding("q", "dismiss"),
    ]
    HINTS = (("←→", "format"), ("↑↓", "scroll"), ("s", "save"), ("c", "copy"), ("esc", "close"))

    def __init__(self, layout: Layout, *, includes_staged: bool) -> None:
        counts = ((len(layout.pins), "pin"), (len(layout.settings), "setting"))
        what = " and ".join(counted(*count) for count in counts if count[0])
        super().__init__(f"Export {what}{' · with what is staged' if includes_staged else ''}")
        self._exported = layout
        self._format = "sh"
        self._export: Export | None = None

    def body(self) -> ComposeResult:
        yield FormatBar()
        yield Preview(classes="pane")
        yield VerticalScroll(Static(), id="notices", can_focus=False)
        with Horizontal(id="ending"):
            yield Static(id="said", classes="muted")
            yield Button("Copy", id="copy", compact=True)
            yield Button("Save…", id="save", compact=True)

    def on_mount(self) -> None:
        self._choose(self._format)

    def on_format_bar_picked(self, picked: FormatBar.Picked) -> None:
        self._choose(picked.name)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.query_one(Preview).focus()
        (self.action_copy if event.button.id == "copy" else self.action_save)()

    def action_turn(self, step: int) -> None:
        names = list(FORMATS)
        self._choose(names[(names.index(self._format) + step) % len(names)])

    def action_copy(self) -> None:
        if self._export:
            self.app.copy_to_clipboard(self._export.text)
            self._say("Sent to the clipboard, if the terminal allows OSC 52.")

    def action_save(self) -> None:
        if self._export:
            where = f"A file or a folder on this machine, from {Path.cwd()}"
            prompt = Prompt("Save as", where, _parse_path, FORMATS[self._format].file_name)
            self.app.push_screen(prompt, lambda target: self._save(target) if target else None)

    def _choose(self, name: str) -> None:
        bar = self.query_one(FormatBar)
        self._format = bar.chosen = name
        self._export = None
        bar.redraw()
        self.shell.in_background(partial(self._write_out, name), partial(self._show, name), partial(self._show, name))

    def _write_out(self, name: str, file_name: str = "") -> Export:
        return render(name, self._exported, self.session.inventory, self.session.system.files, file_name)

    def _show(self, name: str, result: Export | TuituneError) -> None:
        if name != self._format or not self.is_attached:
            return
        self._export = export = result if isinstance(result, Export) else None
        preview = self.query_one(Preview)
        preview.show(export.text if export else "")
        preview.border_title = plain(FORMATS[name].file_name)
        notices = export.notices if export else (f"Not possible: {result}.",)
        self.query_one("#notices Static", Static).update(plain("\n".join(f"· {notice}" for notice in notices)))
        self.query_one("#notices").display = bool(notices)
        for button in self.query(Button):
            button.disabled = export is None
        self._say("")

    def _say(self, text: str) -> None:
        self.query_one("#said", Static).update(plain(text))

    def _save(self, target: str, *, replace: bool = False) -> None:
        name = self._format

        def write() -> tuple[Export, Path]:
            file_name = name_for(target, FORMATS[name].file_name)
            export = self._write_out(name, file_name)
            return export, save(export, target, file_name, replace=replace)[0]

        self.shell.in_background(write, self._saved, partial(self._not_saved, target), must_finish=True)

    def _saved(self, result: tuple[Export, Path]) -> None:
        export, path = result
        if self.is_active:
            self.dismiss()
        self.shell.tell(f"Saved {os.path.abspath(path)}", self.palette.good)
        if export.usage:
            self.shell.notice(f"Saved {path.name}", ["To use it:", "", *export.usage])

    def _not_saved(self, target: str, error: TuituneError) -> None:
        if isinstance(error, ExistsError):
            self.shell.ask("Replace the file?", [f"{error}."], "Replace", partial(self._save, target, replace=True))
        else:
            self.shell.notice("Not saved", [str(error)])
