"""How much each row counts, by its label. No score plays a part."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from holdgate.artifact.outputs import Outputs, as_text
from holdgate.artifact.reading import plain_number
from holdgate.data.rows import Row
from holdgate.errors import InputError
from holdgate.labels.of_rows import Label, label_outputs, labels_in

Weights = Literal["balanced"] | Mapping[str, float] | None
Observations = Sequence[Sequence[int]]

_MOST = 1000


def read_weights(written: object) -> object:
    """As holdgate.yaml has them. Raises ValueError."""
    if written in (None, "balanced"):
        return written
    if not isinstance(written, dict) or not written:
        raise ValueError("expected `balanced`, or labels with their weights, such as {fraud: 5}")
    weights = {label: plain_number(as_text(weight)) for label, weight in written.items()}
    for label, weight in weights.items():
        if weight is None or not 1 / _MOST <= weight <= _MOST:
            raise ValueError(f"{label}: expected a number from {1 / _MOST:g} to {_MOST}, found {written[label]!r}")
    return weights


def check_weights(weights: Weights, outputs: Outputs) -> None:
    """Raises ValueError, since a weight that no row can have would quietly change nothing."""
    labelled = label_outputs(outputs)
    if weights and not labelled:
        raise ValueError("`weights` go by label, so they need an output of the type enum, boolean or calls")
    if not isinstance(weights, Mapping) or any(output.type == "calls" for output in labelled.values()):
        return  # tools are known only from rows
    labels = [
        Label(name, value)
        for name, output in labelled.items()
        for value in (*(output.values or ("true", "false")), *(["null"] if output.optional else []))
    ]
    if problem := _unknown_among(labels, weights):
        raise ValueError(problem)


def check_weighed_tools(weights: Weights, outputs: Outputs, rows: Sequence[Row]) -> None:
    """The same for a task with tools, given its training and dev rows."""
    if rows and isinstance(weights, Mapping) and any(output.type == "calls" for output in outputs.values()):
        labelled = label_outputs(outputs)
        labels = sorted({label for row in rows for label in labels_in(labelled, row.expected)})
        if problem := _unknown_among(labels, weights):
            raise InputError(f"holdgate.yaml: {problem}. Mend the name, or add a training row that has it.")


def _unknown_among(labels: Sequence[Label], weights: Mapping[str, float]) -> str | None:
    unknown = sorted(weights.keys() - {name for label in labels for name in label.names})
    known = ", ".join(label.value for label in labels[:20])
    return f"`weights` names {unknown[0]!r}, which is not among the labels: {known}" if unknown else None


class Weighing:
    """Weights with a mean of 1 over some rows. Given `observations`, each of those is counted once."""

    def __init__(
        self, weights: Weights, outputs: Outputs, rows: Sequence[Row], observations: Observations | None = None
    ) -> None:
        self._weights, self._outputs = weights, label_outputs(outputs) if weights else {}
        shares = [1.0] * len(rows)
        for members in observations or ():
            for index in members:
                shares[index] = 1 / len(members)
        labels = [labels_in(self._outputs, row.expected) for row in rows]
        self._totals: dict[Label, float] = defaultdict(float)
        for its, share in zip(labels, shares, strict=True):
            for label in its:
                self._totals[label] += share
        self._usual = len(self._totals) / sum(shares) if self._totals else 1.0
        raw = list(map(self._raw, labels))
        self._mean = fmean(raw, shares) if rows else 1.0
        self.by_row = [each / self._mean for each in raw]
        named = [1, *weights.values()] if isinstance(weights, Mapping) else []  # also those that none of `rows` has
        self.heaviest = max([*self.by_row, *(each / self._mean for each in named)], default=1.0)

    def of(self, row: Row) -> float:
        """For a row from elsewhere, which is never given more than the heaviest."""
        return min(self.heaviest, self._raw(labels_in(self._outputs, row.expected)) / self._mean)

    def _raw(self, labels: Sequence[Label]) -> float:
        if isinstance(weights := self._weights, Mapping):
            named = (next((weights[name] for name in label.names if name in weights), 0) for label in labels)
            return max(named, default=0) or 1.0
        # Every label has one unit to share among its rows, so the weighted mean is the mean over labels.
        return sum(1 / self._totals.get(label, 1) for label in labels) or self._usual
