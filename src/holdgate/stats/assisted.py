"""A person's votes, made less noisy by a judge's, as in prediction-powered inference (Angelopoulos et al., 2023).

Rows come in blocks. The judge votes on all of a block and the person on its first row. What is taken off the person's
vote is how far the judge's vote on that row lies from its mean over the block. The rows are in random order, so that
has a mean of zero whatever the judge favours: a poor judge costs votes, and cannot pass a candidate.
"""

import numpy as np

from holdgate.stats.betting import Differences

_TRUST = 0.6  # near the best for a judge that agrees with people on about 85% of the rows


def reach(block: int) -> float:
    """The largest that a corrected vote can be."""
    return 1 + 2 * _TRUST * (block - 1) / block


def corrected(votes: Differences, judged: Differences) -> Differences:
    """`judged` has a line for each vote: the judge's votes on its block. All votes are -1, 0 or 1."""
    return np.asarray(votes - _TRUST * (judged[:, 0] - judged.mean(axis=1)))
