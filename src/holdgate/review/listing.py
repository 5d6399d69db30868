"""The rows of one evaluation, filtered and a page at a time, so that the browser never holds them all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from holdgate.artifact.outputs import Values, as_text, label_key
from holdgate.results.base import Result
from holdgate.results.evaluation import Evaluated, ScoredRow, Suspect

PAGE = 50

Shown = Literal["failing", "suspects", "mended", "broken", "all"]


@dataclass(frozen=True)
class Filter:
    show: Shown = "all"
    label: str = ""  # that the row has
    given: str = ""  # that the first version gave
    search: str = ""
    start: int = 0


@dataclass(frozen=True)
class Listed(Result):
    row: ScoredRow
    label: Values  # as it is now, which may not be what the row was scored against
    other: ScoredRow | None  # the second version's
    suspect: Suspect | None


@dataclass(frozen=True)
class Page(Result):
    rows: list[Listed]
    start: int
    size: int
    counts: dict[Shown, int]  # under the same label and search
    fixed: int  # the labels that have changed since the run


@dataclass(frozen=True)
class Summary(Result):
    figures: Evaluated  # without its rows
    rows: int


class Listing:
    def __init__(self, result: Evaluated) -> None:
        self.result, self._rows = result, result.rows
        self._suspects = {each.id: each for each in result.suspects}
        places = {row.id: index for index, row in enumerate(self._rows)}
        other = result.others[0] if result.others else None
        self._others = other.rows if other else None
        self._chosen: dict[Shown, Sequence[int]] = {
            "failing": [index for index, row in enumerate(self._rows) if row.score < 1],
            "suspects": [places[each] for each in self._suspects],
            "mended": [places[each] for each in other.mends] if other else [],
            "broken": [places[each] for each in other.breaks] if other else [],
            "all": range(len(self._rows)),
        }

    @property
    def summary(self) -> Summary:
        others = [replace(each, rows=[], mends=[], breaks=[]) for each in self.result.others]
        return Summary(replace(self.result, rows=[], suspects=[], others=others), len(self._rows))

    def is_of(self, digests: Sequence[str], ids: Iterable[str]) -> bool:
        return [each.digest for each in self.result.versions] == digests and [row.id for row in self._rows] == [*ids]

    def page(self, wanted: Filter, labels: Mapping[str, Values]) -> Page:
        """`labels` are those that the task's rows have now, by id."""
        words = label_key(wanted.search).split()
        matches = [
            (not words or all(word in self._texts[index] for word in words))
            and (not wanted.label or wanted.label in _leaves(labels.get(row.id, row.expected)))
            and (not wanted.given or wanted.given in _leaves(row.output))
            for index, row in enumerate(self._rows)
        ]
        found = {show: [index for index in chosen if matches[index]] for show, chosen in self._chosen.items()}
        last = max(0, len(found[wanted.show]) - 1)
        start = max(0, min(wanted.start, last)) // PAGE * PAGE
        return Page(
            [self._listed(index, labels) for index in found[wanted.show][start : start + PAGE]],
            start,
            PAGE,
            {show: len(each) for show, each in found.items()},
            sum(labels.get(row.id, row.expected) != row.expected for row in self._rows),
        )

    def _listed(self, index: int, labels: Mapping[str, Values]) -> Listed:
        row, other = self._rows[index], self._others[index] if self._others else None
        return Listed(row, labels.get(row.id, row.expected), other, self._suspects.get(row.id))

    @cached_property
    def _texts(self) -> list[str]:
        """What a search reads: each row's id, inputs and label, and every version's reply."""
        replies = zip(*([row.reply for row in version.rows] for version in self.result.versions), strict=True)
        return [
            label_key(" ".join(_leaves([row.id, row.inputs, row.expected, *each])))
            for row, each in zip(self._rows, replies, strict=True)
        ]


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield as_text(value)
