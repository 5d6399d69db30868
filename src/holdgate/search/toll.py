"""What picked demos must gain to be worth their tokens."""

import math

from holdgate.artifact.version import Texts

CACHED = 0.1  # the price of a token in a prefix that every request shares, against any other token's
POINTS_A_DOUBLING = 0.005


def toll(texts: Texts) -> float:
    """In score. Picked demos differ with each input, so unlike fixed ones they are always paid for in full."""
    text = next((each for each in texts.values() if each.bank), None)
    if not text or not text.bank:
        return 0.0
    row = max(1, text.bank.mean_length)
    prefix = sum(len(each.instructions) for each in texts.values()) + len(text.demos) * row
    return POINTS_A_DOUBLING * math.log2(1 + text.picked_length / (row + CACHED * prefix))
