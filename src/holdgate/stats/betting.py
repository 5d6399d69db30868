"""A test for the mean of differences in [-1, 1], whatever their distribution.

A gambler bets that the next difference is above the null. If it is not, on average, their wealth cannot
be expected to grow, so it ever reaches 1 / level with a chance of at most `level` (Ville's inequality).
After Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting" (2024).
"""

import math

import numpy as np
from numpy.typing import NDArray

Differences = NDArray[np.float64]

MAX_STAKE = 0.95
_CAUTION = 1.75  # standard errors
_UNSEEN_RISK = 1.0
_REAIM_EVERY = 100  # parts of the rows


def log_returns(differences: Differences, stakes: NDArray[np.float64] | float, null: float) -> Differences:
    return np.log1p(stakes * (differences - null) / (1 + null))


class BettingTest:
    """Stakes are set from earlier rows only, and aimed at reaching the target by the last row."""

    def __init__(self, total: int, level: float, null: float) -> None:
        self._total, self._null, self._target = total, null, -math.log(level)
        self._seen, self._log_wealth, self._edge, self._risk = 0, 0.0, 0.0, 0.0

    def passes(self, differences: Differences, *, is_last: bool = False) -> bool:
        """Take all the differences so far, and say whether the null has been refuted. It holds at any look."""
        passed = False
        while self._seen < len(differences):
            start, stake = self._seen, self._next_stake()
            self._seen = min(len(differences), start + max(5, self._total // _REAIM_EVERY))
            new = differences[start : self._seen]
            path = log_returns(new, stake, self._null).cumsum()
            passed |= bool(self._log_wealth + path.max() >= self._target)
            growth, edge = float(path[-1]), (float(new.sum()) - self._null * len(new)) / (1 + self._null)
            self._log_wealth += growth
            self._edge += edge
            # The sum of squares, as a bettor feels it: a rare large loss weighs more than its square.
            self._risk += 2 * (stake * edge - growth) / stake**2
        return passed

    def _next_stake(self) -> float:
        missing = max(0.0, self._target - self._log_wealth)
        aimed = math.sqrt(2 * missing * (self._seen + 1) / ((self._total - self._seen) * (self._risk + 0.25)))
        # A gain that is plain already is backed harder, at Kelly's stake for a cautious estimate of it.
        risk = self._risk + _UNSEEN_RISK
        kelly = (self._edge - _CAUTION * math.sqrt(risk)) / risk
        return min(MAX_STAKE, max(aimed, kelly, 0.001))
