"""Rows whose label is probably wrong. A model's disagreement alone is mostly the model's error, and never counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from holdgate.analysis.figures import Sample
from holdgate.results.evaluation import Suspect, VersionScore


def suspects(sample: Sample, versions: Sequence[VersionScore]) -> list[Suspect]:
    return sorted(_contradicted(sample, versions[0]), key=lambda each: -each.confidence)


def _contradicted(sample: Sample, version: VersionScore) -> Iterator[Suspect]:
    """For any kind of output: the answer that fails on this row is right on another with the same inputs."""
    twins = defaultdict(list)
    for row, scored in zip(sample.rows, version.rows, strict=True):
        if row.is_labelled:
            twins[row.text].append(scored)
    for rows in twins.values():
        right = [each for each in rows if each.score == 1]
        for row in rows:
            if row.score < 1 and right and right[0].output == row.output and right[0].expected != row.expected:
                reasons = [f"{right[0].id} has the same inputs and another label", f"{version.which} gives that one"]
                confidence = (len(right) + 1) / (len(rows) + 1)
                yield Suspect(**vars(row), suggested=right[0].expected, confidence=confidence, reasons=reasons)
