"""An interval for the mean of differences in [-1, 1], by empirical likelihood (Owen, 1988).

The likelihood may also put weight on -1 and 1 (Honda and Takemura, 2010), so rare large losses that have not been
seen yet are allowed for.
"""

import math
from collections.abc import Callable

import numpy as np

from holdgate.stats.betting import Differences, log_returns

_STAKES = np.geomspace(1e-4, 1 - 1e-9, 120)[:, None]
_GRID = 2000  # differences are rounded down to this many steps, which bounds the work
_FOR_STOPPING = 0.2  # what stopping at any look adds to the threshold, found by simulation


def interval(differences: Differences, confidence: float) -> tuple[float, float]:
    threshold = _FOR_STOPPING - math.log(1 - confidence)
    return _lower_bound(differences, threshold), -_lower_bound(-differences, threshold)


def evidence_above(differences: Differences) -> Callable[[float], float]:
    """For any value, the log-likelihood ratio for the mean's lying above it."""
    values, counts = np.unique(np.floor(differences * _GRID) / _GRID, return_counts=True)
    return lambda mean: float((log_returns(values, _STAKES, mean) @ counts).max())


def _lower_bound(differences: Differences, threshold: float) -> float:
    evidence, low, high = evidence_above(differences), -1.0, float(differences.mean())
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if evidence(middle) >= threshold else (low, middle)
    return low
