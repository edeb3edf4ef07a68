"""Memory by node, in words."""

from tuitune.model.inventory import Inventory
from tuitune.model.memory import NodeSet
from tuitune.model.memory_moves import nodes_of
from tuitune.model.rates import Rates
from tuitune.model.tasks import Process, Vm
from tuitune.model.text import binary_size, rough_size

_MOSTLY = 0.5


def hugepage_facts(node: int, inventory: Inventory) -> str:
    pools = (pool for pool in inventory.host.hugepages if pool.node == node and pool.total)
    return ", ".join(f"{pool.total:,} of {binary_size(pool.size_kib * 1024)} ({pool.free:,} free)" for pool in pools)


def memory_facts(owner: Process | Vm, inventory: Inventory, rates: Rates) -> str:
    """Such as "16 GiB on node 1, remote", where most of it is on no node that its threads are running on."""
    memory = owner.memory
    if memory is None:
        return ""
    if len(inventory.nodes) < 2:
        return rough_size(memory.total)
    running = _running_on(owner, inventory, rates)
    return f"{memory}, remote" if running and memory.share_outside(running) > _MOSTLY else str(memory)


def _running_on(owner: Process | Vm, inventory: Inventory, rates: Rates) -> NodeSet:
    threads = [thread for thread in owner.threads if thread.role == "vcpu"] or owner.threads
    seen = (rates.threads.get(thread.tid) for thread in threads)
    return nodes_of(frozenset(own.cpu for own in seen if own and own.load), inventory)
