"""The rows of `show` for containers and processes, the busiest first."""

from collections.abc import Callable, Iterable

from tuitune.model.inventory import Inventory
from tuitune.model.naming import group_of, label_for_group
from tuitune.model.notable import containers_of, notable_processes
from tuitune.model.rates import Rates
from tuitune.model.tasks import Process, Thread
from tuitune.wording.facts import percent
from tuitune.wording.memory import memory_facts

CONTAINERS = "CONTAINER|MANAGER|>PROCESSES|>LOAD"
PROCESSES = "PROCESS|>PID|IN|>LOAD|ALLOWED|MEMORY"


def container_rows(inventory: Inventory, rates: Rates) -> list[list[str]]:
    return [
        [group.name, f"{group.manager} {group.id or ''}".strip(), str(len(members)), _shown_load(members, rates)]
        for group, members in sorted(containers_of(inventory), key=lambda item: -_load(item[1], rates))
    ]


def process_rows(inventory: Inventory, rates: Rates, masks: Callable[[Iterable[Thread]], str]) -> list[list[str]]:
    return [
        [
            process.name,
            str(process.pid),
            label_for_group(group) if (group := group_of(process)) else "",
            _shown_load([process], rates),
            masks(process.threads),
            memory_facts(process, inventory, rates),
        ]
        for process in sorted(notable_processes(inventory, rates), key=lambda each: -_load([each], rates))
    ]


def _load(processes: Iterable[Process], rates: Rates) -> float:
    return sum(rates.processes.get(process.pid, 0.0) for process in processes)


def _shown_load(processes: Iterable[Process], rates: Rates) -> str:
    return percent(_load(processes, rates)) if rates.seconds else ""
