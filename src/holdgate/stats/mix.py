"""Tells a fair sample of traffic from a slice of it, such as the first part of a file that is sorted by label."""

import math
from collections.abc import Mapping

Counts = Mapping[str, float]  # by label

_UNLIKE, _DOUBT = 2.33, 2.0  # standard errors


def are_alike(one: Counts, other: Counts) -> bool:
    """Pearson's test of homogeneity at 1%, by the approximation of Wilson and Hilferty."""
    labels, sizes = one.keys() | other.keys(), (sum(one.values()), sum(other.values()))
    if len(labels) < 2 or 0 in sizes:
        return True
    pairs = ((one.get(label, 0), other.get(label, 0)) for label in labels)
    square = sum((a * sizes[1] - b * sizes[0]) ** 2 / (a + b) for a, b in pairs) / math.prod(sizes)
    freedom = len(labels) - 1
    variance = 2 / (9 * freedom)
    return math.cbrt(square / freedom) < 1 - variance + _UNLIKE * math.sqrt(variance)


def gain_range(counts: Counts, totals: Counts, usual: Counts) -> tuple[float, float]:
    """The least and the most that a sample's mean difference might be, had it held the usual mix of labels.

    The usual mix is itself known from a sample. In a sample that is unlike it, a label's mean is only as sure as its
    count allows, and a label that is missing might show anything.
    """
    means = {label: totals[label] / count for label, count in counts.items()}
    weights = {label: usual.get(label, 0) for label in means}
    if not (seen := sum(weights.values())):
        return -1.0, 1.0
    mean = sum(weights[label] * means[label] for label in means) / seen
    variance, missing = sum(weights[label] * (means[label] - mean) ** 2 for label in means), 0.0
    if not are_alike(counts, usual):
        variance += sum(weights[label] ** 2 / counts[label] for label in means)
        missing = 1 - seen / sum(usual.values())
    doubt = _DOUBT * math.sqrt(variance) / seen
    return (1 - missing) * (mean - doubt) - missing, (1 - missing) * (mean + doubt) + missing
