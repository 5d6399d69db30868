"""A prompt that the search is considering, and how two of them compare."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.version import Texts
from holdgate.search.strata import EVEN, Stratum, centres, weighed


@dataclass(frozen=True)
class Result:
    score: float
    reply: str
    feedback: str
    steps: dict[str, Values]
    faults: Sequence[str] = ()  # the tools and fields that are wrong in the answer, by the names of their texts
    tools: Sequence[str] = ()  # those that it calls, by the same names
    stratum: Stratum = EVEN
    output: Values | None = None  # None if the reply could not be used


@dataclass(eq=False)
class Candidate:
    number: int
    texts: Texts
    parent: "Candidate | None"
    move: str
    # Training rows that it or an ancestor was made from. They flatter it, so no comparison uses them.
    shown: frozenset[int]
    results: dict[int, Result] = field(default_factory=dict)
    probed: set[int] = field(default_factory=set)  # rows that looked hard or that chose it: no fair sample either
    calls: int = 0
    cost: float | None = 0.0
    led_at: int | None = None  # calls spent when it became the best
    is_detour: bool = False  # made from a rival of the best on purpose, so it is raced as it is

    @property
    def biased(self) -> frozenset[int]:
        return self.shown | self.probed

    @property
    def lineage(self) -> list["Candidate"]:
        """Itself, its parent, and so on to the start."""
        found = [self]
        while parent := found[-1].parent:
            found.append(parent)
        return found

    @property
    def demos(self) -> dict[str, list[Values]]:
        return {name: text.demos for name, text in self.texts.items()}

    @property
    def size(self) -> int:
        values = (value for demos in self.demos.values() for demo in demos for value in demo.values())
        words = sum(len(text.instructions) + text.picked_length for text in self.texts.values())
        return words + sum(len(as_text(each)) for each in values)

    def charge(self, costs: Iterable[float | None]) -> None:
        for cost in costs:
            self.calls += 1
            self.cost = None if cost is None or self.cost is None else self.cost + cost

    def mean(self, rows: Iterable[int]) -> float | None:
        results = [self.results[row] for row in rows if row in self.results]
        scores = weighed([each.score for each in results], [each.stratum for each in results])
        return sum(scores) / len(scores) if scores else None


@dataclass(frozen=True)
class Gain:
    rows: int
    mean: float
    error: float

    @property
    def z(self) -> float:
        return self.mean / self.error


def shared_rows(first: Candidate, second: Candidate) -> set[int]:
    return (first.results.keys() & second.results.keys()) - first.biased - second.biased


def _pairs(candidate: Candidate, over: Candidate, rows: Iterable[int] | None) -> list[tuple[Result, Result]]:
    fair = shared_rows(candidate, over)
    chosen = fair if rows is None else fair & set(rows)
    # Heavy rows are read first. Where none is left among those asked for, the earlier ones must speak for their weight.
    if met := {candidate.results[row].stratum for row in chosen}:
        chosen |= {row for row in fair if candidate.results[row].stratum not in met}
    return [(candidate.results[row], over.results[row]) for row in sorted(chosen)]


def differences(candidate: Candidate, over: Candidate, rows: Iterable[int] | None = None) -> list[float]:
    """In score, on each row that both have answered and that flatters neither."""
    return [new.score - old.score for new, old in _pairs(candidate, over, rows)]


def gain(candidate: Candidate, over: Candidate, rows: Iterable[int] | None = None) -> Gain:
    pairs = _pairs(candidate, over, rows)
    return gain_of([new.score - old.score for new, old in pairs], [new.stratum for new, _ in pairs])


def gain_of(changes: Sequence[float], strata: Sequence[Stratum]) -> Gain:
    paired = weighed(changes, strata)
    count = len(paired)
    if not count:
        return Gain(0, 0.0, 1.0)
    mean = sum(paired) / count
    # Half an unseen disagreement, at the scale of those seen, keeps a few agreeing rows from looking certain.
    unseen = max(map(abs, paired)) or 1.0
    squares = sum((each - centre) ** 2 for each, centre in zip(paired, centres(paired, strata), strict=True))
    return Gain(count, mean, math.sqrt(squares + unseen**2 / 2) / count)
