"""Asks for the workload, then shows the trial's progress and its results."""

from typing import TYPE_CHECKING, ClassVar
from weakref import WeakKeyDictionary

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, Input, Static

from tuitune.latency.measurement import why_unmeasurable
from tuitune.model.text import printable
from tuitune.trial.budget import MAX_ROUNDS, MINUTES
from tuitune.trial.report import Tones, report
from tuitune.ui.dialogs.base import Dialog, plain
from tuitune.ui.dialogs.trial.job import TrialJob
from tuitune.ui.toolkit.lines import PLAIN, Line, as_text, meter

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp

_WIDTH = 96
_FRAME = 7  # borders, padding and a scroll bar
_INTRODUCTION = (
    "Runs your command under the present state and under the staged layout, in shuffled rounds, until it is clear "
    f"which is better, or for up to {MAX_ROUNDS} rounds or {MINUTES} minutes. The machine ends as it began.\n\n"
    "The results of fio, iperf3 and ping are read from their output, also through ssh. Anything else is judged by "
    "its wall time, or by a number that it prints."
)

_JOBS: "WeakKeyDictionary[TuituneApp, TrialJob]" = WeakKeyDictionary()


def open_trial(app: "TuituneApp") -> None:
    job = _JOBS.setdefault(app, TrialJob())
    if why := why_unmeasurable(app.session.system):
        app.tell(f"A trial needs a real machine, and {why}.", app.palette.warning)
    elif not job.command and (why := app.writes.why_not_apply()):
        app.tell(f"{why}.", app.palette.warning)
    else:
        app.push_screen(TrialDialog(job))


class TrialDialog(Dialog[None]):
    DEFAULT_CSS = f"""
    TrialDialog > #dialog {{ width: {_WIDTH}; }}
    TrialDialog #form {{ height: 2; margin-bottom: 1; }}
    TrialDialog #form Horizontal {{ height: 1; }}
    TrialDialog #form Static {{ width: 10; }}
    TrialDialog Input {{ width: 1fr; }}
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "app.focus_previous"), Binding("down", "app.focus_next")]
    HINTS = (("tab", "next"), ("enter", "go"), ("esc", "back to the map"))

    def __init__(self, job: TrialJob) -> None:
        super().__init__("Trial of the staged layout")
        self._job = job
        self._command = Input(job.command, "iperf3 -c 10.0.0.2 -t 5", compact=True)
        self._judged_by = Input(job.judged_by, "automatic, or p99, iops, time, higher REGEX, lower REGEX", compact=True)
        self._form = Vertical(
            Horizontal(Static("Command"), self._command), Horizontal(Static("Judge by"), self._judged_by), id="form"
        )
        self._view = Static()
        self._stop_button = Button("Stop and revert", compact=True)
        self._buttons = Horizontal(self._stop_button, classes="buttons")

    def body(self) -> ComposeResult:
        yield self._form
        yield VerticalScroll(self._view, classes="prose")
        yield self._buttons

    def on_mount(self) -> None:
        self.update_view()
        if not self._job.progress:
            self._command.focus()

    def on_resize(self) -> None:
        self.update_view()

    def on_input_submitted(self) -> None:
        self._job.start(self.shell, self._command.value, self._judged_by.value)

    def on_button_pressed(self) -> None:
        self._job.stop()

    def update_view(self) -> None:
        is_running = self._job.progress is not None
        has_ended = self._form.disabled and not is_running
        self._form.disabled = self._buttons.display = is_running
        lines = self._lines(min(self.app.size.width, _WIDTH) - _FRAME)
        self._view.update(as_text(*lines) if lines else plain(_INTRODUCTION))
        self._view.set_class(not lines, "muted")
        if has_ended:
            self._command.focus()

    def _lines(self, width: int) -> list[Line]:
        job, palette = self._job, self.palette
        lines: list[Line] = []
        if job.progress:
            lines += [meter(job.progress.share, width, palette), [(printable(str(job.progress)), PLAIN)]]
            lines += [[], [("It goes on when you leave this dialog, and T brings it back.", palette.muted)]]
        if job.results:
            tones = Tones(palette.strong, palette.muted, palette.good, palette.error)
            lines += report(job.results, tones, width)
        lines += [[(printable(line), palette.error)] for line in (job.problem or "").splitlines()]
        return lines + [[(printable(remark), palette.warning)] for remark in job.remarks]
