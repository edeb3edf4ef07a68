import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.trial.comparison import compare, default_rounds, fewest_rounds

TRIALS = 1000
NOISES = {
    "plain": lambda chance, _: chance.gauss(1, 0.03),
    "drift": lambda chance, run: chance.gauss(1, 0.03) * (1 + 0.02 * run),
    "outliers": lambda chance, _: chance.gauss(1, 0.03) * (chance.uniform(2, 10) if chance.random() < 0.15 else 1),
    "bands": lambda chance, _: chance.gauss(1, 0.01) * chance.choice([65, 83, 99]),
}


def verdicts(noise, effects, seed):
    """One trial, shuffled as the runner shuffles it."""
    chance, effects = random.Random(seed), [1, *effects]
    runs = [[] for _ in effects]
    order = [arm for _ in range(default_rounds(len(effects) - 1)) for arm in chance.sample(range(len(runs)), len(runs))]
    for run, arm in enumerate(order):
        runs[arm].append(NOISES[noise](chance, run) * effects[arm])
    return {compare(runs[0], other, higher_is_better=True, comparisons=len(runs) - 1).verdict for other in runs[1:]}


@pytest.mark.parametrize("layouts", [1, 4])
@pytest.mark.parametrize("noise", NOISES)
def test_identical_layouts_seldom_get_a_verdict(noise, layouts):
    assert sum(verdicts(noise, [1] * layouts, seed) != {"unclear"} for seed in range(TRIALS)) <= 0.05 * TRIALS


@pytest.mark.parametrize(("effect", "verdict"), [(1.1, "better"), (0.9, "worse")])
def test_a_tenth_is_found_under_plain_noise(effect, verdict):
    assert sum(verdicts("plain", [effect], seed) == {verdict} for seed in range(TRIALS)) >= 0.95 * TRIALS


def test_the_interval_is_wilcoxons():
    # Tables give 8 as the two-sided 5% value for ten pairs: the ninth of the 55 averages from each end.
    found = compare([0] * 10, [2**power for power in range(10)], higher_is_better=True)
    averages = sorted((2**one + 2**other) / 2 / 512 for one in range(10) for other in range(one + 1))
    assert found == (averages[27], (averages[8], averages[-9]), "better")
    assert (fewest_rounds(1), default_rounds(1)) == (6, 12)


def test_a_certain_but_trivial_change_is_unclear():
    assert compare([100] * 12, [100.5] * 12, higher_is_better=True).verdict == "unclear"
    assert compare([100] * 12, [100.5] * 12, higher_is_better=True, trivial=0.001).verdict == "better"


def test_one_wild_round_does_not_hide_a_verdict():
    found = compare([100] * 12, [80] * 11 + [5000], higher_is_better=False)
    assert (found.verdict, found.change) == ("better", pytest.approx(-0.2))


def test_too_few_rounds_give_no_interval():
    assert compare([100] * 5, [50] * 5, higher_is_better=False) == (-0.5, None, "unclear")


@given(st.lists(st.tuples(*[st.integers(-5, 10**6)] * 2), min_size=6, max_size=20))
def test_the_direction_only_swaps_the_verdict(pairs):
    higher, lower = (compare(*zip(*pairs, strict=True), higher_is_better=way) for way in (True, False))
    assert higher.interval[0] <= higher.change <= higher.interval[1]
    assert {higher.verdict, lower.verdict} in ({"unclear"}, {"better", "worse"})
