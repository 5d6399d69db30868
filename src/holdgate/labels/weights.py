"""How much each row counts, by its label. No score plays a part."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from holdgate.artifact.outputs import Outputs
from holdgate.data.rows import Row
from holdgate.labels.of_rows import Label, label_outputs, labels_in

Weights = Literal["balanced"] | Mapping[str, float] | None


def row_weights(
    weights: Weights, outputs: Outputs, rows: Sequence[Row], observations: Sequence[Sequence[int]] | None = None
) -> list[float]:
    """One for each row, with a mean of 1: over rows or, given `observations`, with each of those counted once."""
    if not (weights and rows):
        return [1.0] * len(rows)
    shares = [1.0] * len(rows)
    for members in observations or ():
        for index in members:
            shares[index] = 1 / len(members)
    labelled = label_outputs(outputs)
    labels = [labels_in(labelled, row.expected) for row in rows]
    raw = _balanced(labels, shares) if isinstance(weights, str) else [_named(each, weights) for each in labels]
    mean = fmean(raw, shares)
    return [each / mean for each in raw]


def _balanced(labels: Sequence[Sequence[Label]], shares: Sequence[float]) -> list[float]:
    """Every label has one unit to share among its rows, so the weighted mean is the mean over labels."""
    totals: dict[Label, float] = defaultdict(float)
    for its, share in zip(labels, shares, strict=True):
        for label in its:
            totals[label] += share
    # A row that may call any of several tools is due no one of them, and counts as an ordinary row.
    return [sum(1 / totals[label] for label in its) or len(totals) / sum(shares) or 1.0 for its in labels]


def _named(labels: Sequence[Label], weights: Mapping[str, float]) -> float:
    """The heaviest of the row's labels that has a weight."""
    found = (next((weights[name] for name in label.names if name in weights), None) for label in labels)
    return max((each for each in found if each is not None), default=1.0)
