"""The NICs as the units in which they are tuned, with the owners that each feeds."""

from collections.abc import Collection
from dataclasses import dataclass, field

from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq
from tuitune.model.inventory import Inventory, Path
from tuitune.model.tasks import NAPI_PREFIX, Thread
from tuitune.model.text import natural_key

Queue = tuple[Irq, ...]  # empty for one that a change of channels has yet to make


@dataclass(eq=False)
class Feed:
    """Ports that are tuned as one: a port alone, or those of one bond on one node."""

    name: str
    node: int | None
    cpus: CpuSet  # those of its node that are not set aside
    ports: list[str] = field(default_factory=list)
    irqs: list[Irq] = field(default_factory=list)
    queues: list[Queue] = field(default_factory=list)  # in the order in which a spread deals them out
    napi_threads: list[Thread] = field(default_factory=list)
    consumers: dict[int, list[Path]] = field(default_factory=dict)  # by their owners' pids
    can_move: bool = True  # not if the kernel manages its IRQs

    def delivers_to(self, pids: Collection[int]) -> bool:
        """Through its own queues, and not only through a VF that is passed through."""
        own = {irq.key for irq in self.irqs}
        return any(not own.isdisjoint(path.stages[0]) for pid in pids for path in self.consumers.get(pid, ()))


def find_feeds(inventory: Inventory) -> list[Feed]:
    topology = inventory.topology
    bond_of = {port: nic for nic in inventory.nics if nic.kind == "bond" for port in nic.lower}
    feeds: dict[tuple[str, int | None], Feed] = {}
    feed_of: dict[str, Feed] = {}
    for port in sorted(inventory.queues, key=natural_key):
        queues = list(inventory.queues[port].values())
        node, bond = topology.choice_of(queues[0][0].node), bond_of.get(port)
        near = topology.open_cpus if node is None else topology.open_cpus & topology.nodes[node] or topology.open_cpus
        feed = feed_of[port] = feeds.setdefault((bond.name if bond else port, node), Feed(port, node, near))
        feed.ports.append(port)
        feed.irqs += [irq for queue in queues for irq in queue]
        channels = nic.ethtool.get("combined", 0) if (nic := inventory.nic_by_name.get(port)) else 0
        feed.queues += [*queues, *[()] * (channels - len(queues) if len(queues) == 1 else 0)]
        feed.can_move &= any(queue[0].movable is not False for queue in queues)
        if bond and tuple(feed.ports) == inventory.ports_of(bond.name):
            feed.name = bond.name
    for process in inventory.processes:
        port = process.name.removeprefix(NAPI_PREFIX).rpartition("-")[0]
        if process.kernel and process.name.startswith(NAPI_PREFIX) and port in feed_of:
            feed_of[port].napi_threads += process.threads
    ports_of = {nic: inventory.ports_of(nic) for nic in {path.nic for path in inventory.paths}}
    for path in inventory.paths:
        last = inventory.hops.get(path.stages[-1][0]) if path.stages else None
        if isinstance(last, Thread):
            vm = inventory.vm_of_thread.get(last.tid)
            for feed in dict.fromkeys(feed_of[port] for port in ports_of[path.nic] if port in feed_of):
                feed.consumers.setdefault(vm.pid if vm else last.pid, []).append(path)
    return list(feeds.values())
