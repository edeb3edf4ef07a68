"""How planning the whole of the simulated epyc host grows with its VMs, and what findings cost a tick."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from figure import Figure

from tuitune.advice.request import GOALS, Request
from tuitune.advice.rules.table import find
from tuitune.advice.suggest.planner import suggest
from tuitune.latency.cache import load_cached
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
    works = {f"planning for {goal}": partial(suggest, inventory, rates, Request(goal), matrix) for goal in GOALS}
    return {name: milliseconds(work) for name, work in {**works, "findings": partial(find, inventory, rates)}.items()}


def figures() -> Iterator[Figure]:
    usual, crowded = costs(60), costs(240)
    for name in usual:
        yield Figure(f"{name} on epyc with 240 VMs", crowded[name], "ms CPU", "with 60", usual[name], 4)
