"""A trial behind the screen. It goes on when its dialog is closed."""

import re
import shlex
from functools import partial
from threading import Event
from typing import TYPE_CHECKING

from tuitune.model.errors import InputError, TuituneError
from tuitune.trial.candidates import Candidate
from tuitune.trial.judge import Judge, make_judge
from tuitune.trial.report import outcome
from tuitune.trial.results import Results
from tuitune.trial.runner import Procedure, Trial
from tuitune.trial.workload import Workload
from tuitune.wording.progress import Progress

if TYPE_CHECKING:
    from tuitune.ui.app import TuituneApp


class TrialJob:
    """Keeps what was typed and what came of it, for the next time that the dialog opens."""

    def __init__(self) -> None:
        self.command = self.judged_by = ""
        self.progress: Progress | None = None  # None unless it runs
        self.results: Results | None = None
        self.remarks: list[str] = []
        self.problem: str | None = None
        self._stop = Event()

    def start(self, app: "TuituneApp", command: str, judged_by: str) -> None:
        self.command, self.judged_by = command, judged_by
        self.results, self.remarks, self.problem = None, [], app.writes.why_not_apply()
        if self.problem is None:
            staged = [Candidate("staged", app.session.staged)]

            def check() -> Trial:
                return Trial(app.session.system, staged, _workload(command), Procedure(_judge(judged_by)))

            self._set_progress(app, Progress(0, 0, "runs"))
            app.in_background(check, partial(self._ask_or_run, app), partial(self._fail, app))
        app.changed()

    def stop(self) -> None:
        self._stop.set()

    def _ask_or_run(self, app: "TuituneApp", trial: Trial) -> None:
        self.remarks = trial.notes
        if not trial.interrupted_ports:
            self._run(app, trial)
            return
        self._set_progress(app, None)
        ports = ", ".join(trial.interrupted_ports)
        warning = f"It switches layout up to {2 * trial.budget.rounds} times, and each interrupts traffic on {ports}."
        app.ask("Run the trial and interrupt traffic?", [warning], "Run", partial(self._run, app, trial))

    def _run(self, app: "TuituneApp", trial: Trial) -> None:
        def report(progress: Progress) -> None:
            app.call_later(self._set_progress, app, progress)

        self._set_progress(app, trial.progress())
        # Quitting stops it, and waits for its revert.
        work = partial(trial.run, report, lambda: self._stop.is_set() or not app.is_running, trial.consent_needed)
        app.in_background(work, partial(self._finish, app), partial(self._fail, app), must_finish=True)

    def _set_progress(self, app: "TuituneApp", progress: Progress | None) -> None:
        self.progress = progress
        app.writes.trial = progress
        if progress is None:
            self._stop.clear()
        app.changed()

    def _finish(self, app: "TuituneApp", results: Results | None) -> None:
        self.results = results
        if self._stop.is_set():
            self.remarks = [*self.remarks, "Stopped. The machine is as it was."]
        self._set_progress(app, None)
        if results:
            next_key = "a applies it, T shows the runs" if results.winner else "T shows the runs"
            app.tell(f"Trial: {outcome(results.layouts[0])}. {next_key}.", app.palette.good if results.winner else None)

    def _fail(self, app: "TuituneApp", error: TuituneError) -> None:
        self.problem = str(error)
        self._set_progress(app, None)
        app.tell("The trial failed; T shows why.", app.palette.error)


def _workload(command: str) -> Workload:
    command = command.strip().removeprefix("$ ")
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"the command cannot be read: {str(error).lower()}") from None
    if not words:
        raise InputError("type the command that puts the machine to work")
    needs_shell = re.search(r"[|&;<>$`*?~(]|^\w+=|^cd ", command)
    return Workload(("sh", "-c", command) if needs_shell else tuple(words))


def _judge(text: str) -> Judge:
    word, _, pattern = text.strip().partition(" ")
    if word.lower() not in ("lower", "higher"):
        return make_judge(text.strip() or None)
    if not pattern:
        raise InputError(f"a regular expression must follow, as in: {word} took ([0-9.]+) ms")
    return make_judge(regex=pattern.strip(), better=word.lower())
