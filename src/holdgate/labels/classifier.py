"""A classifier with no language model: logistic regression on the TF-IDF of a row's words and their pieces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdgate.artifact.outputs import as_text
from holdgate.artifact.pieces import pieces, words
from holdgate.data.rows import Row

Features = Any  # a sparse matrix, by row and feature, with the commonest features first
Classes = NDArray[np.intp]
Scores = NDArray[np.float32]  # by row and class

MOST_ROWS = 10_000
_MOST_WEIGHTS = 600_000  # features times classes, which bounds time and memory
_STEPS = 10
_FITTED_ROWS = 6000  # over all folds. Small sets get many folds, as they can spare few rows.
_ENDS = 1000  # characters of a long input that are read, at its start and at its end


def features_of(rows: Sequence[Row]) -> Features:
    from scipy import sparse  # slow to load, and most commands and tasks fit nothing

    numbers: dict[str, int] = defaultdict(count().__next__)

    @cache
    def of_word(field: int, word: str) -> list[int]:
        own = sorted(pieces(word, f"{field}:"))  # in one order, so that sums round alike on every run
        return [numbers[each] for each in (*own, f"{field}={word}")]

    columns: list[int] = []
    ends = [0]
    for row in rows:
        its_own = {numbers[""]}  # which serves as an intercept
        for field, its_words in enumerate(map(_words_in, row.inputs.values())):
            its_own.update(*[of_word(field, word) for word in its_words])
            its_own.update([numbers[f"{field}={first} {second}"] for first, second in pairwise(its_words)])
        columns += its_own
        ends.append(len(columns))
    found = sparse.csr_array((np.ones(len(columns), np.float32), columns, ends), shape=(len(rows), len(numbers)))
    rows_with = found.sum(axis=0)
    weighed = found @ sparse.diags_array(1 + np.log((1 + len(rows)) / (1 + rows_with)))
    lengths = np.sqrt(weighed.power(2).sum(axis=1)).clip(min=1)
    # What only one row has can tell nothing about another.
    commonest = np.argsort(-rows_with, kind="stable")[: max(1, int((rows_with > 1).sum()))]
    return (sparse.diags_array(1 / lengths) @ weighed[:, commonest]).astype(np.float32).tocsr()


def _words_in(value: object) -> list[str]:
    text = as_text(value)
    return words(text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]} {text[-_ENDS:]}")


def classes_of(labels: Sequence[str]) -> tuple[list[str], Classes]:
    """The distinct labels, and each row's place among them."""
    numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
    return list(numbers), np.array([numbers[label] for label in labels], np.intp)


@dataclass(frozen=True)
class Classifier:
    """For some rows. Each is scored by a fit on others."""

    features: Features
    classes: Classes
    weights: NDArray[np.float32]
    penalty: float = 0.05

    def scores(self, is_asked: NDArray[np.bool_]) -> Scores:
        """The logarithm of each class's chance for the rows that are asked, as learnt from the rest."""
        from scipy import optimize, special

        width = int(self.classes.max()) + 1
        features = self.features[:, : _MOST_WEIGHTS // width]
        known, counts = features[~is_asked], self.weights[~is_asked, None]
        targets = np.eye(width, dtype=np.float32)[self.classes[~is_asked]] * counts

        def loss(flat: Scores) -> tuple[float, Scores]:
            weights = flat.astype(np.float32, copy=False).reshape(-1, width)
            scores = special.log_softmax(known @ weights, axis=1)
            gradient = self.penalty * weights + known.T @ (np.exp(scores) * counts - targets)
            value = self.penalty / 2 * (weights**2).sum() - (scores * targets).sum()
            return float(value), gradient.ravel()

        start = np.zeros(known.shape[1] * width, np.float32)
        with np.errstate(over="ignore"):  # scipy's limit on a step is more than 32 bits can hold
            fitted = optimize.minimize(loss, start, jac=True, method="CG", options={"maxiter": _STEPS}).x
        weights = fitted.astype(np.float32).reshape(-1, width)
        return np.asarray(special.log_softmax(features[is_asked] @ weights, axis=1))

    def cross_validated(self, families: Sequence[Sequence[int]]) -> Scores:
        """The same for every row, as learnt without its family."""
        folds = np.zeros(len(self.classes), np.intp)
        fold_count = max(3, min(10, _FITTED_ROWS // len(folds)))
        for number, members in enumerate(sorted(families, key=lambda members: self.classes[members[0]])):
            folds[members] = number % fold_count
        scores = np.zeros((len(folds), self.classes.max() + 1), np.float32)
        for fold in np.unique(folds):
            scores[folds == fold] = self.scores(folds == fold)
        return scores


def sampled(rows: Sequence[Row]) -> list[Row]:
    """The labelled ones, and of a very large set only some, in no order that the file has."""
    return sorted((row for row in rows if row.is_labelled), key=lambda row: row.fingerprint)[:MOST_ROWS]
