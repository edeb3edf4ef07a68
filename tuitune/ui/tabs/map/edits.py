"""The Map's ways of staging something."""

from collections.abc import Mapping
from functools import partial

from tuitune.model.cpus import parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import UNPINNED, Layout, Link, Placement, parse_placement
from tuitune.model.memory import describe_nodes
from tuitune.model.selectors import Selector
from tuitune.session.following import Following, with_memory_following
from tuitune.ui.control.context import Context
from tuitune.ui.control.selection import require_online
from tuitune.ui.tabs.map.dropping import deal, pins_for_drop
from tuitune.ui.tabs.map.geometry import Target
from tuitune.ui.tabs.map.view import MapView
from tuitune.ui.toolkit.dialogs import Prompt

_TYPING_HELP = """3, 2-5,8, l3:1 or node:0 allows any of those CPUs.
spread 2-5 deals them out, one each.
any unpins."""


class Edits:
    def __init__(self, context: Context, view: MapView) -> None:
        self._context, self._view, self._state = context, view, view.state

    def drop(self, target: Target) -> None:
        state = self._state
        self._view.end_move(target)
        if not state.why_not_move():
            pins = pins_for_drop(state.selectors, target, state.scene)
            self._stage(pins, f"{state.title} → {state.name_target(target)}")

    def drop_at_cursor(self) -> None:
        if self._state.target:
            self.drop(self._state.target)

    def unpin(self) -> None:
        self._stage(dict.fromkeys(self._state.selectors, UNPINNED), f"{self._state.title} → any CPU")

    def type_cpus(self) -> None:
        state = self._state
        selectors, title = state.selectors, state.title

        def stage(placement: Placement) -> None:
            pins = dict.fromkeys(selectors, placement._replace(spread=False))
            dealt = deal(selectors, placement.cpus_on(state.scene.topology), state.scene) if placement.spread else {}
            self._stage(pins | dealt, f"{title} → {placement}")

        self._view.end_move()
        self._context.open(Prompt(f"CPUs for {title}", _TYPING_HELP, self._parse, stage))

    def why_not_unstage(self) -> str | None:
        return None if self._view.staged.current else "This row is not an entry of the layout"

    def unstage(self) -> None:
        if key := self._view.staged.current:
            self._context.session.unstage(key)
            self._context.changed()

    def why_not_link(self) -> str | None:
        return None if self._link() else "Mark a NIC with space, then put the cursor on the VM or process that it feeds"

    def link(self) -> None:
        if link := self._link():
            self._state.marked.clear()
            self._context.stage(Layout(links=(link,)), f"{link.source} feeds {link.consumer}")

    def _link(self) -> Link | None:
        ends = filter(None, (*self._state.marked.values(), self._view.sources.current))
        owners = {selector.whole for source in ends for selector in source.selectors}
        nics = [owner for owner in owners if owner.traits.ports(owner.name, self._state.scene.inventory)]
        consumers = [owner for owner in owners if owner.traits.names_a != "device"]
        return Link(*nics, *consumers) if len(nics) == len(consumers) == 1 else None

    def _parse(self, text: str) -> Placement:
        words = text.strip().lower()
        placement = parse_placement(words.removeprefix("spread"), spread=words.startswith("spread"))
        topology = self._state.scene.topology
        require_online(placement.cpus_on(topology), topology)
        return placement

    def _stage(self, pins: Mapping[Selector, Placement], description: str) -> None:
        """Memory follows its threads. Where it cannot, the operator is asked first."""
        context, session = self._context, self._context.session
        try:
            following = with_memory_following(session.staged, Layout(pins), session.inventory)
        except InputError as error:
            context.complain(error)
            return
        stage = partial(self._restage, following, description)
        if following.strands_memory:
            context.ask("Leave its memory behind?", [f"{each}." for each in following.remarks], "Stage the pins", stage)
        else:
            stage()

    def _restage(self, following: Following, description: str) -> None:
        context = self._context
        self._state.marked.clear()
        context.session.restage(following.layout)
        context.changed()
        if following.remarks:
            context.tell(f"Staged, but {following.remarks[0]}", context.palette.warning)
        elif nodes := {node for key in following.added for node in parse_cpus(str(following.layout.settings[key]))}:
            text = f"Staged: {description}, and its memory to {describe_nodes(nodes)}, or it would be remote"
            context.tell(text, context.palette.staged)
        else:
            context.tell(f"Staged: {description}", context.palette.staged)
