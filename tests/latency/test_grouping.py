import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.latency.support import chiplets, ideal
from tuitune.latency.grouping import find_groups


def machine(domains, cores, threads, levels, *, adjacent=False, noise=0.0):
    """Nanoseconds inside a core, inside an L3 and beyond it, and the groups that they should give."""
    cpus = np.arange(domains * cores * threads)
    core = cpus // threads if adjacent else cpus % (domains * cores)
    domain = core // cores
    ns = np.select([core[:, None] == core, domain[:, None] == domain], levels[:2], levels[2])
    half = np.tril(ns * np.random.default_rng(1).lognormal(0, noise, ns.shape), -1)
    groups = [np.flatnonzero(domain == number).tolist() for number in range(domains)]
    return np.where(cpus[:, None] == cpus, np.nan, half + half.T), groups


@given(st.integers(1, 6), st.integers(3, 6), st.integers(1, 2), st.integers(1, 2), st.integers(0, 99))
def test_groups_are_the_l3_domains(domains, cores, threads, packages, seed):
    matrix = ideal(chiplets(domains, cores, threads, min(packages, domains)))
    noise = np.random.default_rng(seed).uniform(0.92, 1.08, matrix.ns.shape)
    assert find_groups(matrix.ns * noise * noise.T) == [list(group.cpus) for group in matrix.groups]


def test_a_cpu_that_was_busy_stays_in_its_group():
    ns = ideal(chiplets(2, 4, 1)).ns
    ns[5] = ns[:, 5] = ns[5] * 3
    assert find_groups(ns) == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize("adjacent", [False, True])
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((1, 8, 2, (18, 45, 0)), id="slow siblings"),
        pytest.param((2, 8, 4, (12, 60, 200)), id="four threads a core"),
        pytest.param((2, 16, 1, (0, 55, 110)), id="two sockets with a mesh"),
        pytest.param((2, 8, 2, (8, 40, 68)), id="close domains"),
        pytest.param((8, 2, 1, (0, 25, 110)), id="two cores a domain"),
        pytest.param((4, 2, 2, (8, 25, 110)), id="two cores a domain with siblings"),
    ],
)
def test_other_shapes(shape, noise, adjacent):
    ns, groups = machine(*shape, adjacent=adjacent, noise=noise)
    assert find_groups(ns) == groups


def test_pairs_that_are_numbered_as_siblings_are_no_domains():
    ns, groups = machine(1, 8, 2, (25, 80, 0))
    assert find_groups(ns) == groups


def test_one_wild_cell_joins_no_domains():
    ns, groups = machine(4, 4, 1, (0, 20, 85))
    ns[0, 9] = ns[9, 0] = 30
    assert find_groups(ns) == groups


def test_parts_without_a_measurement_between_them_stay_apart():
    ns, groups = machine(2, 4, 1, (0, 20, np.nan))
    assert find_groups(ns) == groups
