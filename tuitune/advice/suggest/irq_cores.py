"""All the cores that each NIC's queues get, once every job is seated."""

from collections import Counter

from tuitune.advice.situation import Core, Feed
from tuitune.advice.suggest.floor import CROWDED, Floor
from tuitune.advice.suggest.jobs import can_move, queue_count
from tuitune.advice.suggest.seating import Seating
from tuitune.advice.suggest.seats import open_cpus
from tuitune.model.cpus import CpuSet


def irq_cores(floor: Floor, seatings: list[Seating]) -> dict[Feed, list[Core]]:
    """Their seats, and for throughput and spread also the cores that nobody needs, taken in turns."""
    situation = floor.situation
    cores: dict[Feed, list[Core]] = {}
    for seating in seatings:
        for seat, core in seating.cores.items():
            if seat.feed:
                cores.setdefault(seat.feed, []).append(core)
    opened = open_cpus(situation)
    growing = {feed: _spare_cores(floor, feed, own, opened) for feed, own in cores.items()}
    wanted = {feed: queue_count(situation, feed) for feed in cores}
    while situation.goal != "latency" and growing:
        for feed in sorted(growing, key=lambda feed: (len(cores[feed]), feed.name)):
            spare = growing[feed] = [core for core in growing[feed] if core not in floor.taken]
            if spare and len(cores[feed]) < wanted[feed]:
                cores[feed].append(core := _next_spare(floor, feed, cores[feed], spare))
                floor.taken.add(core)
            else:
                del growing[feed]
    return cores | _shared_cores(floor, [feed for feed in floor.queues_on if feed not in cores], cores)


def _shared_cores(floor: Floor, feeds: list[Feed], given: dict[Feed, list[Core]]) -> dict[Feed, list[Core]]:
    """Those that got no core join the IRQs of the others, on their own node if any are there."""
    situation = floor.situation
    cores = sorted(core for each in given.values() for core in each)
    return {
        feed: [core for core in cores if situation.topology.by_id[core[0]].node == feed.node] or cores
        for feed in feeds
        if cores and can_move(situation, feed)
    }


def _spare_cores(floor: Floor, feed: Feed, own: list[Core], usable: CpuSet) -> list[Core]:
    topology = floor.situation.topology
    everywhere = floor.situation.goal == "spread" or floor.situation.is_crowded(feed)
    domains = [each for each in topology.domains if everywhere or any(core[0] in each.cpus for core in own)]
    return [
        core
        for domain in domains
        for core in floor.free_cores(domain, set())
        if not usable.isdisjoint(core) and 0 not in core and floor.crowding.get(core, 0) < 2 * CROWDED
        if topology.by_id[core[0]].kind != "E" and feed.node in (None, topology.by_id[core[0]].node)
    ]


def _next_spare(floor: Floor, feed: Feed, own: list[Core], spare: list[Core]) -> Core:
    domain_of = floor.situation.topology.domain_of
    counts = Counter(domain_of[core[0]].label for core in own)
    others = [queues for other, queues in floor.queues_on.items() if other is not feed]

    def rank(core: Core) -> tuple[int, bool, bool]:
        is_theirs = any(core in queues for queues in others)
        return counts[domain_of[core[0]].label], core not in floor.queues_on[feed], is_theirs

    return min(spare, key=rank)
