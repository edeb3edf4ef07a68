"""A simulated machine's core-to-core latencies, drawn from ranges that are typical of its processor."""

from typing import TYPE_CHECKING, NamedTuple

from tuitune.discover.cpu.topology import read_topology
from tuitune.simulator.kernel.machine import Kernel

if TYPE_CHECKING:
    from tuitune.latency.matrix import Method

# The same as latency.cache.CARRIED_PATH, whose module loads numpy.
_CARRIED_PATH = "/tuitune/latency.json"

Range = tuple[float, float]


class Latencies(NamedTuple):
    """In nanoseconds."""

    method: "Method"
    siblings: Range
    inside: Range  # one L3 domain
    across: Range
    sockets: Range = (0, 0)


def add_latencies(kernel: Kernel, latencies: Latencies) -> None:
    kernel.files.put(_CARRIED_PATH, lambda: _render(kernel, latencies))


def _render(kernel: Kernel, latencies: Latencies) -> str:
    import numpy as np

    from tuitune.latency.cache import dump_matrix
    from tuitune.latency.matrix import matrix_for

    topology = read_topology(kernel.system, kernel.cpus.online)
    cpus = [topology.by_id[cpu] for cpu in sorted(topology.online)]
    core, domain, package = np.array([(cpu.core or 0, cpu.l3 or 0, cpu.package or 0) for cpu in cpus]).T
    tier = sum((each[:, None] != each).astype(int) for each in (core, domain, package))
    low, high = np.array(latencies[1:]).T
    # Cores further apart on the ring are a little slower, with some grain.
    place = core % kernel.cpus.processor.cores / kernel.cpus.processor.cores
    share = 0.4 * (place[:, None] + place) + 0.2 * ((core[:, None] + 3) * (core + 3) % 11 / 10)
    return dump_matrix(matrix_for(topology, latencies.method, "simulated", low[tier] + (high - low)[tier] * share))
