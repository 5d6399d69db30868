"""Finds the labels that the other rows, and the models' answers, speak against."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from holdgate.data.rows import Row
from holdgate.data.split import families
from holdgate.labels.classifier import Classes, Classifier, Features, Scores, classes_of, features_of
from holdgate.labels.noise import NOT_ASKED, answer_signals, true_labels

_LIKELY = 0.6
_SIGNALS = 2  # that must name the same other label
_NEIGHBOURS = 5
_PENALTY = 0.3  # more than for the best score, so that the classifier does not learn the wrong labels
_ROWS_A_LABEL = 2  # with fewer on average, the rows say nothing of each other

Answers = Mapping[str, Sequence[str | None]]  # by model: the label that it gave each row, or None


@dataclass(frozen=True)
class Doubt:
    row: int
    witness: int  # a row that has the suggested label
    suggested: str
    confidence: float
    sources: list[str]


def doubts(rows: Sequence[Row], labels: Sequence[str], answers: Answers, asked: int) -> Iterator[Doubt]:
    """About the first `asked` rows, which the models have answered. The rest are only evidence."""
    names, classes = classes_of(labels)
    if not 1 < len(names) <= len(rows) / _ROWS_A_LABEL:
        return
    features, numbers = features_of(rows), {name: number for number, name in enumerate(names)}
    scores = _scores(features, classes, families(rows))
    commonness = np.broadcast_to(np.log(np.bincount(classes) / len(rows)), scores.shape)
    signals = [scores, commonness, -commonness]  # both, since a signal's weight is never below zero
    for given in answers.values():
        numbered = [len(names) if label is None else numbers.get(label, len(names)) for label in given]
        signals += answer_signals(np.array(numbered + [NOT_ASKED] * (len(rows) - asked)), classes, len(names))
    chances = true_labels(signals, classes)[:asked]
    chances[np.arange(asked), classes[:asked]] = 0
    for row in np.flatnonzero(chances.sum(axis=1) > _LIKELY).tolist():
        other = int(chances[row].argmax())
        near = _classes_near(row, features, classes)
        sources = ["the classifier"] if scores[row].argmax() == other else []
        if near[other] == max(near.values(), default=0) > near[classes[row]]:
            sources.append(f"{near[other]} of its {near.total()} nearest rows")
        sources += [f"the model {model}" for model, given in answers.items() if given[row] == names[other]]
        if len(sources) >= _SIGNALS:
            yield Doubt(row, labels.index(names[other]), names[other], float(chances[row].sum()), sources)


def _scores(features: Features, classes: Classes, alike: Sequence[Sequence[int]]) -> Scores:
    """Fitted twice. The second time a row counts as far as the first believed it, so a common slip is not learnt."""
    first = Classifier(features, classes, np.ones(len(classes), np.float32), _PENALTY).cross_validated(alike)
    belief = np.exp(first[np.arange(len(classes)), classes] - first.max(axis=1))
    return Classifier(features, classes, belief, _PENALTY).cross_validated(alike)


def _classes_near(row: int, features: Features, classes: Classes) -> Counter[int]:
    likeness = features @ features[[row]].toarray()[0]
    likeness[row] = -1
    return Counter(classes[np.argsort(-likeness, kind="stable")[: min(_NEIGHBOURS, len(classes) - 1)]].tolist())
