"""A quick seeded version of benchmarks/hostile_gate.py."""

import pytest
from gate_power import climbs
from hostile_gate import REAL_GAINS, WORLDS, passes


@pytest.mark.parametrize("world", WORLDS)
def test_only_a_real_gain_passes(world):
    trials = 4 if WORLDS[world].person.__name__ == "by_every_route" else 10
    assert passes(world, trials) >= trials - 1 if world in REAL_GAINS else passes(world, trials) <= 1


def test_climbing_on_what_non_passes_show_stays_near_alpha():
    assert climbs(300, 0.4, trials=200) <= 0.08
