"""The paired test: when to stop, and what may then be said about the gain."""

import math
from typing import Literal

import numpy as np

from holdgate.stats.betting import BettingTest, Differences
from holdgate.stats.design import NORMAL, Design
from holdgate.stats.exact import ExactTest
from holdgate.stats.interval import evidence_above, interval

Decision = Literal["pass", "hold", "reject"]

FUTILE = 0.05  # the predicted chance of a pass below which the test gives up
WORSE = 2.95  # the evidence for a reject. An equal candidate gets there, at any look, under one time in twenty
_SUSPECT, _SUSPECT_SHARE, _SUSPECT_ROWS = -1.3, 0.15, 100
_TOO_EARLY, _HOPELESS = 0.02, -4.0  # a large set has many early looks, and a good candidate must survive them all


class PairedTest:
    """Give `read` all the differences so far, as they come, until there is a `decision`.

    Giving up early can only make a pass rarer, so that rule may rest on a normal curve; a pass never does.
    """

    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.design = design
        self._test = (
            ExactTest(design.total, design.level, rng)
            if design.is_exact
            else BettingTest(design.total, design.level, design.null / design.heaviest)
        )
        self.differences = np.zeros(0)  # up to the last look that was taken
        self.decision: Decision | None = None

    def read(self, differences: Differences) -> Decision | None:
        for look in self.design.looks:
            if self.decision or look > len(differences):
                break
            if look > len(self.differences):
                self.differences = differences[:look]
                if self._test.passes(self._bounded):
                    self.decision = "pass"
                elif look in self.design.exits:
                    self.decision = self._give_up()
        return self.decision

    def end(self, differences: Differences, *, was_planned: bool) -> None:
        """Stop short of the last look. If where to stop `was_planned` with no score seen, all the level is spent."""
        if not self.decision:
            self.differences = differences
            if was_planned and self._test.passes(self._bounded, is_last=True):
                self.decision = "pass"
            else:
                self.decision = "reject" if self._looks_worse() else "hold"

    @property
    def _bounded(self) -> Differences:
        """Back within [-1, 1], so that no bet stakes more than a loss on the heaviest row would leave."""
        return (self.differences / self.design.heaviest).clip(-1, 1)

    def _looks_worse(self) -> bool:
        return evidence_above(-self._bounded)(-self.design.null / self.design.heaviest) >= WORSE

    def _give_up(self) -> Decision | None:
        excess = self.differences - self.design.null
        unmet = self.design.heaviest - 1  # the gain may lie in heavy rows that are still to come
        z = (float(excess.sum()) + unmet) / math.sqrt(float(excess @ excess) + unmet**2 + 1e-12)
        share = len(excess) / self.design.total
        if share < _TOO_EARLY and z > _HOPELESS:
            return None
        is_worse = z <= _SUSPECT and self._looks_worse()
        if share < 1:
            # A little evidence must not write a candidate off, however many rows remain.
            hopeful_z = z + 1 / math.sqrt(1 + np.count_nonzero(self.differences))
            chance = NORMAL.cdf((hopeful_z - self.design.critical_z * math.sqrt(share)) / math.sqrt(1 - share))
            # A few more rows are worth being able to say that a candidate is worse.
            is_suspect = not is_worse and z <= _SUSPECT and (share < _SUSPECT_SHARE or len(excess) < _SUSPECT_ROWS)
            if chance >= FUTILE or is_suspect:
                return None
        return "reject" if is_worse else "hold"

    def interval(self) -> tuple[float, float]:
        """At the design's confidence, and on the same side of the null as the decision."""
        ends = interval(self._bounded, self.design.confidence)
        low, high = (max(-1.0, min(1.0, end * self.design.heaviest)) for end in ends)
        if self.decision == "pass":
            return min(max(low, self.design.null), float(self.differences.mean())), high
        return min(low, self.design.null), high


def decide(design: Design, differences: Differences, rng: np.random.Generator) -> PairedTest:
    """The test as it stands after these differences."""
    test = PairedTest(design, rng)
    test.read(differences)
    return test


def rests_on(test: PairedTest, otherwise: Differences, rng: np.random.Generator) -> bool:
    """Whether a test would still be open, or end the other way, on these other differences."""
    decision = decide(test.design, otherwise, rng).decision
    return decision is None or (decision == "pass") != (test.decision == "pass")
