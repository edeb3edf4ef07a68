"""What each tab derives from, and the container that shows one at a time."""

from collections.abc import Callable, Mapping

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.widget import Widget

from tuitune.ui.control.context import Context
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.canvas import BlankContainer
from tuitune.ui.toolkit.lines import Line
from tuitune.ui.toolkit.palette import Themed


class Tab(Themed, Container):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, self.session = context, context.session

    def update_view(self) -> None:
        """Called while the tab is in view: when it is opened, and after each sample, edit, apply or change of theme."""

    def actions(self) -> list[Action]:
        """Asked for on each key. They win over the global ones and over the focused widget's own bindings."""
        return []

    def status(self, width: int) -> Line:
        """The line above the footer, whenever no message is there."""
        return []

    def first_focus(self) -> Widget | None:
        return next((child for child in self.query("*") if child.focusable and child.display), None)

    def legend(self) -> list[tuple[Line, str]]:
        """The marks that it draws and their meanings, for the help page."""
        return []

    def take_mouse(self, event: events.MouseEvent) -> bool:
        """True keeps it from the widget under the pointer."""
        return False


class TabSwitcher(BlankContainer):
    """Opens on the first tab, and makes each other when it is first shown."""

    def __init__(self, makers: Mapping[str, Callable[[], Tab]]) -> None:
        super().__init__()
        self.names = list(makers)
        self.current_name = self.names[0]
        self._makers = makers
        self._tabs = {self.current_name: makers[self.current_name]()}

    @property
    def current(self) -> Tab:
        return self._tabs[self.current_name]

    def compose(self) -> ComposeResult:
        yield self.current

    async def show(self, name: str) -> None:
        if name not in self._tabs:
            tab = self._tabs[name] = self._makers[name]()
            tab.display = False
            await self.mount(tab)
        self.current.display = False
        self.current_name = name
        self.current.display = True
        self.current.update_view()
        self.screen.set_focus(self.current.first_focus())
