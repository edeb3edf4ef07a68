"""What is selected on the Map, what is being moved, and where it would land."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.geometry import Offset

from tuitune.model.assignment import Assignment
from tuitune.model.inventory import HopKey
from tuitune.model.selectors import Selector
from tuitune.model.text import counted
from tuitune.model.topology import Domain
from tuitune.session.session import Session
from tuitune.ui.tabs.map.geometry import Target
from tuitune.ui.tabs.map.memory import Footprint, footprint_of
from tuitune.ui.tabs.map.overlays import OVERLAYS, LatencyOverlay, Overlay
from tuitune.ui.tabs.map.route import CrossingCost, PathHop, Route, cost_between, route_through
from tuitune.ui.tabs.map.scene import InventoryIndex, Occupant, Scene
from tuitune.ui.tabs.map.sources import Source, source_of

if TYPE_CHECKING:
    from tuitune.session.drops import Move


class MapState:
    def __init__(self, session: Session) -> None:
        self.overlay_index = 0
        self.zoom: int | None = None  # a CPU of the one box that is shown
        self.marked: dict[str, Source] = {}
        self.subject: Sequence[Source] = ()
        self.keys: frozenset[HopKey] = frozenset()
        self.route = Route()
        self.footprint: Footprint | None = None
        self.here: int | None = None  # where the busiest of the selection is
        self.is_moving = False
        self.is_armed = False  # just clicked, so that a click on a core moves it there
        self.pressed_at: Offset | None = None  # the mouse button is down on something that may be dragged
        self.target: Target | None = None
        self._session = session
        self._move: tuple[object, Move] | None = None  # with what it was begun for
        self._assignments: dict[HopKey, Assignment] = session.assignments
        self.scene = Scene(InventoryIndex(session.inventory), session.rates, self._assignments)

    def follow_session(self) -> None:
        session, old = self._session, self.scene
        inventory, rates, assignments = session.inventory, session.rates, session.assignments
        situation = session.situation
        if (
            inventory is old.inventory
            and rates is old.rates
            and assignments is self._assignments
            and situation is old.situation
        ):
            return
        self._assignments = assignments
        index = old.index if inventory is old.inventory else InventoryIndex(inventory)
        self.scene = Scene(index, rates, assignments, situation)
        online = inventory.topology.by_id
        if self.zoom not in online:
            self.zoom = None
        if self.target and self.target.cpu not in online:
            self.target = Target(self.domains[0].cores[0][0])
        self.select(self.subject)

    def select(self, sources: Sequence[Source]) -> None:
        hops = self.scene.inventory.hops
        self.subject = sources
        self.keys = frozenset(key for source in sources for key in source.keys if key in hops)
        self.route = route_through(self.keys, self.scene)
        self.footprint = footprint_of(self.keys, self.scene)
        on_route = next((hop.key for hop in self.route.hops if hop.key in self.keys), None)
        busiest = on_route or self.scene.busiest(self.keys)
        self.here = None if busiest is None else self.scene.cpu_of(busiest)

    def source_for(self, occupant: Occupant) -> Source:
        inventory = self.scene.inventory
        hops = [inventory.hops[key] for key in occupant.keys if key in inventory.hops]
        return source_of(hops, inventory, title=f"{occupant.owner} {occupant.part}".strip())

    @property
    def domains(self) -> Sequence[Domain]:
        topology = self.scene.topology
        return topology.domains if self.zoom is None else (topology.domain_of[self.zoom],)

    @property
    def overlay(self) -> Overlay:
        """A move is coloured by the latency to the neighbours on its path."""
        if self.is_moving and self.neighbours:
            return LatencyOverlay(tuple(dict.fromkeys(hop.cpu for hop in self.neighbours)), self._session.latency)
        if not isinstance(chosen := OVERLAYS[self.overlay_index], LatencyOverlay):
            return chosen
        anchor = self.target.cpu if self.target and not self.is_aiming else self.here
        return LatencyOverlay((min(self.scene.topology.online) if anchor is None else anchor,), self._session.latency)

    @property
    def title(self) -> str:
        return self.subject[0].title if len(self.subject) == 1 else counted(len(self.subject), "item")

    @property
    def selectors(self) -> tuple[Selector, ...]:
        """Of what can move."""
        return tuple(
            dict.fromkeys(each for source in self.subject if not source.why_fixed for each in source.selectors)
        )

    def why_not_move(self) -> str | None:
        if not self.subject:
            return "Select a queue, a thread or a process first"
        pids = (pid for source in self.subject for pid in source.pids)
        if not self.keys and self.scene.inventory.process_by_pid.keys().isdisjoint(pids):
            return f"{self.title} {'has gone' if self.subject[0].hops else 'has no queue IRQs (is it down?)'}"
        if all(source.why_fixed for source in self.subject):
            return f"{self.title} cannot move: {self.subject[0].why_fixed}"
        return None

    @property
    def neighbours(self) -> list[PathHop]:
        return self.route.neighbours(self.keys)

    @property
    def first_occupant(self) -> Occupant | None:
        """Of the CPU or the core under the map's cursor."""
        if self.target is None or self.target.reach == "domain":
            return None
        return next(iter(self.scene.occupants(self.target.cpus(self.scene.topology))), None)

    @property
    def is_aiming(self) -> bool:
        return self.is_moving or self.is_armed

    @property
    def move(self) -> "Move":
        inputs = (self.selectors, self.keys, self.scene.topology, self._session.staged)
        if self._move is None or self._move[0] != inputs:
            self._move = (inputs, self._session.begin_move(self.selectors))
        return self._move[1]

    def forget_move(self) -> None:
        self._move = None

    @property
    def misfit(self) -> str | None:
        """What is wrong with a drop at the pointer."""
        return self.move.misfit(self.target.cpus(self.scene.topology)) if self.is_aiming and self.target else None

    def cost(self, one: int, other: int) -> CrossingCost:
        return cost_between(one, other, self.scene.topology, self._session.latency)

    def cost_at(self, target: Target, neighbour: int) -> CrossingCost:
        """In a box, the cost of a core other than the neighbour's own."""
        topology = self.scene.topology
        others = (core[0] for core in topology.domain_of[target.cpu].cores if neighbour not in core)
        return self.cost(next(others, target.cpu) if target.reach == "domain" else target.cpu, neighbour)

    def name_of(self, key: HopKey) -> str:
        return " ".join(filter(None, self.scene.name(key)))

    def name_target(self, target: Target) -> str:
        topology = self.scene.topology
        if target.reach == "domain":
            return topology.domain_of[target.cpu].label
        cpus = sorted(target.cpus(topology))
        return f"CPU{'s' if len(cpus) > 1 else ''} {','.join(map(str, cpus))}"
