"""Estimates each row's true label from several signals, and from how often the given labels seem to be wrong.

The true label follows a softmax over the signals, and the given one is, at some rate, drawn at random instead. Both
are fitted to the given labels, so a signal counts for as much as it has shown itself to be worth on these very rows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from holdgate.labels.classifier import Classes

Table = NDArray[np.floating]  # by row and class

NOT_ASKED = -1
_CLEAN_ROWS = 20  # the prior: as if this many more rows had been found right
_SHRINK = 0.02  # and that no signal is sure
_SMOOTHING = 3.0  # rows


def answer_signals(answers: Classes, classes: Classes, width: int) -> list[Table]:
    """What a model's answers say: the class that it names, and the classes for which it usually gives that answer.

    An answer is a class, `width` for any other, or NOT_ASKED. No row's own label counts towards its signal.
    """
    asked = np.flatnonzero(answers != NOT_ASKED)
    given, own = answers[asked], np.eye(width)[classes[asked]]
    counts = np.zeros((width + 1, width))
    np.add.at(counts, given, own)
    usual = (counts.sum(axis=1) / len(asked))[given, None]
    named, typical = np.zeros((2, len(classes), width))
    named[asked] = np.eye(width + 1)[given, :width]
    typical[asked] = np.log((counts[given] - own + _SMOOTHING * usual) / (counts.sum(axis=0) - own + _SMOOTHING))
    return [named, typical]


def true_labels(signals: Sequence[Table], classes: Classes) -> Table:
    """The chance of each class being a row's true one, given the signals and its label."""
    rows, stacked = np.arange(len(classes)), np.stack(signals).astype(np.float64)
    drawn = np.bincount(classes)[classes] / len(classes)

    def belief(weights: Table, rate: float) -> tuple[Table, Table, Table]:
        """Before the given label is seen, and after; and how likely that label was."""
        before = special.softmax(np.tensordot(weights, stacked, 1), axis=1)
        after = before * (rate * drawn)[:, None]
        after[rows, classes] += (1 - rate) * before[rows, classes]
        likelihood = after.sum(axis=1)
        return before, after / likelihood[:, None], likelihood

    def loss(parameters: Table) -> tuple[float, Table]:
        weights, rate = parameters[:-1], special.expit(parameters[-1])
        before, after, likelihood = belief(weights, rate)
        value = _SHRINK / 2 * weights @ weights - np.log(likelihood).sum() - _CLEAN_ROWS * np.log1p(-rate)
        by_weights = _SHRINK * weights - np.tensordot(stacked, after - before, 2)
        by_rate = (len(rows) + _CLEAN_ROWS) * rate - (rate * drawn / likelihood).sum()
        return value, np.append(by_weights, by_rate)

    start, bounds = [*np.ones(len(signals)), -3.0], [(0, None)] * len(signals) + [(-9, 0)]
    fitted = optimize.minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-6).x
    return belief(fitted[:-1], special.expit(fitted[-1]))[1]
