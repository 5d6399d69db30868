"""What a comparison looked like beyond its gain: each side's figures, slices, and the path of the evidence."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import isfinite
from statistics import fmean
from typing import Any

from holdgate.artifact.outputs import STRUCTURES, Output, as_text, is_blank
from holdgate.data.rows import Row
from holdgate.execute.runner import Mark, Side
from holdgate.models import catalog
from holdgate.project.policy import GatePolicy
from holdgate.results.changes import ChangedRow
from holdgate.scorers.acceptable import Path
from holdgate.scorers.structure import Match, match, name_of, paths_in

_LEAST_ROWS, _MOST_SLICES = 5, 24  # a smaller slice would be close to naming a row
_MOST_PATHS = 100


def breakdown(
    sides: Mapping[str, Side], rows: Sequence[Row], seen: Sequence[int], policy: GatePolicy, *, secret: bool
) -> dict[str, Any]:
    marks = {name: side.marks_on(seen) for name, side in sides.items()}
    return usage_of(sides, seen) | {
        "slices": _parts(marks, len(seen))
        | _by_path(sides, rows, seen, secret)
        | {
            label: {"rows": len(members)} | {name: _score(side, members) for name, side in sides.items()}
            for label, members in _slices(rows, seen, policy).items()
        },
    }


def usage_of(sides: Mapping[str, Side], seen: Sequence[int]) -> dict[str, Any]:
    """The figures that need no label."""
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
        "cost_a_row": {name: _cost(sides[name], each) for name, each in marks.items()},
    }


def _cost(side: Side, marks: list[Mark]) -> float | None:
    cost = fmean(catalog.listed(side.endpoint.price, mark.reply) for mark in marks)
    return cost if isfinite(cost) else None


def _parts(marks: Mapping[str, list[Mark]], rows: int) -> dict[str, dict[str, float]]:
    """Each output's own score, or each part's of the metric, where there are several."""
    scored = [mark.score.parts for each in marks.values() for mark in each if not mark.failure]
    names = [name for name in scored[0] if all(name in parts for parts in scored)] if scored else []
    return {
        f"{name[:60]} alone": {"rows": rows}
        | {side: fmean(mark.score.parts.get(name, 0) for mark in each) for side, each in marks.items()}
        for name in (names[: _MOST_SLICES // 2] if len(names) > 1 else ())
    }


def _by_path(
    sides: Mapping[str, Side], rows: Sequence[Row], seen: Sequence[int], secret: bool
) -> dict[str, dict[str, float]]:
    """For each field, tool and argument: of the rows whose label has it, the share in which it is right."""
    figures: dict[str, dict[str, float]] = {}
    for name, output in sides["candidate"].version.outputs.items():
        if output.type not in STRUCTURES:
            continue
        matches = {
            side: {index: [_matched(name, output, rows[index], mark) for mark in each.marks[index]] for index in seen}
            for side, each in sides.items()
        }
        for path, members in _paths_to_show(name, output, rows, set(seen), secret).items():
            figures[name_of(path)[:200]] = {"rows": len(members)} | {
                side: fmean(bool(one and one.is_right_at(path)) for index in members for one in each[index])
                for side, each in matches.items()
            }
    return figures


def _matched(name: str, output: Output, row: Row, mark: Mark) -> Match | None:
    return None if mark.output is None else match(name, output, row.expected[name], mark.output[name])


def _paths_to_show(
    name: str, output: Output, rows: Sequence[Row], seen: set[int], secret: bool
) -> dict[Path, list[int]]:
    """Names come only from labels, and a key or tool that few held-out rows have could tell what those rows say."""
    having = defaultdict(list)
    for index, row in enumerate(rows):
        for path in paths_in(name, output, row.expected[name]) if row.is_labelled else ():
            having[path].append(index)
    shown = {}
    for path, members in having.items():
        read = [index for index in members if index in seen]
        is_common = len({rows[index].group or rows[index].text for index in members}) >= _LEAST_ROWS and len(read) > 1
        if read and (is_common or not secret):
            shown[path] = read
    outermost = sorted(shown, key=lambda path: (len(path), -len(shown[path]), path))[:_MOST_PATHS]
    return {path: shown[path] for path in sorted(outermost)}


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
