"""The gate's mathematics, and a quick seeded version of benchmarks/gate_power.py."""

from itertools import product

import numpy as np
import pytest
from gate_power import ALPHA, GAINS, KINDS, binary, coverage, false_passes, graded, looks_worse, power, ties_pass
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from holdgate.stats.design import USUAL_DISAGREEMENT, Design, level_for
from holdgate.stats.exact import ExactTest
from holdgate.stats.sequential import decide

RNG = np.random.default_rng(0)


def test_attempts_share_alpha_and_the_first_gets_half():
    assert level_for(1, 0.05) == 0.025
    assert 0.0499 < sum(level_for(attempt, 0.05) for attempt in range(1, 10_000)) < 0.05


@pytest.mark.parametrize("level", [0.025, 0.1, 0.3])
def test_the_exact_bounds_spend_their_level_and_no_more(level):
    """Every way for a no-better candidate to win or lose 12 disagreements, spread over four looks."""
    disagree = np.array([1, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0, 1, 1, 0], bool)
    passes = 0
    for signs in product((1.0, -1.0), repeat=12):
        differences, test = np.zeros(16), ExactTest(16, level, RNG)
        differences[disagree] = signs
        passes += any(test.passes(differences[:look]) for look in (4, 8, 12, 16))
    assert level / 2 < passes / 2**12 <= level


@given(st.integers(0, 40), st.integers(0, 40))
def test_with_one_look_it_is_mcnemars_exact_test(wins, losses):
    test = decide(
        Design(100, 0.025, "binary", stop_early=False),
        np.repeat([1.0, -1, 0], [wins, losses, 100 - wins - losses]),
        RNG,
    )
    assert (test.decision == "pass") == (stats.binom.sf(wins - 1, wins + losses, 0.5) <= 0.025)


@given(
    st.lists(st.sampled_from([-1.0, -0.3, 0, 0.2, 1.0, 1.0]), min_size=1, max_size=120),
    st.sampled_from(["binary", "graded"]),
    st.sampled_from([0, -0.1]),
)
def test_the_interval_agrees_with_the_verdict(differences, kind, null):
    test = decide(Design(len(differences), 0.025, kind, null), np.array(differences), np.random.default_rng(0))
    low, high = test.interval()
    assert -1 <= low <= test.differences.mean() <= high <= 1
    assert low <= null if test.decision != "pass" else low >= min(null, test.differences.mean()) - 1e-6


@pytest.mark.parametrize("kind", ["binary", "graded"])
def test_a_tie_holds(kind):
    assert decide(Design(500, 0.025, kind), np.zeros(500), RNG).decision == "hold"


@pytest.mark.parametrize(("scores", "count"), list(product(KINDS, (30, 300))))
def test_false_passes_stay_within_alpha(scores, count):
    assert false_passes(scores, count, tries=1, trials=1500)[0] <= ALPHA * 0.7
    assert false_passes(scores, count, tries=20, trials=250)[1] <= ALPHA


@pytest.mark.parametrize("scores", [binary, graded])
def test_a_candidate_worse_by_the_margin_passes_within_alpha(scores):
    assert false_passes(scores, 300, tries=1, trials=1500, margin=0.05)[0] <= ALPHA * 0.7


def test_most_of_the_power_for_two_fifths_of_the_rows():
    gate, mcnemar, rows = np.array([power(binary, gain, trials=600) for gain in GAINS]).T
    assert (gate >= 0.9 * mcnemar)[mcnemar > 0.5].all()
    assert rows.mean() <= 0.4


@pytest.mark.parametrize(("scores", "gain"), list(product([binary, graded], [0, 0.15])))
def test_the_interval_holds_after_early_stopping(scores, gain):
    assert coverage(scores, gain, trials=300) >= 0.95


@pytest.mark.parametrize(("scores", "count"), list(product([binary, graded], (100, 1000))))
def test_an_equal_candidate_seldom_looks_worse(scores, count):
    assert looks_worse(scores, count, trials=1000) <= ALPHA


def test_an_early_pass_has_an_interval_of_use():
    design, rng = Design(1000, 0.025, "binary"), np.random.default_rng(0)
    tests = [decide(design, binary(rng, 1000, 0.15), rng) for _ in range(30)]
    against_a_fixed_test = [np.ptp(test.interval()) / (2 * 1.96 * stats.sem(test.differences)) for test in tests]
    assert np.median(against_a_fixed_test) <= 1.4  # stopping at any look costs about three tenths


def test_a_tie_passes_as_no_worse_on_the_rows_that_plan_asks_for():
    count = Design(0, 0.025, "binary", null=-0.05).observations_for(0)
    assert ties_pass(0.05, USUAL_DISAGREEMENT, count, trials=200) >= 0.8


@pytest.mark.parametrize("count", [100, 1000])
def test_the_detectable_gain_is_detected(count):
    design, rng = Design(count, 0.025, "binary"), np.random.default_rng(0)
    passes = [decide(design, binary(rng, count, design.detectable_gain), rng).decision == "pass" for _ in range(500)]
    assert 0.74 <= np.mean(passes) <= 0.92


def test_leaving_out_negligible_chances_changes_no_bound(monkeypatch):
    differences = np.random.default_rng(0).choice([1.0, -1.0], 20_000, p=[0.515, 0.485])

    def result():
        test = decide(Design(len(differences), 0.025, "binary"), differences, np.random.default_rng(0))
        return test.decision, len(test.differences), test.interval(), test._test._bounds()

    quick = result()
    monkeypatch.setattr("holdgate.stats.exact._sum_of", np.convolve)
    assert (quick, quick[0]) == (result(), "pass")


def test_a_large_set_does_not_give_up_on_a_real_gain_after_a_few_unlucky_rows():
    rng, design = np.random.default_rng(0), Design(50_000, 0.025, "binary")
    tests = [decide(design, rng.choice([1.0, -1.0], design.total, p=[0.525, 0.475]), rng) for _ in range(200)]
    assert sum(test.decision == "pass" for test in tests) >= 198
    assert len(decide(design, -np.ones(design.total), rng).differences) == 20
