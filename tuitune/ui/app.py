"""The application: it wires the session, the bars, the tabs and the keys together."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from inspect import isawaitable
from pkgutil import resolve_name
from threading import Thread
from traceback import format_exc
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.await_complete import AwaitComplete
from textual.filter import LineFilter
from textual.widgets import Input

from tuitune.engine.self_affinity import SelfAffinity
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.layout import Layout
from tuitune.model.text import printable
from tuitune.session import Session
from tuitune.ui.bars import LEAST_HEIGHT, LEAST_WIDTH, Banner, BottomBar, TitleBar, TooSmall
from tuitune.ui.dialogs.base import Confirm, Dialog, LineInput, Notice, plain
from tuitune.ui.impact import Impact
from tuitune.ui.keymap import app_actions
from tuitune.ui.sampler import Sampler
from tuitune.ui.selection import Selection
from tuitune.ui.tabs.base import TABS, Ground, Holder, Tab
from tuitune.ui.tabs.map.tab import MapTab
from tuitune.ui.terminal.ascii import AsciiFilter
from tuitune.ui.terminal.driver import ThriftyDriver
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.lines import PLAIN, Line
from tuitune.ui.toolkit.palette import PALETTES
from tuitune.ui.writes import Writes

if TYPE_CHECKING:
    from tuitune.advice.finding import Finding

Result = TypeVar("Result")

_ARROWS = {"h": "left", "j": "down", "k": "up", "l": "right"}
_MESSAGE_SECONDS = 5
_WHEN_TOO_SMALL = ("quit", "keep", "revert")


class TuituneApp(App[None]):
    CSS_PATH = "app.tcss"
    ALLOW_SELECT = False
    COMMANDS: ClassVar[Any] = {partial(resolve_name, "tuitune.ui.dialogs.help:ActionProvider")}

    def __init__(
        self,
        session: Session,
        *,
        interval: float = 1,
        samples: bool = True,
        ascii_only: bool = False,
        theme: str = "dark",
    ) -> None:
        """Without `samples`, whoever drives the app ticks the session and calls `sampled`."""
        # Without its own colours, Textual answers NO_COLOR with shades of grey.
        super().__init__(driver_class=ThriftyDriver, ansi_color=True if "NO_COLOR" in os.environ else None)
        self.session = session
        self.ascii_only = ascii_only
        self.selection = Selection()
        self.message: Line = []
        self.impact = Impact()
        self.sampler = Sampler(session, interval, partial(self.call_later, self.sampled))
        self.writes = Writes(self)
        self.writer = ThreadPoolExecutor(1, "writer")
        self.self_affinity: SelfAffinity | None = None
        self.jobs = 0
        self.tab_name = TABS[0].name
        self._samples = self.sampler.is_surveying = samples
        self._message_age = 0.0
        self._ascii_filters = [AsciiFilter()] if ascii_only else []
        self._app_actions = app_actions(self)
        self._tabs: dict[str, Tab] = {self.tab_name: MapTab(session)}
        self._too_small = TooSmall()
        self._bars = (TitleBar(), Banner(), BottomBar(), self._too_small)
        self._are_bars_held = False
        for palette in PALETTES.values():
            self.register_theme(palette.theme)
        self.palette = PALETTES["basic" if self.no_color else theme]
        self.theme = self.palette.theme.name

    @property
    def tab(self) -> Tab:
        return self._tabs[self.tab_name]

    @property
    def faults(self) -> list["Finding"]:
        return [finding for finding in self.session.findings if finding.is_fault]

    def get_default_screen(self) -> Ground:
        return Ground()

    def compose(self) -> ComposeResult:
        title, banner, *below = self._bars
        yield from (title, banner, Holder(self.tab, id="tabs"), *below)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def on_mount(self) -> None:
        self.impact.add(self.session.inventory, self.session.rates)
        self._enter_tab()

    def on_ready(self) -> None:
        if self._samples:
            self.sampler.start()

    def on_unmount(self) -> None:
        self.sampler.stop()

    def on_resize(self, event: events.Resize) -> None:
        self._too_small.display = event.size.width < LEAST_WIDTH or event.size.height < LEAST_HEIGHT
        self.call_after_refresh(self.repaint)

    def _fatal_error(self) -> None:
        """Textual's own report has every local variable: screens of inventory, with the cause scrolled away."""
        self.panic(plain(format_exc()))

    async def on_event(self, event: events.Event) -> None:
        """Input is handled here, in the order it came: by bubbling, a burst over a slow link could be reordered."""
        if isinstance(event, events.InputEvent) and not event.is_forwarded and len(self.screen_stack) == 1:
            if isinstance(event, events.Key) and await self._take_key(event):
                return
            if isinstance(event, events.MouseEvent) and not self._too_small.display and self.tab.take_mouse(event):
                return
        if isinstance(event, events.Key) and not event.is_forwarded:
            if isinstance(self.screen, Dialog) and self.screen.take_key(event):
                return
            if event.key in _ARROWS and not isinstance(self.focused, Input):
                event = events.Key(_ARROWS[event.key], None)
        await super().on_event(event)

    async def _take_key(self, event: events.Key) -> bool:
        if isinstance(self.focused, LineInput) and self.focused.take_key(event):
            return True
        if event.is_printable and isinstance(self.focused, Input):
            return False
        had_message, self.message = self.message, []
        key = _ARROWS.get(event.key, event.key)
        action = next((action for action in self.actions() if key in action.keys.split(",")), None)
        if self._too_small.display and not (action and action.label in _WHEN_TOO_SMALL):
            return True
        if action:
            await self._perform(action)
        elif had_message:
            self.redraw_bars()
        return action is not None

    def actions(self) -> list[Action]:
        return [*self.tab.actions(), *(action for group in self._app_actions.values() for action in group)]

    def perform(self, action: Action) -> None:
        self.call_later(self._perform, action)

    async def _perform(self, action: Action) -> None:
        if reason := action.why_not():
            self.tell(f"{reason.removesuffix('.')}.", self.palette.warning)
            return
        with self._bars_drawn_last():
            pending = action.run()
        if isawaitable(pending):
            await pending

    @contextmanager
    def _bars_drawn_last(self) -> Iterator[None]:
        """Once, however many steps ask for it."""
        were_held, self._are_bars_held = self._are_bars_held, True
        try:
            yield
        finally:
            self._are_bars_held = were_held
        self.redraw_bars()

    def show_tab(self, name: str) -> AwaitComplete:
        return AwaitComplete(self._show_tab(name)).call_next(self)

    async def _show_tab(self, name: str) -> None:
        if name not in self._tabs:
            tab = resolve_name(next(spec.location for spec in TABS if spec.name == name))()
            tab.display = False
            await self.screen_stack[0].query_one("#tabs").mount(tab)
            self._tabs[name] = tab
        self.tab.display = False
        self.tab_name = name
        self.tab.display = True
        self._enter_tab()

    def _enter_tab(self) -> None:
        self.changed()
        self.screen_stack[0].set_focus(self.tab.first_focus())

    def show_help(self) -> None:
        from tuitune.ui.dialogs.help import HelpDialog

        self.push_screen(HelpDialog({self.tab_name: self.tab.actions(), **self._app_actions}, self.tab.legend()))

    def repaint(self) -> None:
        if isinstance(self._driver, ThriftyDriver):
            self._driver.repaint()

    def sampled(self, error: Exception | None = None) -> None:
        if isinstance(error, TuituneError):
            self.tell(str(error), self.palette.error)
        elif error:
            raise error
        self._message_age += self.sampler.interval
        if self._message_age > _MESSAGE_SECONDS:
            self.message = []
        self.impact.add(self.session.inventory, self.session.rates)
        self.writes.notice_rollback()
        # Not during a trial, whose workload must start with the CPUs that tuitune was given.
        if self.self_affinity and not self.writes.doing:
            self.self_affinity.follow(self.session.applied, self.session.inventory)
        self.changed()

    def changed(self) -> None:
        with self._bars_drawn_last():
            self.tab.update_view()
        if isinstance(self.screen, Dialog) and self.screen.is_mounted:
            self.screen.update_view()

    def redraw_bars(self) -> None:
        for bar in () if self._are_bars_held else self._bars:
            bar.redraw()

    def stage(self, layout: Layout, description: str) -> None:
        try:
            self.session.stage(layout)
        except InputError as error:
            self.complain(str(error))
            return
        self.changed()
        self.tell(f"Staged: {description}", self.palette.staged)

    def tell(self, text: str, style: Style | None = None) -> None:
        """One line, until the next key."""
        self.message, self._message_age = [(printable(text), style or PLAIN)], 0
        self.redraw_bars()

    def complain(self, text: str) -> None:
        text = text[:1].upper() + text[1:] if text.split(" ")[0].isalpha() else text
        if "\n" in text or len(text) > self.size.width - 2:
            self.notice("Not done", [text])
        else:
            self.tell(text, self.palette.error)

    def notice(self, title: str, lines: Iterable[str]) -> None:
        self.push_screen(Notice(title, lines))

    def ask(self, title: str, lines: Iterable[str], verb: str, then: Callable[[], object]) -> None:
        def answered(agreed: bool | None) -> None:
            if agreed:
                then()

        self.push_screen(Confirm(title, lines, verb), answered)

    def in_background(
        self,
        work: Callable[[], Result],
        then: Callable[[Result], object],
        otherwise: Callable[[TuituneError], object] | None = None,
        *,
        must_finish: bool = False,
    ) -> None:
        """`then` or `otherwise` runs on the app's thread. Quitting waits only for work that `must_finish`."""

        def run() -> None:
            outcome: Callable[[], object]
            try:
                outcome = partial(then, work())
            except TuituneError as error:
                outcome = partial(otherwise, error) if otherwise else partial(self.complain, str(error))
            except Exception as error:
                outcome = partial(self.sampled, error)
            self.call_later(self._end_job, outcome)

        self.jobs += 1
        if must_finish:
            self.writer.submit(run)
        else:
            Thread(target=run, daemon=True).start()

    def _end_job(self, outcome: Callable[[], object]) -> None:
        self.jobs -= 1
        outcome()
        self.changed()
