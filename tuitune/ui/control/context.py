"""What every tab and dialog is given: the session, the selection, and the ways to speak to the operator."""

from collections.abc import Callable, Iterable
from functools import partial
from inspect import isawaitable

from rich.style import Style

from tuitune.advice.finding import Finding
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.layout import Layout
from tuitune.model.text import printable
from tuitune.session.session import Session
from tuitune.ui.control.impact import Impact
from tuitune.ui.control.sampler import Sampler
from tuitune.ui.control.selection import Selection
from tuitune.ui.control.workers import Workers
from tuitune.ui.terminal.app import TerminalApp
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.dialogs import Dialog, Notice, Question
from tuitune.ui.toolkit.lines import PLAIN, Line, capitalised
from tuitune.ui.toolkit.palette import PALETTES, Palette
from tuitune.ui.toolkit.screen import BaseScreen

_MESSAGE_SECONDS = 5


class Context:
    def __init__(self, app: TerminalApp, session: Session, interval: float) -> None:
        self.app, self.session = app, session
        self.selection = Selection()
        self.message: Line = []
        self.impact = Impact()
        self.impact.add(session.inventory, session.rates)
        self.sampler = Sampler(session, interval, partial(app.call_later, self.sampled))
        self.workers = Workers(app.call_later, self.changed)
        self.on_sample: list[Callable[[], object]] = []
        self._message_age = 0.0

    @property
    def palette(self) -> Palette:
        return PALETTES[self.app.theme]

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.session.findings if finding.is_fault]

    def sampled(self, error: Exception | None = None) -> None:
        if isinstance(error, TuituneError):
            self.tell(str(error), self.palette.error)
        elif error:
            raise error
        self._message_age += self.sampler.interval
        if self._message_age > _MESSAGE_SECONDS:
            self.message = []
        self.impact.add(self.session.inventory, self.session.rates)
        for listener in self.on_sample:
            listener()
        self.changed()

    def changed(self) -> None:
        for screen in self._screens():
            screen.update_view()

    def status_changed(self) -> None:
        for screen in self._screens():
            screen.update_status()

    def perform(self, action: Action) -> None:
        """Runs it before any further input, or says why it cannot."""
        self.app.call_next(self._perform, action)

    def stage(self, layout: Layout, description: str) -> None:
        try:
            self.session.stage(layout)
        except InputError as error:
            self.complain(error)
            return
        self.changed()
        self.tell(f"Staged: {description}", self.palette.staged)

    def tell(self, text: str, style: Style = PLAIN) -> None:
        """One line, until the next key."""
        self.message, self._message_age = [(printable(text), style)], 0
        self.status_changed()

    def refuse(self, reason: str) -> None:
        self.tell(f"{reason.removesuffix('.')}.", self.palette.warning)

    def complain(self, problem: str | TuituneError) -> None:
        text = str(problem)
        text = capitalised(text) if text.split(" ")[0].isalpha() else text
        if "\n" in text or len(text) > self.app.size.width - 2:
            self.notice("Not done", [text])
        else:
            self.tell(text, self.palette.error)

    def open(self, dialog: Dialog) -> None:
        self.app.push_screen(dialog)

    def notice(self, title: str, lines: Iterable[str]) -> None:
        self.open(Notice(title, lines))

    def ask(self, title: str, lines: Iterable[str], verb: str, then: Callable[[], object]) -> None:
        self.open(Question(title, lines, verb, then))

    async def _perform(self, action: Action) -> None:
        if reason := action.why_not():
            self.refuse(reason)
        elif isawaitable(pending := action.run()):
            await pending
        self.status_changed()

    def _screens(self) -> list[BaseScreen]:
        return [screen for screen in self.app.screen_stack if isinstance(screen, BaseScreen) and screen.is_mounted]
