"""Rows whose label is probably wrong. One model's disagreement alone is mostly its own error, and never counts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from holdgate.analysis.figures import Sample
from holdgate.artifact.outputs import Values
from holdgate.data.rows import Row
from holdgate.labels.classifier import MOST_ROWS, sampled
from holdgate.labels.doubts import doubts
from holdgate.labels.of_rows import label_of
from holdgate.results.evaluation import ScoredRow, Suspect, VersionScore


def suspects(sample: Sample, versions: Sequence[VersionScore], evidence: Sequence[Row]) -> list[Suspect]:
    """The likeliest first. `evidence` holds other labelled rows, which are not themselves in question."""
    found = {each.id: each for each in _contradicted(sample, versions[0])}
    # Two prompts on one model err alike, so each model speaks once, by its best version.
    speakers = {each.model: each.rows for each in sorted(versions, key=lambda each: each.score)}
    labelled = [index for index, row in enumerate(sample.rows) if row.is_labelled]
    blocks, known = math.ceil(len(labelled) / MOST_ROWS), sampled(evidence)
    for block in (labelled[start::blocks] for start in range(blocks)):
        rows = [sample.rows[index] for index in block] + known
        for name, output in sample.labelled.items():
            labels = [label_of(output, row.expected[name]) for row in rows]
            answers = {
                model: [_answer(sample, name, scored[index]) for index in block] for model, scored in speakers.items()
            }
            for doubt in doubts(rows, labels, answers, len(block)):
                row = versions[0].rows[block[doubt.row]]
                better = None if output.type == "calls" else {name: rows[doubt.witness].expected[name]}
                sources = f"{', '.join(doubt.sources[:-1])} and {doubt.sources[-1]}"
                reasons = [f"{sources} say {doubt.suggested}"]
                found[row.id] = _with(found.get(row.id), row, better, doubt.confidence, reasons)
    return sorted(found.values(), key=lambda each: -each.confidence)


def _answer(sample: Sample, name: str, row: ScoredRow) -> str | None:
    if row.output is None:
        return None
    return label_of(sample.labelled[name], (row.expected if row.score == 1 else row.output)[name])


def _with(
    earlier: Suspect | None, row: ScoredRow, better: Values | None, confidence: float, reasons: list[str]
) -> Suspect:
    """A row is listed once, with all that speaks against any of its outputs."""
    suspect = earlier or Suspect(**vars(row), suggested=None, confidence=0, reasons=[])
    return replace(
        suspect,
        suggested=(suspect.suggested or row.expected) | better if better else suspect.suggested,
        confidence=max(confidence, suspect.confidence),
        reasons=reasons + suspect.reasons,
    )


def _contradicted(sample: Sample, version: VersionScore) -> Iterator[Suspect]:
    """For any kind of output: the answer that fails on this row is right on more, or as many, with the same inputs."""
    twins = defaultdict(list)
    for source, scored in zip(sample.rows, version.rows, strict=True):
        if source.is_labelled:
            twins[source.text].append(scored)
    for rows in twins.values():
        right = [each for each in rows if each.score == 1]
        for row in rows if 2 * len(right) >= len(rows) else ():
            if row.score < 1 and right[0].output == row.output and right[0].expected != row.expected:
                reasons = [f"{right[0].id} has the same inputs and another label, which {version.model} gives"]
                yield _with(None, row, right[0].expected, (len(right) + 1) / (len(rows) + 1), reasons)
