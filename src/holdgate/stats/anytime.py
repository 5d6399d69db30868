"""Tests for an open-ended stream, valid however often they are looked at. Their whole state is a few numbers.

A batch is bet on as a whole, so the order within it cannot matter. Restarts make a change detector, after Shin,
Ramdas and Rinaldo, "E-detectors: a nonparametric framework for sequential change detection" (2023).
"""

import math
from dataclasses import dataclass, field

import numpy as np

from holdgate.stats.betting import Differences, log_returns

_STAKES = np.array([0.8, 0.5, 0.3, 0.15, 0.07, 0.03])
_LOG_SHARES = np.log([0.1, 0.45, 0.25, 0.1, 0.05, 0.05])  # most on the stakes that suit a change of about ten points
# A detector is given one unit of money in HORIZON observations: most of it at the start, and the rest evenly.
HORIZON, AT_THE_START = 10_000, 0.8


@dataclass(frozen=True)
class Wealth:
    """A mixture of gamblers who bet that differences lie above a null (see `betting`). Each begins with 1."""

    logs: list[float] = field(default_factory=lambda: [0.0] * len(_STAKES))

    @classmethod
    def won_on(cls, differences: Differences, null: float) -> "Wealth":
        return cls(log_returns(differences, _STAKES[:, None], null).sum(axis=1).tolist())

    def times(self, other: "Wealth") -> "Wealth":
        return Wealth(np.add(self.logs, other.logs).tolist())

    def topped_up(self, observations: int) -> "Wealth":
        """With a detector's new money for so many observations, so that no run of losses leaves it unable to bet."""
        money = observations / HORIZON * (1 - AT_THE_START) / AT_THE_START
        return Wealth(np.logaddexp(self.logs, math.log(money)).tolist()) if money else self

    @property
    def log(self) -> float:
        return float(np.logaddexp.reduce(self.logs + _LOG_SHARES))
