"""One version's figures on some rows, and how a second differs from it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from holdgate.artifact.outputs import Outputs, Values
from holdgate.data.rows import Row
from holdgate.execute.runner import Mark, Side
from holdgate.gate.breakdown import breakdown
from holdgate.gate.designs import Observations
from holdgate.labels.of_rows import Label, label_of, labels_in
from holdgate.project.policy import GatePolicy
from holdgate.results.evaluation import Compared, Confusion, LabelScore, Latency, ScoredRow, Slice, VersionScore
from holdgate.stats.design import NORMAL
from holdgate.stats.interval import interval

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Sample:
    """The rows that every version is scored on, and all that is known of them beforehand."""

    rows: Sequence[Row]
    ids: Sequence[str]
    weights: Sequence[float]
    observations: Observations
    labelled: Outputs  # the outputs that hold labels

    def totals(self, values: Sequence[float]) -> list[float]:
        """The weighted sum for each observation."""
        return [sum(self.weights[index] * values[index] for index in members) for members in self.observations]

    @property
    def sizes(self) -> list[float]:
        return self.totals([1.0] * len(self.rows))


def scored(which: str, side: Side, sample: Sample, policy: GatePolicy) -> VersionScore:
    everything = range(len(sample.rows))
    marks = side.marks_on(everything)
    score = fmean([mark.score.value for mark in marks], sample.weights)
    seconds = sorted(mark.reply.seconds for mark in marks)
    answers = [(row, mark) for row, mark in zip(sample.rows, marks, strict=True) if row.is_labelled]
    labels = _label_scores(sample.labelled, answers)
    parts = breakdown({"candidate": side}, sample.rows, everything, policy, secret=False)
    return VersionScore(
        which=which,
        digest=side.version.digest,
        model=side.version.model,
        score=score,
        interval=_wilson(score, sample.sizes),
        cost_a_row=parts["cost_a_row"]["candidate"],
        tokens_a_row=parts["tokens_a_row"]["candidate"],
        latency=Latency(median(seconds), seconds[math.ceil(0.95 * len(seconds)) - 1]),
        failures=parts["failures"]["candidate"],
        macro_f1=fmean(each.f1 for each in labels) if labels else None,
        labels=labels,
        confusions=_confusions(sample.labelled, answers),
        slices=[Slice(name, each["rows"], each["candidate"]) for name, each in parts["slices"].items()],
        rows=[_row(*each) for each in zip(sample.ids, sample.rows, marks, strict=True)],
    )


def compared(later: VersionScore, first: VersionScore, sample: Sample) -> Compared:
    changes = [new.score - old.score for new, old in zip(later.rows, first.rows, strict=True)]
    sizes = sample.sizes
    low, high = (
        max(-1.0, min(1.0, end * max(sizes) / fmean(sizes)))
        for end in interval(np.array(sample.totals(changes)) / max(sizes), CONFIDENCE)
    )
    return Compared(
        **vars(later),
        gain=later.score - first.score,
        gain_interval=(low, high),
        mends=[row for row, change in zip(sample.ids, changes, strict=True) if change > 0],
        breaks=[row for row, change in zip(sample.ids, changes, strict=True) if change < 0],
    )


def _row(identifier: str, row: Row, mark: Mark) -> ScoredRow:
    expected, feedback = row.answered({}).expected, mark.problem or mark.score.feedback
    return ScoredRow(row.inputs, expected, mark.output, mark.score.value, identifier, mark.text, feedback)


def _wilson(score: float, sizes: Sequence[float]) -> tuple[float, float]:
    """On Kish's effective number of rows: uneven weights, and rows that count as one, both make it smaller."""
    count = sum(sizes) ** 2 / sum(size**2 for size in sizes)
    pull = NORMAL.inv_cdf((1 + CONFIDENCE) / 2) ** 2 / count
    centre, reach = score + pull / 2, math.sqrt(pull * max(0.0, score * (1 - score)) + pull**2 / 4)
    return max(0.0, min(score, (centre - reach) / (1 + pull))), min(1.0, max(score, (centre + reach) / (1 + pull)))


def _label_scores(labelled: Outputs, answers: Sequence[tuple[Row, Mark]]) -> list[LabelScore]:
    pairs = [(set(labels_in(labelled, row.expected)), _given(labelled, row, mark)) for row, mark in answers]
    due = Counter(label for expected, _ in pairs for label in expected)
    given = Counter(label for _, found in pairs for label in found)
    right = Counter(label for expected, found in pairs for label in expected & found)
    return [
        LabelScore(
            *label,
            rows=due[label],
            given=given[label],
            precision=right[label] / given[label] if given[label] else None,
            recall=right[label] / due[label] if due[label] else None,
            f1=2 * right[label] / (due[label] + given[label]),
        )
        for label in sorted(due | given)
    ]


def _given(labelled: Outputs, row: Row, mark: Mark) -> set[Label]:
    return set() if mark.output is None else set(labels_in(labelled, as_graded(row, mark)))


def as_graded(row: Row, mark: Mark) -> Values:
    """The answer, with the row's own label wherever the grader took it for that, as it may `Yes` for `yes`."""
    return {
        name: row.expected[name] if mark.score.parts.get(name, mark.score.value) == 1 and row.is_labelled else value
        for name, value in (mark.output or {}).items()
    }


def _confusions(labelled: Outputs, answers: Sequence[tuple[Row, Mark]]) -> list[Confusion]:
    counts = Counter(
        (name, label_of(output, row.expected[name]), label_of(output, given[name]) if given else None)
        for row, given in ((row, as_graded(row, mark)) for row, mark in answers)
        for name, output in labelled.items()
    )
    return [Confusion(*key, rows) for key, rows in counts.most_common() if key[1] != key[2]]
