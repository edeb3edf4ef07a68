"""Asks for the workload, then shows the trial's progress and its results."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Static

from tuitune.model.text import printable
from tuitune.trial.budget import MAX_ROUNDS, MINUTES
from tuitune.trial.report import Tones, report
from tuitune.ui.dialogs.trial.controller import TrialController
from tuitune.ui.toolkit.dialogs import Dialog, DialogButton, Shortcuts
from tuitune.ui.toolkit.lines import PLAIN, Line, as_text, meter, paragraph, plain
from tuitune.ui.toolkit.screen import LineInput

_WIDTH = 96
_FRAME = 7  # borders, padding and a scroll bar
_JUDGES = "automatic, or p99, iops, time, higher REGEX, lower REGEX"
_INTRODUCTION = (
    "Runs your command under the present state and under the staged layout, in shuffled rounds, until it is clear "
    f"which is better, or for up to {MAX_ROUNDS} rounds or {MINUTES} minutes. The machine ends as it began.\n\n"
    "The results of fio, iperf3 and ping are read from their output, also through ssh. Anything else is judged by "
    "its wall time, or by a number that it prints."
)
_WHILE_RUNNING = (
    "The bar ends at the next look at the results. While they are unclear more rounds follow, up to "
    f"{MAX_ROUNDS} or {MINUTES} minutes, and stopping keeps those that are done. "
    "It goes on when you leave this dialog, and T brings it back."
)


class TrialDialog(Dialog):
    DEFAULT_CSS = f"""
    TrialDialog > #dialog {{ width: {_WIDTH}; }}
    TrialDialog #form {{ height: 2; margin-bottom: 1; }}
    TrialDialog #form Horizontal {{ height: 1; }}
    TrialDialog #form Static {{ width: 10; }}
    TrialDialog Input {{ width: 1fr; }}
    """
    HINTS = (("tab", "next"), ("enter", "go"), ("esc", "back to the map"))

    def __init__(self, trial: TrialController) -> None:
        super().__init__("Trial of the staged layout")
        self._trial = trial
        self._command = LineInput(trial.command, "iperf3 -c 10.0.0.2 -t 5", on_submit=self._start)
        self._judged_by = LineInput(trial.judged_by, _JUDGES, on_submit=self._start)
        self._form = Vertical(
            Horizontal(Static("Command"), self._command), Horizontal(Static("Judge by"), self._judged_by), id="form"
        )
        self._view = Static()
        self._buttons = Horizontal(DialogButton("Stop and revert", trial.stop), classes="buttons")

    def body(self) -> ComposeResult:
        yield self._form
        yield VerticalScroll(self._view, classes="prose")
        yield self._buttons

    def on_mount(self) -> None:
        self.update_view()
        if not self._trial.progress:
            self.set_focus(self._command)

    def on_resize(self) -> None:
        self.update_view()

    def shortcuts(self) -> Shortcuts:
        return {"up": self.focus_previous, "down": self.focus_next}

    def _start(self) -> None:
        self._trial.start(self._command.value, self._judged_by.value)

    def update_view(self) -> None:
        is_running = self._trial.progress is not None
        has_ended = self._form.disabled and not is_running
        self._form.disabled = self._buttons.display = is_running
        lines = self._lines(min(max(self.app.size.width, 2 * _FRAME), _WIDTH) - _FRAME)
        self._view.update(as_text(*lines) if lines else plain(_INTRODUCTION))
        self._view.set_class(not lines, "muted")
        if has_ended:
            self.set_focus(self._command)

    def _lines(self, width: int) -> list[Line]:
        trial, palette = self._trial, self.palette
        lines: list[Line] = []
        if trial.progress:
            figures = printable(str(trial.progress)) if trial.progress.total else "Checking the layout…"
            lines += [meter(trial.progress.share, width, palette), [(figures, PLAIN)], []]
            lines += paragraph(_WHILE_RUNNING, palette.muted, width)
        if trial.results:
            tones = Tones(palette.strong, palette.muted, palette.good, palette.error)
            lines += report(trial.results, tones, width)
        lines += [[(printable(line), palette.error)] for line in (trial.problem or "").splitlines()]
        return lines + [[(printable(remark), palette.warning)] for remark in trial.remarks]
