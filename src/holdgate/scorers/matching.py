"""Pairs the items of an answer's list with those of its label's, for the most credit, with a bound on the work."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any

from holdgate.artifact.outputs import is_blank
from holdgate.scorers.acceptable import acceptable, items_of, may_be_left_out, plain_values
from holdgate.scorers.sameness import plain_form

Pairs = list[tuple[int, int]]  # a label's index, and an answer's
Credit = Callable[[int, int], float]
Weights = list[list[float]]

MOST_WORK = 400_000  # the values in one list times those in the other, which bounds the lists inside them too
_MOST_FORMS = 64
_DUE = 2  # more than any credit, so an item that may be left out never takes the place of one that is due


def best_pairs(labels: Sequence[Any], found: Sequence[Any], credit: Credit, *, in_order: bool) -> Pairs:
    """As many pairs as the shorter list has items or, `in_order`, as keep to both orders."""
    if len(labels) == len(found) == 1:
        return [(0, 0)]

    def pair(rows: Sequence[int], columns: Sequence[int]) -> Pairs | None:
        if not rows or not columns:
            return []
        if _size([labels[row] for row in rows]) * _size([found[column] for column in columns]) > MOST_WORK:
            return None
        bonus = {row: 0 if may_be_left_out(labels[row]) else _DUE for row in rows}
        weights = [[credit(row, column) + bonus[row] for column in columns] for row in rows]
        return [(rows[row], columns[column]) for row, column in (_aligned if in_order else _assigned)(weights)]

    def pair_somehow(rows: Sequence[int], columns: Sequence[int]) -> Pairs:
        due_first = rows if in_order else sorted(rows, key=lambda row: may_be_left_out(labels[row]))
        return pair(rows, columns) or list(zip(due_first, columns, strict=False))

    everything = range(len(labels)), range(len(found))
    if in_order:
        return pair_somehow(*everything)
    if (pairs := pair(*everything)) is not None:
        return pairs
    # Too long to try each with each. An item can only be right for one that agrees in what all the labels fix.
    right: Pairs = []

    def left(side: int) -> list[int]:
        return sorted(set(everything[side]) - {each[side] for each in right})

    for rows in _by_form(labels):
        for group in _alike(labels, rows, found, left(1)):
            right += [each for each in pair_somehow(*group) if credit(*each) == 1]
    return right + pair_somehow(left(0), left(1))


def _size(value: object) -> int:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_size, inside))


def _assigned(weights: Weights) -> Pairs:
    if len(weights) > len(weights[0]):
        return [(row, column) for column, row in _assigned([list(each) for each in zip(*weights, strict=True)])]
    taken: dict[int, int] = {}
    for row, offers in enumerate(weights):
        best = max(offers)
        free = next((column for column, each in enumerate(offers) if each == best and column not in taken), None)
        if free is None:
            from scipy.optimize import linear_sum_assignment  # slow to import, and needed only where two compete

            rows, columns = linear_sum_assignment(weights, maximize=True)
            return list(zip(rows.tolist(), columns.tolist(), strict=True))
        taken[free] = row
    return [(row, column) for column, row in taken.items()]


def _aligned(weights: Weights) -> Pairs:
    """The heaviest pairs that do not cross, as in a longest common subsequence."""
    totals = [[0.0] * (len(weights[0]) + 1)]
    for offers in weights:
        line = [0.0]
        for weight, (diagonal, above) in zip(offers, pairwise(totals[-1]), strict=True):
            line.append(max(diagonal + weight, above, line[-1]))
        totals.append(line)
    pairs, row, column = [], len(weights), len(weights[0])
    while row and column:
        if totals[row][column] == totals[row - 1][column - 1] + weights[row - 1][column - 1]:
            row, column = row - 1, column - 1
            pairs.append((row, column))
        elif totals[row][column] == totals[row - 1][column]:
            row -= 1
        else:
            column -= 1
    return pairs[::-1]


def _by_form(labels: Sequence[Any]) -> list[list[int]]:
    """Labels that fix the same paths. Those that fix most come first, as they have the least choice of an item."""
    forms = defaultdict(list)
    for row, label in enumerate(labels):
        forms[frozenset(path for path, _ in plain_values(label, ()))].append(row)
    ordered = [forms[form] for form in sorted(forms, key=len, reverse=True)]
    return [*ordered[:_MOST_FORMS], [row for rows in ordered[_MOST_FORMS:] for row in rows]]


def _alike(
    labels: Sequence[Any], rows: list[int], found: Sequence[Any], columns: list[int]
) -> list[tuple[list[int], list[int]]]:
    signature = _signature([labels[row] for row in rows])
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for row in rows:
        groups[signature(labels[row])][0].append(row)
    for column in columns:
        groups[signature(found[column])][1].append(column)
    return list(groups.values())


def _signature(labels: Sequence[Any]) -> Callable[[Any], str]:
    """Reads off those parts of an item in which none of these labels leaves a choice."""
    lists = [items_of(each) for each in labels]
    if not labels or any(map(acceptable, labels)):
        return lambda item: ""
    if None not in lists:
        inner = [item for items in lists for item in items or ()]
        of_item = _signature(inner)
        return lambda item: " ".join(sorted(filter(None, map(of_item, items_of(item) or ()))))
    if all(isinstance(each, dict) and items is None for each, items in zip(labels, lists, strict=True)):
        shared = {key: _signature([each[key] for each in labels]) for key in set.intersection(*map(set, labels))}
        return lambda item: " ".join(of(item.get(key)) for key, of in shared.items()) if isinstance(item, dict) else ""
    return lambda item: "" if is_blank(item) or isinstance(item, list | dict) else plain_form(item)
