"""The Map's ways of staging something."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle, islice

from tuitune.model.cpus import parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import UNPINNED, Layout, Link, Placement, parse_placement
from tuitune.model.matching import match_slots
from tuitune.model.memory import describe_nodes
from tuitune.model.selectors import Selector
from tuitune.session.following import Following, with_memory_following
from tuitune.ui.control.context import Context
from tuitune.ui.control.selection import require_online
from tuitune.ui.tabs.map.geometry import Target
from tuitune.ui.tabs.map.view import MapView
from tuitune.ui.toolkit.dialogs import Prompt

_TYPING_HELP = """3, 2-5,8, l3:1 or node:0 allows any of those CPUs.
spread 2-5 deals them out, one each.
any unpins."""


def _dealt(selectors: Sequence[Selector], cpus: Sequence[int], inventory: Inventory) -> dict[Selector, Placement]:
    """One round robin through all of them."""
    turns, pins = cycle(cpus), {}
    for selector in selectors:
        slots = len(match_slots(selector, inventory)) or len(cpus)
        dealt = tuple(islice(turns, slots))[: len(cpus)]
        pins[selector] = Placement(dealt, spread=len(dealt) > 1)
    return pins


class Edits:
    def __init__(self, context: Context, view: MapView) -> None:
        self._context, self._view, self._state = context, view, view.state

    def drop(self, target: Target) -> None:
        state = self._state
        if state.why_not_move():
            self._view.end_move(target)
            return
        cpus, move = target.cpus(state.scene.topology), state.move
        self._view.end_move(target)
        self._stage(move.pins(cpus), f"{state.title} → {state.name_target(target)}", move.misfit(cpus))

    def drop_at_cursor(self) -> None:
        if self._state.target:
            self.drop(self._state.target)

    def unpin(self) -> None:
        self._stage(dict.fromkeys(self._state.selectors, UNPINNED), f"{self._state.title} → any CPU")

    def type_cpus(self) -> None:
        state = self._state
        selectors, title = state.selectors, state.title

        def stage(placement: Placement) -> None:
            inventory = state.scene.inventory
            cpus = placement.cpus_on(inventory.topology)
            pins = _dealt(selectors, cpus, inventory) if placement.spread else dict.fromkeys(selectors, placement)
            misfit = self._context.session.begin_move(selectors).misfit(frozenset(cpus)) if cpus else None
            self._stage(pins, f"{title} → {placement}", misfit)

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

    def _stage(self, pins: Mapping[Selector, Placement], description: str, misfit: str | None = None) -> None:
        """Memory follows its threads. Where it cannot, the operator is asked first."""
        context, session = self._context, self._context.session
        try:
            following = with_memory_following(session.staged, Layout(pins), session.inventory)
        except InputError as error:
            context.complain(error)
            return
        stage = partial(self._restage, following, description, misfit)
        if following.strands_memory:
            context.ask("Leave its memory behind?", [f"{each}." for each in following.remarks], "Stage the pins", stage)
        else:
            stage()

    def _restage(self, following: Following, description: str, misfit: str | None) -> None:
        context = self._context
        self._state.marked.clear()
        context.session.restage(following.layout)
        context.changed()
        nodes = {node for key in following.added for node in parse_cpus(str(following.layout.settings[key]))}
        description += f", and its memory to {describe_nodes(nodes)}" if nodes else ""
        if following.remarks:
            context.tell(f"Staged, but {following.remarks[0]}", context.palette.warning)
        elif misfit:
            context.tell(f"Staged: {description}, but {misfit}; u undoes", context.palette.warning)
        else:
            context.tell(f"Staged: {description}{', or it would be remote' * bool(nodes)}", context.palette.staged)
