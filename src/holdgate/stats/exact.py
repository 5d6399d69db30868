"""An exact group-sequential sign test (McNemar's) for scores of 0 or 1.

Given which rows the two prompts disagree on, a candidate that is no better wins each with a chance of at
most a half. Each look may spend a set share of the level (Lan and DeMets, 1983; the power family of Kim
and DeMets, 1987), and its bound comes from the exact distribution of wins, not a normal curve.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from holdgate.stats.betting import Differences

SPENDING_POWER = 2.0
_NEGLIGIBLE = 1e-40


@lru_cache(maxsize=2048)
def _tosses(trials: int) -> NDArray[np.float64]:
    """The chance of each number of wins."""
    from scipy.special import gammaln  # slow to load, and most commands test nothing

    wins = np.arange(trials + 1)
    ways = gammaln(trials + 1) - gammaln(wins + 1) - gammaln(trials - wins + 1)
    return np.asarray(np.exp(ways - trials * np.log(2)))


def _sum_of(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    """The chances of a sum of two counts. On many rows nearly all of each is too unlikely to alter any float here."""
    if len(first) * len(second) < 50_000:
        return np.convolve(first, second)
    chances = np.zeros(len(first) + len(second) - 1)
    one, other = (np.flatnonzero(each > _NEGLIGIBLE) for each in (first, second))
    if len(one) and len(other):
        likely = np.convolve(first[one[0] : one[-1] + 1], second[other[0] : other[-1] + 1])
        chances[one[0] + other[0] :][: len(likely)] = likely
    return chances


@lru_cache(maxsize=2**16)
def at_least(wins: int, trials: int) -> float:
    """The chance of so many wins in fair coin tosses."""
    from scipy.special import bdtrc

    return float(bdtrc(wins - 1, trials, 0.5)) if wins else 1.0


class ExactTest:
    def __init__(self, total: int, level: float, rng: np.random.Generator) -> None:
        self._total, self._level, self._rng = total, level, rng
        self._looks: list[tuple[int, float]] = []  # new disagreements, and the level spendable by then
        self._seen = self._wins = self._disagreements = 0
        self._needed: list[int] = []
        self._undecided, self._spent = np.ones(1), 0.0  # by wins, the chance of having passed at no look; and the rest

    def passes(self, differences: Differences, *, is_last: bool = False) -> bool:
        """Take all the differences so far as one more look, and say whether its bound is reached."""
        new, self._seen = differences[self._seen :], len(differences)
        # The mean of duplicate rows can be a fraction. Rounding it at random keeps its expectation.
        signs = np.sign(new) * (self._rng.random(len(new)) < np.abs(new))
        disagreements = int(np.count_nonzero(signs))
        self._wins += int(np.count_nonzero(signs > 0))
        self._disagreements += disagreements
        spendable = self._level * (1 if is_last else len(differences) / self._total) ** SPENDING_POWER
        self._looks.append((disagreements, spendable))
        # The first condition follows from the second, and is far cheaper.
        return at_least(self._wins, self._disagreements) <= spendable and self._wins >= self._bounds()[-1]

    def _bounds(self) -> list[int]:
        """The wins needed at each look so far."""
        for disagreements, spendable in self._looks[len(self._needed) :]:
            undecided = _sum_of(self._undecided, _tosses(disagreements))
            tails = undecided[::-1].cumsum()[::-1]
            self._needed.append(bound := int(np.count_nonzero(tails > spendable - self._spent)))
            self._spent += float(undecided[bound:].sum())
            self._undecided = undecided[:bound]
        return self._needed
