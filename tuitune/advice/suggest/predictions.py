"""What each hop of a path costs now, and would cost."""

from itertools import pairwise
from typing import TYPE_CHECKING

from tuitune.advice.situation import Situation
from tuitune.model.inventory import HopKey
from tuitune.model.topology import Distance

if TYPE_CHECKING:
    from tuitune.latency.matrix import LatencyMatrix

_WORDS = {
    Distance.SAME_CPU: "one CPU",
    Distance.SAME_CORE: "one core",
    Distance.SAME_L3: "one L3",
    Distance.SAME_NODE: "two L3s",
    Distance.REMOTE: "two nodes",
}


def predict(before: Situation, after: Situation, pids: set[int], matrix: "LatencyMatrix | None") -> list[str]:
    """For the busiest hop of each stage. Of a VM's paths, only those that are busy, if any is."""
    pairs: dict[tuple[HopKey, HopKey], None] = {}
    for pid in sorted(pids):
        paths = [path for feed in before.feeds for path in feed.consumers.get(pid, ())]
        busy = [path for path in paths if all(map(before.busy_among, path.stages[:2]))]
        # A passed-through VF's interrupts may be posted straight to a vCPU, and then they are no hop.
        hosted = [
            path for path in paths if getattr(before.inventory.hops[path.stages[0][0]], "queue", None) is not None
        ]
        for path in busy or hosted[:1]:
            keys = [next((hop.key for hop in before.busy_among(stage)), stage[0]) for stage in path.stages]
            pairs.update(dict.fromkeys(pairwise(keys)))
    lines = []
    for pair in pairs:
        now, then = _cost(before, pair, matrix), _cost(after, pair, matrix)
        if then:
            one, other = (before.label(before.inventory.hops[key]) for key in pair)
            lines.append(f"{one} → {other}: {then}" + (f" (now {now})" if now and now != then else ""))
    return lines


def _cost(situation: Situation, pair: tuple[HopKey, HopKey], matrix: "LatencyMatrix | None") -> str | None:
    topology = situation.topology
    ends = [situation.cpus_of(situation.inventory.hops[key]) for key in pair]
    if any(len({topology.domain_of[cpu].cpus for cpu in cpus}) != 1 for cpus in ends):
        return None
    one, other = min(ends[0]), max(ends[1])
    if matrix and (ns := matrix.between(one, other)) is not None:
        return f"{'about ' if matrix.is_estimate(one, other) else ''}{ns:.0f} ns"
    distance = topology.distance(one, other)
    return "two cores" if distance == Distance.SAME_NODE and topology.by_id[one].l3 is None else _WORDS[distance]
