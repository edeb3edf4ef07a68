from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.latency.support import Replay, chiplets, ideal
from tuitune.latency.csv_file import load_csv
from tuitune.latency.matrix import matrix_for, medians_by, unknown_cells
from tuitune.latency.order import ordered_pairs
from tuitune.latency.pair_sampler import PairSampler
from tuitune.latency.probe import Miss


def finished(source, blank):
    survey = PairSampler(blank, source)
    while survey.step():
        pass
    return survey


def blank_of(topology):
    return matrix_for(topology, "cas", "measured")


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([1, 2, 4]), st.sets(st.integers(0, 20)))
def test_every_usable_pair_comes_once(domains, cores, threads, skipped):
    blank = replace(blank_of(chiplets(domains, cores, threads)), skipped=dict.fromkeys(skipped, "isolated"))
    usable = [cpu for cpu in blank.cpus if cpu not in skipped]
    assert sorted(pair[::-1] for pair in ordered_pairs(blank)) == list(combinations(usable, 2))


def test_domains_come_first_then_cores_then_second_threads():
    topology = chiplets(4, 8)
    pairs = list(ordered_pairs(blank_of(topology)))
    assert len({frozenset(topology.by_id[cpu].l3 for cpu in pair) for pair in pairs[:10]}) == 10
    of_cores = [index for index, pair in enumerate(pairs) if max(pair) < 32]
    assert max(of_cores) == comb(32, 2) + 3 - 1
    assert all(one - other == 32 for one, other in pairs[max(of_cores) + 1 :][:29])


def test_gaps_are_estimated_from_their_domains_and_siblings_from_siblings():
    truth = ideal(chiplets())
    ns = unknown_cells(16)
    for one, other in ((0, 1), (0, 4), (0, 8)):
        ns[one, other] = ns[other, one] = truth.between(one, other)
    matrix = replace(truth, ns=ns, skipped={7: "isolated"})
    assert [matrix.between(*pair) for pair in ((2, 11), (3, 13), (5, 13), (4, 5), (0, 7), (2, 2), (0, 99))] == [
        *(20, 84, 8),
        *(None,) * 4,
    ]
    assert matrix.is_estimate(2, 11)
    assert not matrix.is_estimate(0, 1)


@given(st.lists(st.tuples(st.integers(0, 4), st.floats(0.1, 1e6) | st.just(np.nan)), min_size=1))
def test_medians_by_kind_are_numpys(cells):
    kinds, values = map(np.array, zip(*cells, strict=True))
    known = [values[(kinds == kind) & np.isfinite(values)] for kind in range(5)]
    expected = [np.median(some) if len(some) else np.nan for some in known]
    np.testing.assert_allclose(medians_by(kinds, values, 5), expected, atol=1e-6)


def test_a_steady_pair_is_visited_once_and_a_noisy_one_until_its_budget_ends():
    topology = chiplets()
    steady, noisy = Replay(ideal(topology), noise=0.02), Replay(ideal(topology), noise=1)
    survey = finished(steady, blank_of(topology))
    finished(noisy, blank_of(topology))
    assert len(steady.asked) == 120
    assert {noisy.asked.count(pair) for pair in noisy.asked} == {2, 3, 4}
    np.testing.assert_allclose(survey.matrix().ns, steady.truth.ns, rtol=0.03)
    assert np.nanmedian(survey.matrix().spread / steady.truth.ns) == pytest.approx(0.02 * 1.35, rel=0.1)
    assert survey.progress()[:2] == (120, 120)


def test_interrupted_bursts_do_not_move_the_result():
    class Interrupted(Replay):
        def sample(self, pairs):
            return [[90_000.0] * 5 + reading[5:] for reading in super().sample(pairs)]

    topology = chiplets(1, 2, 1)
    assert finished(Interrupted(ideal(topology)), blank_of(topology)).matrix().between(0, 1) == 20


@pytest.mark.parametrize(
    ("kind", "tries", "word"), [("held", 3, "real-time"), ("refused", 1, "cpuset"), ("moved", 3, "moved")]
)
def test_a_cpu_that_keeps_missing_is_marked_and_the_rest_is_measured(kind, tries, word):
    topology = chiplets()
    source = Replay(ideal(topology), misses={5: kind})
    survey = finished(source, blank_of(topology))
    matrix = survey.matrix()
    assert list(matrix.skipped) == [5]
    assert word in matrix.skipped[5]
    assert sum(5 in pair for pair in source.asked) == tries
    assert (matrix.pairs_known, matrix.pairs_estimated) == (comb(15, 2), 0)
    assert survey.progress().share == 1


def test_one_missed_deadline_loses_no_pair():
    class Unlucky(Replay):
        def sample(self, pairs):
            readings = super().sample(pairs)
            return [readings[0], Miss("held", pairs[1][0])] if len(self.asked) == len(pairs) else readings

    topology = chiplets()
    matrix = finished(Unlucky(ideal(topology)), blank_of(topology)).matrix()
    assert (matrix.pairs_known, matrix.skipped) == (120, {})


@pytest.mark.parametrize(("name", "domains"), [("epyc-7773X", 8), ("epyc-7R13", 12)])
def test_a_twentieth_of_a_real_epyc_gives_the_picture(machines, name, domains):
    with (machines / "latency" / f"{name}.csv").open("rb") as file:
        truth = load_csv(file, name)
    survey = PairSampler(blank_of(chiplets(domains, 8)), Replay(truth, noise=0.03))
    share = 0.05 * survey.progress().total
    while survey.step() and survey.progress().done <= share:
        picture = survey.matrix()
    errors = np.abs(picture.filled / truth.ns - 1)[np.isnan(picture.ns) & np.isfinite(truth.ns)]
    assert picture.pairs_known <= share
    assert np.median(errors) < 0.1
