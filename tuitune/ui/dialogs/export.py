"""Previews what is applied and staged in each format, and saves or copies it."""

import os
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from tuitune.export.formats import FORMATS, render
from tuitune.export.request import Export
from tuitune.export.saving import ExistsError, name_for, save
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.text import counted, printable
from tuitune.ui.control.context import Context
from tuitune.ui.toolkit.buttons import ChoiceBar
from tuitune.ui.toolkit.dialogs import Dialog, DialogButton, Prompt, Shortcuts
from tuitune.ui.toolkit.lines import PLAIN, Line, plain
from tuitune.ui.toolkit.text_pane import TextPane


def _parse_path(text: str) -> str:
    if not text.strip():
        raise InputError("type a file or a folder")
    return text.strip()


class ExportDialog(Dialog):
    DEFAULT_CSS = """
    ExportDialog > #dialog { width: 128; height: 100%; }
    ExportDialog ChoiceBar { height: 1; }
    ExportDialog TextPane { height: 1fr; }
    ExportDialog #notices { height: auto; max-height: 5; padding: 0 1; color: $warning; }
    ExportDialog #ending { height: 1; Static { width: 1fr; padding: 0 1; } }
    ExportDialog Button { margin-left: 2; min-width: 10; }
    """
    HINTS = (("←→", "format"), ("↑↓", "scroll"), ("s", "save"), ("c", "copy"), ("esc", "close"))

    def __init__(self, context: Context) -> None:
        layout = context.session.layout
        counts = ((len(layout.pins), "pin"), (len(layout.settings), "setting"))
        what = " and ".join(counted(*count) for count in counts if count[0])
        super().__init__(f"Export {what}{' · with what is staged' if context.session.staged else ''}")
        self.context, self.session, self._exported = context, context.session, layout
        self._export: Export | None = None
        self._formats = ChoiceBar("", {name: each.summary for name, each in FORMATS.items()}, "sh", self._prepare)
        self._preview = TextPane(self._lines)
        self._notices, self._status = Static(), Static(classes="muted")

    def body(self) -> ComposeResult:
        yield from (self._formats, self._preview, VerticalScroll(self._notices, id="notices", can_focus=False))
        yield Horizontal(self._status, DialogButton("Copy", self._copy), DialogButton("Save…", self._ask), id="ending")

    def on_mount(self) -> None:
        self._prepare()

    def shortcuts(self) -> Shortcuts:
        return {
            "left": partial(self._formats.step, -1),
            "right": partial(self._formats.step, 1),
            "s" if isinstance(self.focused, DialogButton) else "enter,s": self._ask,
            "c,y": self._copy,
            "q": self.close,
        }

    def _copy(self) -> None:
        self.set_focus(self._preview)
        if self._export:
            self.app.copy_to_clipboard(self._export.text)
            self._status.update("Sent to the clipboard, if the terminal allows OSC 52.")

    def _ask(self) -> None:
        self.set_focus(self._preview)
        if self._export:
            where = f"A file or a folder on this machine, from {Path.cwd()}"
            self.context.open(
                Prompt("Save as", where, _parse_path, self._save, FORMATS[self._formats.chosen].file_name)
            )

    def _prepare(self) -> None:
        self._export, name = None, self._formats.chosen
        self.context.workers.start(partial(self._write_out, name), partial(self._show, name), partial(self._show, name))

    def _lines(self, width: int) -> list[Line]:
        lines, muted = self._export.text.splitlines() if self._export else [], self.palette.muted
        return [[(printable(line), muted if line.lstrip().startswith("#") else PLAIN)] for line in lines]

    def _write_out(self, name: str, file_name: str = "") -> Export:
        system = self.session.system
        return render(name, self._exported, self.session.inventory, system.files, file_name, system=system)

    def _show(self, name: str, result: Export | TuituneError) -> None:
        if name != self._formats.chosen or not self.is_current:
            return
        self._export = export = result if isinstance(result, Export) else None
        self._preview.set_title(FORMATS[name].file_name)
        self._preview.update_view(from_the_top=True)
        notices = export.notices if export else (f"Not possible: {result}.",)
        self._notices.update(plain("\n".join(f"· {notice}" for notice in notices)))
        self.query_one("#notices").display = bool(notices)
        for button in self.query(DialogButton):
            button.disabled = export is None
        self._status.update()

    def _save(self, target: str, *, replace: bool = False) -> None:
        name = self._formats.chosen

        def write() -> tuple[Export, Path]:
            file_name = name_for(target, FORMATS[name].file_name)
            export = self._write_out(name, file_name)
            return export, save(export, target, file_name, replace=replace)[0]

        self.context.workers.start(write, self._saved, partial(self._not_saved, target), must_finish=True)

    def _saved(self, result: tuple[Export, Path]) -> None:
        export, path = result
        self.close()
        self.context.tell(f"Saved {os.path.abspath(path)}", self.palette.good)
        if export.usage:
            self.context.notice(f"Saved {path.name}", ["To use it:", "", *export.usage])

    def _not_saved(self, target: str, error: TuituneError) -> None:
        if isinstance(error, ExistsError):
            self.context.ask("Replace the file?", [f"{error}."], "Replace", partial(self._save, target, replace=True))
        else:
            self.context.notice("Not saved", [str(error)])
