"""The path through a selection, and what each step along it costs."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from tuitune.latency.heatmap.scale import Scale
from tuitune.latency.matrix import LatencyMatrix
from tuitune.model.inventory import HopKey, Path
from tuitune.model.topology import Distance, Topology
from tuitune.ui.tabs.map.scene import Scene

# With more hops in one stage than this the whole machine would be highlighted, so its busiest stands for it.
MOST_HIGHLIGHTED = 16


class CrossingCost(NamedTuple):
    share: float  # from 0 for the nearest to 1 for the farthest
    text: str
    shares_a_core: bool = False  # near, but two busy hops there starve each other
    ns: float | None = None

    @property
    def short(self) -> str:
        """At most six characters."""
        return self.text.replace("same CPU", "here").removeprefix("same ").replace(" ", "")


_DISTANCES = (
    CrossingCost(0, "same CPU", True),
    CrossingCost(0, "same core", True),
    CrossingCost(0.2, "same L3"),
    CrossingCost(0.7, "same node"),
    CrossingCost(1, "remote"),
)
scale_of = lru_cache(maxsize=1)(Scale.of)


def cost_between(one: int, other: int, topology: Topology, matrix: LatencyMatrix | None) -> CrossingCost:
    """Nanoseconds only where there is a measurement."""
    ns = matrix.between(one, other) if matrix else None
    if matrix is None or ns is None:
        return cost_of(topology.distance(one, other))
    text = f"{'~' if matrix.is_estimate(one, other) else ''}{ns:.0f} ns"
    return CrossingCost(scale_of(matrix).share(ns), text, other in topology.core_of[one], ns)


def cost_of(distance: Distance) -> CrossingCost:
    return _DISTANCES[distance]


class PathHop(NamedTuple):
    """The hop that stands for one stage of a path: the busiest, or the selected one."""

    key: HopKey
    cpu: int


class Route(NamedTuple):
    highlighted: frozenset[HopKey] = frozenset()
    hops: tuple[PathHop, ...] = ()
    via: str = ""
    other_paths: int = 0

    def neighbours(self, moving: frozenset[HopKey]) -> list[PathHop]:
        """The hops next to those that move."""
        moves = [hop.key in moving for hop in self.hops]
        return [
            hop for index, hop in enumerate(self.hops) if not moves[index] and any(moves[max(index - 1, 0) : index + 2])
        ]


def route_through(selected: frozenset[HopKey], scene: Scene) -> Route:
    """Where several paths pass through the selection, the busiest."""
    paths = [path for path, members in scene.index.path_members if not members.isdisjoint(selected)]
    if not paths:
        return Route(selected)
    path = max(paths, key=lambda path: _traffic(path, scene)) if len(paths) > 1 else paths[0]
    highlighted, hops = set(selected), []
    for stage in path.stages:
        chosen = [key for key in stage if key in selected]
        if not chosen:
            busy = [key for key in stage if key[0] == "thread" or scene.is_busy(key)]
            highlighted.update(busy if len(busy) <= MOST_HIGHLIGHTED else ())
        if (key := scene.busiest(chosen or stage)) and (cpu := scene.cpu_of(key)) is not None:
            hops.append(PathHop(key, cpu))
            highlighted.add(key)
    return Route(frozenset(highlighted), tuple(hops), path.via, len(paths) - 1)


def busiest_path_cost(scene: Scene, matrix: LatencyMatrix | None) -> str | None:
    """From end to end where it is measured, and otherwise its longest step."""
    hops = route_through(scene.index.on_any_path, scene).hops
    costs = [cost_between(start.cpu, end.cpu, scene.topology, matrix) for start, end in pairwise(hops)]
    if not costs:
        return None
    measured = [cost.ns for cost in costs if cost.ns is not None]
    return f"{sum(measured):.0f}ns" if len(measured) == len(costs) else max(costs, key=lambda cost: cost.share).short


def _traffic(path: Path, scene: Scene) -> float:
    """Judged by the first threads on it, since many paths share the same queues."""
    threads: Sequence[HopKey] = path.stages[1] if len(path.stages) > 1 else ()
    return sum(map(scene.weight, threads))
