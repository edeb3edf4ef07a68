from hypothesis import given
from hypothesis import strategies as st

from tuitune.model.topology import Cpu, Topology
from tuitune.ui.tabs.map.geometry import Target, arrange


@st.composite
def topologies(draw):
    """Unequal boxes, with unequal cores."""
    cpus = []
    for l3 in range(draw(st.integers(1, 20))):
        threads = draw(st.sampled_from([1, 2, 4]))
        for core in range(draw(st.integers(1, 24))):
            for _ in range(1 if core > 15 else threads):
                cpus.append(Cpu(len(cpus), l3 * 100 + core, l3, l3 // 3, l3 // 6))
    return Topology(tuple(cpus))


@given(topologies(), st.integers(50, 200), st.integers(19, 60))
def test_every_cpu_has_its_own_place_that_the_pointer_and_the_arrows_can_reach(topology, width, height):
    arrangement = arrange(topology.domains, len(str(len(topology.cpus))), width, height)
    assert set(arrangement.positions) == topology.online
    for cpu, (x, y) in arrangement.positions.items():
        assert x + arrangement.cell.width <= width
        assert arrangement.target_at(x, y) == arrangement.target_at(x + arrangement.cell.width - 1, y) == Target(cpu)
    cpu, steps = 0, 0
    while (cpu := arrangement.neighbour(cpu, 0, 1)) is not None:
        steps += 1
    assert steps == len({y for _, y in arrangement.positions.values()}) - 1
