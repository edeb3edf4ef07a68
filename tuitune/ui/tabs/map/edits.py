"""The Map's ways of staging something."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import UNPINNED, Layout, Link, Placement, parse_placement
from tuitune.model.selectors import Selector
from tuitune.ui.dialogs.base import Prompt
from tuitune.ui.tabs.map.dropping import deal, pins_for_drop
from tuitune.ui.tabs.map.geometry import Target

if TYPE_CHECKING:
    from tuitune.ui.tabs.map.tab import MapTab

_TYPING_HELP = "3 or 2-5,8 allows any of those CPUs.\nspread 2-5 deals them out, one each.\nany unpins."


class Edits:
    def __init__(self, tab: "MapTab") -> None:
        self._tab = tab
        self._state = tab.state

    def drop(self, target: Target) -> None:
        state = self._state
        self._stage(pins_for_drop(state.selectors, target, state.scene), f"{state.title} → {state.name_target(target)}")

    def unpin(self) -> None:
        self._stage(dict.fromkeys(self._state.selectors, UNPINNED), f"{self._state.title} → any CPU")

    def type_cpus(self) -> None:
        state = self._state
        selectors, title = state.selectors, state.title

        def stage(placement: Placement | None) -> None:
            if placement is not None:
                pins = dict.fromkeys(selectors, placement._replace(spread=False))
                dealt = deal(selectors, placement.cpus, state.scene) if placement.spread else {}
                self._stage(pins | dealt, f"{title} → {placement}")

        self._tab.cancel_move()
        self._tab.shell.push_screen(Prompt(f"CPUs for {title}", _TYPING_HELP, self._parse), stage)

    def why_not_unstage(self) -> str | None:
        return None if self._tab.staged.current else "This row is not an entry of the layout"

    def unstage(self) -> None:
        if key := self._tab.staged.current:
            self._tab.session.unstage(key)
            self._tab.shell.changed()

    def why_not_link(self) -> str | None:
        return None if self._link() else "Mark a NIC with space, then put the cursor on the VM or process that it feeds"

    def link(self) -> None:
        if link := self._link():
            self._state.marked.clear()
            self._tab.shell.stage(Layout(links=(link,)), f"{link.source} feeds {link.consumer}")

    def _link(self) -> Link | None:
        ends = filter(None, (*self._state.marked.values(), self._tab.sources.current))
        owners = {Selector(*selector[:2]) for source in ends for selector in source.selectors}
        nics = [owner for owner in owners if owner.kind == "nic"]
        consumers = [owner for owner in owners if owner.kind in ("vm", "process", "pid")]
        return Link(*nics, *consumers) if len(nics) == len(consumers) == 1 else None

    def _parse(self, text: str) -> Placement:
        words = text.strip().lower()
        placement = parse_placement(words.removeprefix("spread"), spread=words.startswith("spread"))
        online = self._state.scene.topology.online
        if missing := set(placement.cpus) - online:
            raise InputError(f"CPU {format_cpus(missing)} is not online; this machine has {format_cpus(online)}")
        return placement

    def _stage(self, pins: Mapping[Selector, Placement], description: str) -> None:
        self._state.marked.clear()
        self._tab.shell.stage(Layout(pins), description)
