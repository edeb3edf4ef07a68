"""What is worth a row beside the VMs: containers, and the processes that are active or pinned."""

from tuitune.model.groups import Group
from tuitune.model.inventory import Inventory
from tuitune.model.rates import ACTIVE_LOAD, Rates
from tuitune.model.tasks import NAPI_PREFIX, Process
from tuitune.model.text import natural_key
from tuitune.model.topology import Topology


def is_pinned(process: Process, topology: Topology) -> bool:
    """Clearing a core narrows every process a little, which is no pin."""
    if process.kernel and not process.name.startswith(NAPI_PREFIX):
        return False
    few = len(topology.online) // 2
    return any(thread.movable and thread.allowed and len(thread.allowed) <= few for thread in process.threads)


def notable_processes(inventory: Inventory, rates: Rates) -> list[Process]:
    in_vms = {thread.pid for vm in inventory.vms for thread in vm.threads}
    return [
        process
        for process in inventory.processes
        if process.pid not in in_vms
        and (rates.processes.get(process.pid, 0) >= ACTIVE_LOAD or is_pinned(process, inventory.topology))
    ]


def containers_of(inventory: Inventory) -> list[tuple[Group, list[Process]]]:
    """By name, each with its processes."""
    containers = (item for item in inventory.groups.items() if item[0].kind == "container")
    return sorted(containers, key=lambda item: natural_key(item[0].name))
