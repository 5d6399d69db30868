"""Estimates each row's true label from several signals, and from how often the given labels seem to be wrong.

The true label follows a softmax over the signals. The given one is the true one or, each at some rate, any other or a
confusable one. All is fitted to the given labels, so a signal counts for what it has shown itself worth on these rows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from holdgate.labels.classifier import Classes

Table = NDArray[np.floating]  # by row and class

NOT_ASKED = -1
# The prior: as if so many more rows had been found right, wrong at random, and confused. Where all rows are equally
# clear, a doubtful signal explains a few stray labels as well as slips do, and slips are the likelier cause.
_PRIOR_ROWS = (0.0, 1.0, 0.5)
_SHRINK = 0.02  # no signal is sure
_SMOOTHING = 3.0  # rows


def answer_signals(answers: Classes, classes: Classes, belief: Table, width: int) -> list[Table]:
    """What a model's answers say: the class that it names, and the classes for which it usually gives that answer.

    An answer is a class, `width` for any other, or NOT_ASKED. No row's own label counts towards its signal, and
    another's counts only as far as it is believed, or a slip that people often make would pass for the model's habit.
    """
    asked = np.flatnonzero(answers != NOT_ASKED)
    given, own = answers[asked], np.eye(width)[classes[asked]] * belief[asked, None]
    counts = np.zeros((width + 1, width))
    np.add.at(counts, given, own)
    usual = (np.bincount(given, minlength=width + 1) / len(asked))[given, None]
    named, typical = np.zeros((2, len(classes), width))
    named[asked] = np.eye(width + 1)[given, :width]
    typical[asked] = np.log((counts[given] - own + _SMOOTHING * usual) / (counts.sum(axis=0) - own + _SMOOTHING))
    return [named, typical]


def true_labels(signals: Sequence[Table], classes: Classes) -> Table:
    """The chance of each class being a row's true one. The first signal also says which classes are confusable."""
    from scipy import optimize, special

    stacked = np.stack(signals).astype(np.float64)
    is_given = np.eye(stacked.shape[2])[classes]
    # For each way of coming by a label: the chance of the given one, by row and true class.
    ways = np.stack(
        [
            is_given,
            _another(np.broadcast_to(is_given.mean(axis=0), is_given.shape), is_given),
            _another(special.softmax(stacked[0], axis=1), is_given),
        ]
    )
    prior = np.array(_PRIOR_ROWS)

    def belief(parameters: Table) -> tuple[Table, Table, Table, Table]:
        """The rate of each way; the classes' chances before the given label is seen, and after; and that label's."""
        rates = special.softmax([0, *parameters[-2:]])
        before = special.softmax(np.tensordot(parameters[:-2], stacked, 1), axis=1)
        joint = before * np.tensordot(rates, ways, 1)
        likelihood = joint.sum(axis=1, keepdims=True)
        return rates, before, joint / likelihood, likelihood

    def loss(parameters: Table) -> tuple[float, Table]:
        weights, (rates, before, after, likelihood) = parameters[:-2], belief(parameters)
        value = _SHRINK / 2 * weights @ weights - np.log(likelihood).sum() - prior @ np.log(rates)
        by_weights = _SHRINK * weights - np.tensordot(stacked, after - before, 2)
        counts = prior + rates * np.tensordot(ways, before / likelihood, 2)
        return value, np.append(by_weights, (rates * counts.sum() - counts)[1:])

    start, bounds = [*np.ones(len(signals)), -3, -3], [(0, None)] * len(signals) + [(-9, -1)] * 2
    return belief(optimize.minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-6).x)[2]


def _another(chances: Table, is_given: Table) -> Table:
    """If a label is drawn by these chances from all but the true class, the chance that it is the given one."""
    given = (chances * is_given).sum(axis=1, keepdims=True)
    return np.asarray((1 - is_given) * given / np.maximum(1 - chances, given).clip(min=1e-12))
