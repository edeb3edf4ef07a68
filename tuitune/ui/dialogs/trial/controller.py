"""A trial behind the screen. It goes on when its dialog is closed."""

import re
import shlex
from functools import partial

from tuitune.latency.measurement import why_unmeasurable
from tuitune.model.errors import InputError, TuituneError
from tuitune.trial.candidates import Candidate
from tuitune.trial.judge import Judge, make_judge
from tuitune.trial.report import outcome
from tuitune.trial.results import Results
from tuitune.trial.runner import Procedure, Trial
from tuitune.trial.workload import WorkloadCommand
from tuitune.ui.control.applier import Applier
from tuitune.ui.control.context import Context
from tuitune.ui.control.workers import Operation, OperationKind
from tuitune.ui.toolkit.lines import PLAIN
from tuitune.wording.progress import Progress


class TrialController:
    """Keeps what was typed and what came of it, for the next time that the dialog opens."""

    def __init__(self, context: Context, applier: Applier) -> None:
        self.command = self.judged_by = ""
        self.results: Results | None = None
        self.remarks: list[str] = []
        self.problem: str | None = None
        self._context, self._applier = context, applier
        self._operation = Operation(OperationKind.TRIAL)

    @property
    def progress(self) -> Progress | None:
        """None unless it runs."""
        return self._operation.progress if self._context.workers.operation is self._operation else None

    def why_not_open(self) -> str | None:
        if why := why_unmeasurable(self._context.session.system):
            return f"A trial needs a real machine, and {why}"
        return None if self.command else self._applier.why_not_apply()

    def start(self, command: str, judged_by: str) -> None:
        session = self._context.session
        staged = [Candidate("staged", session.staged)]

        def check() -> Trial:
            return Trial(session.system, staged, _workload(command), Procedure(_judge(judged_by)))

        self.command, self.judged_by = command, judged_by
        self.results, self.remarks, self.problem = None, [], self._applier.why_not_apply()
        if self.problem is None:
            self._operation = Operation(OperationKind.TRIAL, Progress(0, 0, "runs"))
            self._context.workers.start_exclusive(self._operation, check, self._ask_or_run, self._fail)
        self._context.changed()

    def stop(self) -> None:
        self._operation.cancelled.set()

    def _ask_or_run(self, trial: Trial) -> None:
        self.remarks = trial.notes
        title, warnings = "Run the trial with real-time priorities?", list(filter(None, [trial.realtime_warning]))
        if ports := ", ".join(trial.interrupted_ports):
            title, times = "Run the trial and interrupt traffic?", 2 * trial.budget.rounds
            warnings.insert(0, f"It switches layout up to {times} times, and each interrupts traffic on {ports}.")
        if warnings:
            self._context.ask(title, warnings, "Run", partial(self._run, trial))
        else:
            self._run(trial)

    def _run(self, trial: Trial) -> None:
        workers, operation = self._context.workers, self._operation

        def should_stop() -> bool:
            """Quitting stops it too, and waits for its revert."""
            return operation.cancelled.is_set() or not self._context.app.is_running

        work = partial(trial.run, partial(workers.report, operation), should_stop, trial.consent_needed)
        workers.report(operation, trial.progress())
        workers.start_exclusive(operation, work, self._finish, self._fail)

    def _finish(self, results: Results | None) -> None:
        self.results = results
        if self._operation.cancelled.is_set():
            self.remarks = [*self.remarks, "Stopped. The machine is as it was."]
        if results:
            next_key = "a applies it, T shows the runs" if results.winner else "T shows the runs"
            style = self._context.palette.good if results.winner else PLAIN
            self._context.tell(f"Trial: {outcome(results.layouts[0])}. {next_key}.", style)

    def _fail(self, error: TuituneError) -> None:
        self.problem = str(error)
        self._context.tell("The trial failed; T shows why.", self._context.palette.error)


def _workload(command: str) -> WorkloadCommand:
    command = command.strip().removeprefix("$ ")
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"the command cannot be read: {str(error).lower()}") from None
    if not words:
        raise InputError("type the command that puts the machine to work")
    needs_shell = re.search(r"[|&;<>$`*?~(]|^\w+=|^cd ", command)
    return WorkloadCommand(("sh", "-c", command) if needs_shell else tuple(words))


def _judge(text: str) -> Judge:
    word, _, pattern = text.strip().partition(" ")
    if word.lower() not in ("lower", "higher"):
        return make_judge(text.strip() or None)
    if not pattern:
        raise InputError(f"a regular expression must follow, as in: {word} took ([0-9.]+) ms")
    return make_judge(regex=pattern.strip(), better=word.lower())
