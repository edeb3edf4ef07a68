"""How planning the whole of the simulated epyc host grows with its VMs, and what findings cost a tick.

python benchmarks/planning.py
"""

import math
import time
from collections.abc import Callable
from functools import partial

from tuitune.advice.findings import find
from tuitune.advice.planner import suggest
from tuitune.advice.request import GOALS, Request
from tuitune.demo.machines import epyc
from tuitune.measure.cache import load_cached
from tuitune.sampling.monitor import observe

GUESTS = (15, 30, 60, 120, 240)


def milliseconds(work: Callable[[], object]) -> float:
    """The least processor time of five runs."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


def main() -> None:
    print(f"{'VMs':>5}{''.join(f'{name:>12}' for name in (*GOALS, 'one VM', 'findings'))}   (ms)")
    rows = {}
    for guests in GUESTS:
        system = epyc(lambda: 0.0, guests).system
        inventory, rates = observe(system)
        matrix = load_cached(system, inventory.topology)
        requests = [*map(Request, GOALS), Request("latency", vm="db01")]
        works = [
            *(partial(suggest, inventory, rates, each, matrix) for each in requests),
            partial(find, inventory, rates),
        ]
        rows[guests] = list(map(milliseconds, works))
        print(f"{guests:>5}{''.join(f'{each:>12.1f}' for each in rows[guests])}")
    pairs = zip(rows[GUESTS[0]], rows[GUESTS[-1]], strict=True)
    powers = (math.log(last / first, GUESTS[-1] / GUESTS[0]) for first, last in pairs)
    print(f"{'power':>5}{''.join(f'{power:>12.2f}' for power in powers)}   (1 is linear)")


if __name__ == "__main__":
    main()
