"""What a comparison looked like beyond its gain: each side's figures, slices, and the path of the evidence."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from holdgate.artifact.outputs import as_text, is_blank
from holdgate.data.rows import Row
from holdgate.execute.runner import Mark, Side
from holdgate.models import catalog
from holdgate.project.policy import GatePolicy
from holdgate.results.changes import ChangedRow

_LEAST_ROWS, _MOST_SLICES = 5, 24  # a smaller slice would be close to naming a row


def breakdown(
    sides: Mapping[str, Side], rows: Sequence[Row], seen: Sequence[int], policy: GatePolicy
) -> dict[str, Any]:
    marks = {name: side.marks_on(seen) for name, side in sides.items()}
    tokens = {
        name: (fmean(mark.reply.input_tokens for mark in each), fmean(mark.reply.output_tokens for mark in each))
        for name, each in marks.items()
    }
    return {
        "failures": {
            name: dict(Counter(mark.failure for mark in each if mark.failure)) for name, each in marks.items()
        },
        "tokens_a_row": {name: sum(each) for name, each in tokens.items()},
        "cost_a_row": {name: catalog.cost(sides[name].endpoint.price, *each) for name, each in tokens.items()},
        "slices": _parts(marks, len(seen))
        | {
            label: {"rows": len(members)} | {name: _score(side, members) for name, side in sides.items()}
            for label, members in _slices(rows, seen, policy).items()
        },
    }


def _parts(marks: Mapping[str, list[Mark]], rows: int) -> dict[str, dict[str, float]]:
    """Each output's own score, or each part's of the metric, where there are several."""
    scored = [mark.score.parts for each in marks.values() for mark in each if not mark.failure]
    names = [name for name in scored[0] if all(name in parts for parts in scored)] if scored else []
    return {
        f"{name[:60]} alone": {"rows": rows}
        | {side: fmean(mark.score.parts.get(name, 0) for mark in each) for side, each in marks.items()}
        for name in (names[: _MOST_SLICES // 2] if len(names) > 1 else ())
    }


def changed_rows(candidate: Side, control: Side, rows: Sequence[Row]) -> list[ChangedRow]:
    """Each row that the two score differently. For dev rows only."""
    changed = []
    for index in sorted(candidate.marks.keys() & control.marks.keys()):
        if change := _score(candidate, [index]) - _score(control, [index]):
            new, old = candidate.marks[index][0].output, control.marks[index][0].output
            changed.append(ChangedRow(rows[index].inputs, rows[index].expected, change, new, old))
    return changed


def _score(side: Side, indices: Sequence[int]) -> float:
    return fmean(mark.score.value for mark in side.marks_on(indices))


def _slices(rows: Sequence[Row], seen: Sequence[int], policy: GatePolicy) -> dict[str, list[int]]:
    """By a `slice` column, and the columns that floors name."""
    named = [column for floor in policy.floors for column in (*floor.where, floor.per) if column]
    slices = defaultdict(list)
    for column in dict.fromkeys(["slice", *named]):
        for index in seen:
            if not is_blank(value := rows[index].expected.get(column, rows[index].cells.get(column))):
                slices[f"{column}: {as_text(value)[:60]}"].append(index)
    return dict(
        sorted((label, members) for label, members in slices.items() if len(members) >= _LEAST_ROWS)[:_MOST_SLICES]
    )
