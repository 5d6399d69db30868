"""Weights by label in a search, which judges by a few rows at a time.

A few rows drawn evenly would seldom hold a rare, heavy label. So heavy rows are read sooner, and the rows of each
weight then stand for all that have it (post-stratification).
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from holdgate.artifact.outputs import Outputs
from holdgate.data.rows import Row
from holdgate.labels.weights import Weighing, Weights


class Stratum(NamedTuple):
    """All the rows of one weight."""

    weight: float = 1.0
    rows: int = 1


EVEN = Stratum()
_OWN_MEAN = 3  # rows


class Strata:
    def __init__(self, weights: Weights, outputs: Outputs, rows: Sequence[Row]) -> None:
        self._weighing = Weighing(weights, outputs, rows)
        self._sizes = Counter(self._weighing.by_row)

    def of(self, row: Row) -> Stratum:
        weight = self._weighing.of(row)
        return Stratum(weight, self._sizes[weight])

    def heavy_first(self, rows: list[int], rng: random.Random) -> list[int]:
        """Drawn one by one in proportion to their weights. With no weights, as they are."""
        if len(self._sizes) < 2:
            return rows
        return sorted(rows, key=lambda row: rng.expovariate(self._weighing.by_row[row]))

    def for_a_plain_mean(self, row: int, score: float) -> float:
        """For an optimizer that knows no weights: a miss costs by the row's weight, and a right answer is still 1."""
        share = self._weighing.by_row[row] / self._weighing.heaviest
        return score if share == 1 else 1 - share * (1 - score)


def weighed(values: Sequence[float], strata: Sequence[Stratum]) -> list[float]:
    """So that their plain mean estimates the weighted mean over all rows."""
    counts = Counter(strata)
    if len(counts) < 2:
        return list(values)
    scale = len(values) / sum(each.weight * each.rows for each in counts)
    return [scale * value * its.weight * its.rows / counts[its] for value, its in zip(values, strata, strict=True)]


def centres(values: Sequence[float], strata: Sequence[Stratum]) -> list[float]:
    """What each value strays from by chance. That one weight's rows gain and another's lose is no chance."""
    groups = defaultdict(list)
    for value, its in zip(values, strata, strict=True):
        groups[its].append(value)
    overall = sum(values) / len(values)
    means = {its: sum(each) / len(each) for its, each in groups.items() if len(each) >= _OWN_MEAN}
    return [means.get(its, overall) for its in strata]
