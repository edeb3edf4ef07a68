import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.trial.simulation import NOISES, simulate, verdicts
from tuitune.trial.budget import Budget
from tuitune.trial.comparison import RISK, compare, fewest_rounds


@pytest.mark.parametrize("layouts", [1, 4])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("budget", [Budget(40), Budget(12, is_fixed=True)], ids=["looks", "fixed"])
def test_identical_layouts_seldom_get_a_verdict(noise, layouts, budget):
    trials = [simulate(noise, [1] * layouts, seed, budget) for seed in range(200)]
    assert sum(set(verdicts(each)) != {"unclear"} for each in trials) <= 0.05 * len(trials)


@pytest.mark.parametrize(("effect", "verdict"), [(1.1, "better"), (0.9, "worse")])
@pytest.mark.parametrize("noise", NOISES)
def test_a_tenth_is_found(noise, effect, verdict):
    assert sum(verdicts(simulate(noise, [effect], seed)) == [verdict] for seed in range(50)) >= 45


@given(st.integers(1, 200), st.integers(1, 200), st.booleans())
def test_the_looks_together_spend_the_risk_however_the_trial_ends(most, ended, is_fixed):
    budget, ended = Budget(most, is_fixed=is_fixed), min(ended, most)
    earlier = sum(budget.risk(look, is_last=False) for look in budget.looks if look < ended)
    assert earlier + budget.risk(ended, is_last=True) == pytest.approx(RISK)


def test_it_stops_once_the_change_is_clear_or_negligible():
    clear, nothing = (simulate("plain", [effect], seed=1) for effect in (1.3, 1))
    assert (len(clear.rounds), clear.ending) == (12, "settled")
    assert (nothing.ending, nothing.layouts[0].comparison.why_unclear) == ("settled", "negligible")
    assert len(nothing.rounds) <= 60


@pytest.mark.parametrize(("minutes", "seconds_a_round", "rounds"), [(None, 90, 20), (None, 600, 12), (25, 600, 3)])
def test_time_ends_it_but_by_default_not_before_a_verdict_is_possible(minutes, seconds_a_round, rounds):
    results = simulate("bands", [1], 1, Budget(minutes=minutes), seconds_a_round=seconds_a_round)
    assert (len(results.rounds), results.ending) == (rounds, "time")


def test_signs_decide_where_jumps_between_bands_hide_the_change():
    found = compare([100] * 42, [110] * 30 + [40] * 12, higher_is_better=True)
    assert (found.verdict, found.interval) == ("better", pytest.approx((0.1, 0.1)))
    assert compare([100] * 42, [110] * 28 + [40] * 14, higher_is_better=True).why_unclear == "noisy"


def test_the_interval_is_wilcoxons():
    # Tables give 8 as the two-sided 5% value for ten pairs: the ninth of the 55 averages from each end.
    found = compare([0] * 10, [2**power for power in range(10)], higher_is_better=True)
    averages = sorted((2**one + 2**other) / 2 / 512 for one in range(10) for other in range(one + 1))
    assert found == (averages[27], (averages[8], averages[-9]), "better", None)
    assert fewest_rounds(RISK) == 6


def test_a_certain_but_trivial_change_is_unclear():
    assert compare([100] * 12, [100.5] * 12, higher_is_better=True).verdict == "unclear"
    assert compare([100] * 12, [100.5] * 12, higher_is_better=True, trivial=0.001).verdict == "better"


def test_one_wild_round_does_not_hide_a_verdict():
    found = compare([100] * 12, [80] * 11 + [5000], higher_is_better=False)
    assert (found.verdict, found.change) == ("better", pytest.approx(-0.2))


def test_too_few_rounds_give_no_interval():
    assert compare([100] * 5, [50] * 5, higher_is_better=False) == (-0.5, None, "unclear", "few-rounds")


@given(st.lists(st.tuples(*[st.integers(-5, 10**6)] * 2), min_size=6, max_size=20))
def test_the_direction_only_swaps_the_verdict(pairs):
    higher, lower = (compare(*zip(*pairs, strict=True), higher_is_better=way) for way in (True, False))
    assert higher.interval[0] <= higher.change <= higher.interval[1]
    assert {higher.verdict, lower.verdict} in ({"unclear"}, {"better", "worse"})
