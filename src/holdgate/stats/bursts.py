"""Tells a burst of blank replies, which is the provider's, from scattered ones, which are the prompt's.

Rows are asked in a random order, so whatever a prompt draws upon itself is spread evenly over its calls. Blanks that
bunch together in time, beyond what chance allows, cannot be its doing.
"""

import math

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]

LONG_RUN = 8
_FALSE_ALARMS = 0.003


def bursts(blank: Flags, in_flight: int) -> Flags:
    """Of a prompt's calls in the order that they were made, the blank ones that lie in a burst.

    Calls that are `in_flight` together reach the provider in any order, so a burst's edges are blurred by so many.
    """
    if np.count_nonzero(blank) < 2:
        return np.zeros_like(blank)
    in_burst = _dense_stretch(blank)
    if _come_together(blank):
        in_burst[1:] |= blank[:-1]
        in_burst[:-1] |= blank[1:]
    near = np.convolve(blank & in_burst, np.ones(2 * in_flight - 1))[in_flight - 1 :][: len(blank)]
    return blank & (near > 0)


def under_way(blank: Flags) -> Flags:
    """The last calls, if all or many of them are blank. That may be a burst whose end has not been seen."""
    last = np.logical_and.accumulate(blank[::-1])[::-1]
    return last & (last.all() or last.sum() >= LONG_RUN)


def _come_together(blank: Flags) -> bool:
    """Whether too many blanks follow another: many short bursts (after Wald and Wolfowitz, 1940)."""
    from scipy.special import pdtrc  # slow to load, and most runs have no blank reply

    count, neighbours = np.count_nonzero(blank), np.count_nonzero(blank[1:] & blank[:-1])
    return bool(neighbours and pdtrc(neighbours - 1, count * (count - 1) / len(blank)) < _FALSE_ALARMS)


def _dense_stretch(blank: Flags) -> Flags:
    """The stretch in which a share of the calls failed that did not elsewhere, if any (after Kulldorff, 1997)."""
    count, total = int(blank.sum()), len(blank)

    def surprise(stretch: slice) -> float:
        inside, length = int(blank[stretch].sum()), stretch.stop - stretch.start
        return _fit(inside, length) + _fit(count - inside, total - length) - _fit(count, total)

    stretches = [_richest(blank - share) for share in np.geomspace(count / total, 1, 14)[1:-1]]
    found, densest = np.zeros_like(blank), max(stretches, key=surprise)
    found[densest] = surprise(densest) > math.log(total / _FALSE_ALARMS)
    return found


def _richest(values: NDArray[np.float64]) -> slice:
    """The stretch with the largest sum."""
    sums = np.concatenate([[0], values.cumsum()])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return slice(int(sums[: end + 1].argmin()), end)


def _fit(blanks: int, calls: int) -> float:
    """The log-likelihood of so many blanks, at their own rate."""
    from scipy.special import xlogy

    return float(xlogy(blanks, blanks) + xlogy(calls - blanks, calls - blanks) - xlogy(calls, calls))
