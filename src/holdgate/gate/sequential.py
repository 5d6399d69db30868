"""The paired test: when to stop, and what may then be said about the gain."""

import math
from typing import Literal

import numpy as np

from holdgate.gate import betting
from holdgate.gate.betting import BettingTest, Differences
from holdgate.gate.design import NORMAL, Design
from holdgate.gate.exact import ExactTest

Decision = Literal["pass", "hold", "reject"]

FUTILE = 0.05  # the predicted chance of a pass below which the test gives up
WORSE = -1.645  # standard errors from the null at which a non-pass is a reject
_SUSPECT, _SUSPECT_SHARE, _SUSPECT_ROWS = -0.8, 0.25, 100
_TOO_EARLY, _HOPELESS = 0.02, -4.0  # a large set has many early looks, and a good candidate must survive them all
_SMALLEST_GAIN = 0.02


class PairedTest:
    """Give `look` the differences up to each of the design's looks in turn, until it decides.

    Giving up early can only make a pass rarer, so that rule may rest on a normal curve; a pass never does.
    """

    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.design = design
        self._test = (
            ExactTest(design.total, design.level, rng)
            if design.is_exact
            else BettingTest(design.total, design.level, design.null)
        )
        self.differences = np.zeros(0)
        self.decision: Decision | None = None

    def look(self, differences: Differences) -> Decision | None:
        self.differences = differences
        self.decision = "pass" if self._test.passes(differences) else self._give_up()
        return self.decision

    def _give_up(self) -> Decision | None:
        excess = self.differences - self.design.null
        z = float(excess.sum()) / math.sqrt(float(excess @ excess) + 1e-12)
        share = len(excess) / self.design.total
        if share < _TOO_EARLY and z > _HOPELESS:
            return None
        if share < 1:
            # A little evidence must not write a candidate off, however many rows remain.
            hopeful_z = z + 1 / math.sqrt(1 + np.count_nonzero(self.differences))
            chance = NORMAL.cdf((hopeful_z - self.design.critical_z * math.sqrt(share)) / math.sqrt(1 - share))
            # A few more rows are worth being able to say that a candidate is worse.
            is_suspect = WORSE < z <= _SUSPECT and (share < _SUSPECT_SHARE or len(excess) < _SUSPECT_ROWS)
            if chance >= FUTILE or is_suspect:
                return None
        return "reject" if z <= WORSE else "hold"

    def interval(self) -> tuple[float, float]:
        """Holds the true gain with a chance of at least 1 - 2 x level, wherever the test stopped."""
        low = min(self._test.lower_bound(self.differences), float(self.differences.mean()))
        high = betting.upper_bound(self.differences, self.design.level / 2)
        return low if self.decision == "pass" else min(low, self.design.null), high

    def what_would_settle(self) -> tuple[float, int]:
        """A gain that this candidate may have, and the further observations that would probably show it."""
        gain = max(float(self.differences.mean()), self.design.null + _SMALLEST_GAIN)
        needed = self.design.observations_for(gain, float(np.mean(self.differences**2)))
        return gain, max(needed - self.design.total, self.design.total // 2)


def decide(design: Design, differences: Differences, rng: np.random.Generator) -> PairedTest:
    """The finished test, for differences that are all at hand."""
    test = PairedTest(design, rng)
    for look in design.looks:
        if test.look(differences[:look]):
            break
    return test
