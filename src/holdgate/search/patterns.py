"""Tells a reflection what a few rows cannot: which mistakes are common, and what like inputs rightly get."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from holdgate.artifact.outputs import STRUCTURES, Output, as_text
from holdgate.data.rows import Row
from holdgate.scorers.sameness import is_same, words
from holdgate.search.candidate import Result
from holdgate.search.evaluator import Evaluator
from holdgate.search.examples import in_a_line

_MOST_MISTAKES = 5
_NEIGHBOURS = 2
_COMPARED = 400  # characters of an input


@dataclass(frozen=True)
class Pattern:
    """Of one candidate's answers to training rows."""

    notes: list[str]
    neighbours: list[int]  # the right rows that the notes show


def pattern(evaluator: Evaluator, results: Mapping[int, Result], shown: Sequence[int]) -> Pattern:
    """`shown` are the rows that the reflection sees in full."""
    rows, outputs = evaluator.rows, evaluator.base.outputs
    failures = [row for row in results if results[row].score < 1]
    counts = Counter(mistake for row in failures for mistake in _mistakes(outputs, rows[row], results[row]))
    common = [f"- {mistake}: {count} times" for mistake, count in counts.most_common(_MOST_MISTAKES) if count > 1]
    right, neighbours = [row for row in results if results[row].score == 1 and row not in shown], []
    for row in [each for each in shown if results[each].score < 1][: min(_NEIGHBOURS, len(right))]:
        right.remove(nearest := _nearest(rows, results, row, right))
        neighbours.append(nearest)
    beside = [f"- {in_a_line(rows[row].inputs)} => {in_a_line(results[row].output or {})}" for row in neighbours]
    sections = {
        f"The commonest mistakes, in all {len(failures)} wrong answers that I have seen:": common,
        "It answered these similar inputs rightly, and must go on doing so:": beside,
    }
    return Pattern(["\n".join([heading, *lines]) for heading, lines in sections.items() if lines], neighbours)


def _mistakes(outputs: Mapping[str, Output], row: Row, result: Result) -> list[str]:
    if result.output is None:
        return ["the reply was not in the form that is asked for"]
    found = [f"`{fault.partition(':')[2]}` was wrong, missing or not wanted" for fault in result.faults]
    for name, output in outputs.items() if row.is_labelled else ():
        due, given = row.expected[name], result.output[name]
        if output.type in STRUCTURES or is_same(output.type, due, given):
            continue
        if due is None or given is None:
            found.append(f"`{name}` was {'filled in where it should be' if due is None else 'wrongly left'} empty")
        elif output.type in ("enum", "boolean"):
            found.append(f"`{name}` was given as {as_text(given)} where {as_text(due)} is right")
        elif len(outputs) > 1:
            found.append(f"`{name}` had a wrong value")
    return found


def _nearest(rows: Sequence[Row], results: Mapping[int, Result], failure: int, among: Sequence[int]) -> int:
    """Best of all is one for which the failure's answer is right, as the line between the two is what must be drawn."""
    own = set(words(rows[failure].text[:_COMPARED]))

    def nearness(row: int) -> tuple[bool, float]:
        theirs = set(words(rows[row].text[:_COMPARED]))
        return results[row].output == results[failure].output, len(own & theirs) / max(1, len(own | theirs))

    return max(among, key=nearness)
