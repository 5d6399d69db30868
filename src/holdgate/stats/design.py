"""What is fixed about a test before any score is seen, and what it can be expected to find."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Literal

Kind = Literal["binary", "graded"]

NORMAL = NormalDist()
POWER = 0.8
USUAL_DISAGREEMENT = 0.2  # the share of rows that two prompts score differently, when nothing is known
_LOOKS, _SHORTEST_STEP, _FIRST_LOOK = 25, 10, 20
# How much further from the null than a normal curve's the gain must be, found by simulation.
_EXACT_TOLL, _BETTING_TOLL = 1.1, 1.22


def level_for(attempt: int, alpha: float) -> float:
    """1/2, 1/6, 1/12 and so on of alpha: however many attempts are made, they add up to less than alpha."""
    return alpha / (attempt * (attempt + 1))


@dataclass(frozen=True)
class Design:
    total: int  # observations available
    level: float
    kind: Kind
    null: float = 0.0  # the gain that must be exceeded: zero, or minus the margin
    stop_early: bool = True
    attempt: int = 1
    # Differences come multiplied by weights with a mean of 1. These are the largest, and the mean of their squares.
    heaviest: float = 1.0
    unevenness: float = 1.0

    @property
    def is_exact(self) -> bool:
        """The sign test can only ask whether a gain is above zero."""
        return self.kind == "binary" and self.null == 0

    @property
    def confidence(self) -> float:
        return 1 - 2 * self.level

    @cached_property
    def looks(self) -> list[int]:
        """Even steps, and doubling ones before them, so that a large set need not be read far."""
        if not self.stop_early:
            return [self.total]
        step = max(_SHORTEST_STEP, math.ceil(self.total / _LOOKS))
        doubling = (_FIRST_LOOK * 2**power for power in range(step.bit_length()))
        early = [*(look for look in doubling if look < step), *range(step, self.total - step // 2, step)]
        return [*(look for look in early if look >= _FIRST_LOOK), self.total]

    @cached_property
    def exits(self) -> set[int]:
        """The looks at which a test may give up.

        Where it stops shows in the bill, and says how well the candidate did. One such figure is harmless, but on a
        series of them a person could climb, so later attempts have fewer.
        """
        if self.attempt == 1:
            return set(self.looks)
        shares = (0.15, 0.4, 0.8, 1.0) if self.attempt <= 3 else (0.15, 0.5, 1.0)
        return {next(look for look in self.looks if look >= share * self.total) for share in shares}

    @cached_property
    def critical_z(self) -> float:
        return -NORMAL.inv_cdf(self.level)

    def observations_for(self, gain: float, mean_square: float = USUAL_DISAGREEMENT) -> int:
        """About how many observations pass a true `gain` four times in five."""
        distance = gain - self.null
        spread = math.sqrt(self.unevenness * (mean_square if self.kind == "graded" else max(mean_square, gain)))
        toll = _EXACT_TOLL if self.is_exact else _BETTING_TOLL
        normal = (toll * (self.critical_z + NORMAL.inv_cdf(POWER)) * spread / distance) ** 2
        # Even a candidate that never loses a row has to win this many.
        unbeaten = self.heaviest * (2 - math.log2(self.level)) / distance
        return math.ceil(max(normal, unbeaten))

    @property
    def detectable_gain(self) -> float | None:
        """The smallest true gain that would probably pass, or None if not even the largest would."""
        gains = (self.null + step / 1000 for step in range(1, 1001))
        return next((round(gain, 3) for gain in gains if self.observations_for(gain) <= self.total), None)
