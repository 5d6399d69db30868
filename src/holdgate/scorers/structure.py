"""Scores nested answers and tool calls part by part, and names each part that is wrong.

An answer scores 1 exactly when it has no mistake. A key that is null, empty text or left out is one and the same.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from holdgate.artifact.outputs import STRUCTURES, Output, Outputs, Values, as_text, is_blank
from holdgate.artifact.schemas import Shape
from holdgate.scorers.acceptable import Path, acceptable, items_of, keeps_its_order, may_be_left_out, one_answer
from holdgate.scorers.matching import best_pairs
from holdgate.scorers.sameness import is_same, is_same_value

FIELD, TOOL = "field", "tool"  # a path starts with one of these, and the name of the output or the tool
NO_CALL: Path = (TOOL, "(no call)")

_OF_THE_TOOL = 0.5  # the credit for choosing it; its arguments earn the rest
_ALMOST = 0.999999  # so that no mistake is lost to rounding
_MOST_SAID, _LONGEST_VALUE = 12, 300


class Place(NamedTuple):
    path: Path
    words: str  # with the answer's own indices, as in items[2].sku
    shape: Shape

    def under(self, key: str) -> "Place":
        return Place((*self.path, key), f"{self.words}.{key}", self.shape.under(key))

    def item(self, index: int) -> "Place":
        return Place(self.path, f"{self.words}[{index}]", self.shape.item)


class Mistake(NamedTuple):
    path: Path
    wording: str  # with {place}, {label} and {found}, which are filled in only for the mistakes that are told
    place: str
    label: Any = None
    found: Any = None

    def __str__(self) -> str:
        return self.wording.format(place=self.place, label=_offered(self.label), found=_quoted(self.found))


class Match(NamedTuple):
    score: float
    mistakes: Sequence[Mistake] = ()

    @property
    def feedback(self) -> str:
        more = len(self.mistakes) - _MOST_SAID
        return " ".join([*map(str, self.mistakes[:_MOST_SAID]), *([f"And {more} more."] if more > 0 else [])])

    def is_right_at(self, path: Path) -> bool:
        """Nothing is wrong at it or under it, and nothing that should hold it is missing."""
        if path == NO_CALL:
            return not self.mistakes
        return not any(
            each.path[: len(path)] == path or (each.label is not None and path[: len(each.path)] == each.path)
            for each in self.mistakes
        )


_RIGHT = Match(1.0)


def match(name: str, output: Output, label: Any, found: Any) -> Match:
    """One output of the type `object` or `calls`."""
    if output.type == "calls":
        result = _calls(label, found or [], Place((TOOL,), name, Shape.of(None)))
    else:
        result = _value(label, found, Place((FIELD, name), name, Shape.of(output.json_schema)))
    return Match(min(result.score, _ALMOST), result.mistakes) if result.mistakes else _RIGHT


def faults(outputs: Outputs, expected: Values, output: Values | None) -> list[str]:
    """What is wrong in an answer, by the names of the texts that describe it. Two confused tools are both named."""
    paths: list[Path] = []
    for name, kind in outputs.items():
        if output is None or name not in expected or expected[name] == "":
            continue
        label, found = expected[name], output.get(name)
        if kind.type in STRUCTURES:
            paths += [each.path for each in match(name, kind, label, found).mistakes]
        elif not is_same(kind.type, acceptable(label) or label, found):
            paths.append((FIELD, name))
    return list(dict.fromkeys(map(name_of, paths)))


def name_of(path: Path) -> str:
    return f"{path[0]}:{'.'.join(path[1:])}"


def paths_in(name: str, output: Output, label: Any) -> set[Path]:
    """All that a label speaks of."""
    if output.type != "calls":
        return set(_paths(label, (FIELD, name)))
    paths = {path for call in _calls_offered(label) for path in _paths(call["arguments"], (TOOL, call["name"]))}
    return paths or {NO_CALL}


def tools_due(label: Any) -> set[str]:
    """The tools that every right answer calls or, if none may be called, the name for that."""
    return _tools_in_all(label) if any(_calls_offered(label)) else {NO_CALL[1]}


def _paths(label: Any, path: Path) -> Iterator[Path]:
    yield path
    if (inside := acceptable(label) or items_of(label)) is not None:
        for each in inside:
            yield from _paths(each, path)
    elif isinstance(label, dict):
        for key, each in label.items():
            yield from _paths(each, (*path, key))


def _calls_offered(label: Any) -> Iterator[Values]:
    if (inside := acceptable(label) or items_of(label)) is not None:
        for each in inside:
            yield from _calls_offered(each)
    elif label:
        yield label


def _tools_in_all(label: Any) -> set[str]:
    if offered := acceptable(label):
        return set.intersection(*map(_tools_in_all, offered))
    if (calls := items_of(label)) is not None:
        return {tool for each in calls for tool in _tools_in_all(each)}
    return {label["name"]} if label else set()


def _value(label: Any, found: Any, place: Place) -> Match:
    if offered := acceptable(label):
        best = _best([_value(each, found, place) for each in offered])
        is_wholly_wrong = best.score == 0 and not isinstance(found, list | dict)
        return _wrong(label, found, place) if is_wholly_wrong else best
    if is_blank(label) or is_blank(found):
        return _RIGHT if is_blank(label) and is_blank(found) else _wrong(label, found, place)
    if (items := items_of(label)) is not None:
        return _list(label, items, found, place) if isinstance(found, list) else _wrong(label, found, place)
    if isinstance(label, dict):
        return _object(label, found, place) if isinstance(found, dict) else _wrong(label, found, place)
    is_right = not isinstance(found, list | dict) and is_same_value(label, found)
    return _RIGHT if is_right else _wrong(label, found, place)


def _best(matches: list[Match]) -> Match:
    return max(matches, key=lambda each: (each.score, -len(each.mistakes)))


def _wrong(label: Any, found: Any, place: Place) -> Match:
    if is_blank(label):
        wording, label = "{place} should be left out, and is {found}.", None
    elif is_blank(found):
        wording = "{place} is missing, and should be {label}."
    else:
        wording = "{place} should be {label}, not {found}."
    return Match(0.0, [Mistake(place.path, wording, place.words, label, found)])


def _object(label: Values, found: Values, place: Place) -> Match:
    """A key that is rightly left out earns nothing, or an empty answer would do well on sparse labels."""
    invented = [key for key in found if key not in label and not place.shape.asks_for(key)]
    matches = {key: _value(label.get(key), found.get(key), place.under(key)) for key in (*label, *invented)}
    counted = [each for key, each in matches.items() if each.mistakes or not is_blank(found.get(key))]
    return _mean(counted, len(counted))


def _mean(matches: Sequence[Match], count: int, more: Sequence[Mistake] = ()) -> Match:
    mistakes = [*(mistake for each in matches for mistake in each.mistakes), *more]
    return Match(sum(each.score for each in matches) / count, mistakes) if mistakes else _RIGHT


def _list(label: Any, items: list[Any], found: list[Any], place: Place) -> Match:
    @cache
    def compared(row: int, column: int) -> Match:
        return _value(items[row], found[column], place.item(column))

    in_order = keeps_its_order(label, place.path[-1])
    pairs = best_pairs(items, found, lambda *pair: compared(*pair).score, in_order=in_order)
    missing, extra = _unpaired(items, found, pairs)
    mistakes = [
        *(Mistake(place.path, "{place} lacks the item {label}.", place.words, each) for each in missing),
        *(Mistake(place.path, "{place} should not have the item {found}.", place.words, None, each) for each in extra),
    ]
    return _mean([compared(*pair) for pair in pairs], len(pairs) + max(len(missing), len(extra)), mistakes)


def _unpaired(items: list[Any], found: list[Any], pairs: list[tuple[int, int]]) -> tuple[list[Any], list[Any]]:
    rows, columns = {row for row, _ in pairs}, {column for _, column in pairs}
    missing = [each for row, each in enumerate(items) if row not in rows and not may_be_left_out(each)]
    return missing, [each for column, each in enumerate(found) if column not in columns]


def _calls(label: Any, found: list[Values], place: Place) -> Match:
    if offered := acceptable(label):
        return _best([_calls(each, found, place) for each in offered])
    due = items_of(label) or []

    @cache
    def compared(row: int, column: int) -> Match:
        return _call(due[row], found[column], place)

    pairs = best_pairs(due, found, lambda *pair: compared(*pair).score, in_order=keeps_its_order(label))
    pairs = [pair for pair in pairs if compared(*pair).score]  # a call of another tool is no attempt at this one
    missing, extra = _unpaired(due, found, pairs)
    unwanted = "It should not call {place} with {found}." if due else "No tool should be called, and it calls {place}."
    mistakes = [
        *(_about(one_answer(each), "It should call {place} with {label}.", is_due=True) for each in missing),
        *(_about(each, unwanted, is_due=False) for each in extra),
    ]
    if missing and extra and keeps_its_order(label):
        order = ", then ".join(call["name"] for call in one_answer(label))
        mistakes.append(Mistake(mistakes[0].path, "The order should be {place}.", order))
    return _mean([compared(*pair) for pair in pairs], len(pairs) + max(len(missing), len(extra)), mistakes)


def _about(call: Values, wording: str, *, is_due: bool) -> Mistake:
    name, arguments = call["name"], call["arguments"]
    return Mistake((TOOL, name), wording, name, arguments if is_due else None, arguments)


def _call(label: Any, found: Values, place: Place) -> Match:
    if offered := acceptable(label):
        return _best([_call(each, found, place) for each in offered])
    if not label or label["name"] != found["name"]:
        return Match(0.0)
    name = found["name"]
    arguments = _value(label["arguments"], found["arguments"], Place((TOOL, name), name, place.shape))
    return Match(_OF_THE_TOOL + (1 - _OF_THE_TOOL) * arguments.score, arguments.mistakes)


def _offered(label: Any) -> str:
    values = acceptable(label) or [label]
    return " or ".join("left out" if is_blank(each) else _quoted(one_answer(each)) for each in values)


def _quoted(value: Any) -> str:
    text = as_text([value])[1:-1]  # as JSON, so that a text has its quotes
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."
