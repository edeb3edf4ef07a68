"""How planning the whole of the simulated epyc host grows with its VMs, and what findings and drops cost."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from figure import Figure

from tuitune.advice.request import GOALS, Request
from tuitune.advice.rules.table import find
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.drops import misfit, plan_drop
from tuitune.advice.suggest.planner import suggest
from tuitune.latency.cache import load_cached
from tuitune.model.selectors import Selector
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.machines import epyc


def milliseconds(work: Callable[[], object]) -> float:
    """The least processor time of five runs."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


def costs(guests: int) -> dict[str, float]:
    system = epyc(lambda: 0.0, guests).system
    inventory, rates = observe(system)
    matrix = load_cached(system, inventory.topology)
    works: dict[str, Callable[[], object]] = {
        f"planning for {goal}": partial(suggest, inventory, rates, Request(goal), matrix) for goal in GOALS
    }
    situation, dragged, box = Situation(inventory, rates), [Selector("vm", "db02")], inventory.topology.domains[3].cpus
    works |= {
        "findings": partial(find, inventory, rates),
        "what would not fit a drag's target": partial(misfit, situation, dragged, box),
        "a drop": partial(plan_drop, situation, dragged, box),
    }
    return {name: milliseconds(work) for name, work in works.items()}


def figures() -> Iterator[Figure]:
    usual, crowded = costs(60), costs(240)
    for name in usual:
        yield Figure(f"{name} on epyc with 240 VMs", crowded[name], "ms CPU", "with 60", usual[name], 4)
