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
    belief = _belief(scores, classes)
    commonness = np.broadcast_to(np.log(np.bincount(classes) / len(rows)), scores.shape)
    signals = [scores, commonness, -commonness]  # both, since a signal's weight is never below zero
    for given in answers.values():
        numbered = [len(names) if label is None else numbers.get(label, len(names)) for label in given]
        signals += answer_signals(np.array(numbered + [NOT_ASKED] * (len(rows) - asked)), classes, belief, len(names))
    chances = true_labels(signals, classes)[:asked]
    chances[np.arange(asked), classes[:asked]] = 0
    wrong, guessed = chances.sum(axis=1), scores[:asked].argmax(axis=1)
    words_tell = _beats_guessing(scores, classes)
    for row in np.flatnonzero((wrong > _LIKELY) | (guessed != classes[:asked])).tolist():
        other = int(chances[row].argmax() if wrong[row] > _LIKELY else guessed[row])
        near = _classes_near(row, features, classes)
        models = [model for model, given in answers.items() if given[row] == names[other]]
        # Where the rows are all clear, and one slip is common, the fit can take it for a rule. Then a count is enough.
        if wrong[row] <= _LIKELY and near[other] + bool(models) < _NEIGHBOURS:
            continue
        sources = ["the classifier"] if words_tell and guessed[row] == other else []
        if words_tell and near[other] == max(near.values(), default=0) > near[classes[row]]:
            sources.append(f"{near[other]} of its {near.total()} nearest rows")
        sources += [f"the model {model}" for model in models]
        if len(sources) >= _SIGNALS:
            yield Doubt(row, labels.index(names[other]), names[other], max(_LIKELY, float(wrong[row])), sources)


def _scores(features: Features, classes: Classes, alike: Sequence[Sequence[int]]) -> Scores:
    """Fitted twice. The second time a row counts as far as the first believed it, so a common slip is not learnt."""
    first = Classifier(features, classes, np.ones(len(classes), np.float32), _PENALTY).cross_validated(alike)
    return Classifier(features, classes, _belief(first, classes), _PENALTY).cross_validated(alike)


def _beats_guessing(scores: Scores, classes: Classes) -> bool:
    """By three standard errors. Otherwise the rows' words agree with a wrong answer as often as a coin would."""
    right, count = scores.argmax(axis=1) == classes, len(classes)
    by_chance = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) @ np.bincount(classes) / count**2
    return bool(right.mean() > by_chance + 3 * np.sqrt(by_chance * (1 - by_chance) / count))


def _belief(scores: Scores, classes: Classes) -> Scores:
    """Each row's given label's chance, as a share of the likeliest label's."""
    return np.asarray(np.exp(scores[np.arange(len(classes)), classes] - scores.max(axis=1)))


def _classes_near(row: int, features: Features, classes: Classes) -> Counter[int]:
    likeness = features @ features[[row]].toarray()[0]
    likeness[row] = -1
    return Counter(classes[np.argsort(-likeness, kind="stable")[: min(_NEIGHBOURS, len(classes) - 1)]].tolist())
