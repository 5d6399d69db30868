"""The quick, seeded version of benchmarks/hostile_watch.py."""

import hostile_watch
import pytest
from hostile_watch import WORLDS, WORSE

TRIALS, OUTCOMES = 60, 1200
MOST = 8  # at a true 5%, more come once in 350 runs. The long run measures the rate itself.


@pytest.fixture(scope="module")
def plans():
    return {}


@pytest.fixture
def stage():
    with hostile_watch.staged() as made:
        yield made


@pytest.mark.parametrize("name", WORLDS)
def test_a_version_that_is_no_worse_is_seldom_rolled_back(stage, plans, name):
    assert hostile_watch.rollbacks(stage, WORLDS[name], TRIALS, OUTCOMES, plans) <= MOST


def test_a_worse_version_is_rolled_back_in_the_same_trials(stage, plans):
    assert hostile_watch.rollbacks(stage, WORSE, TRIALS, OUTCOMES, plans) == TRIALS
    assert hostile_watch.rollbacks_by_commands(stage, WORSE, 1, 600) == 1
