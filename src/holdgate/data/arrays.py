"""Works out what a column of arrays means, or asks: a wrong guess would make wrong answers right."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from holdgate.artifact.outputs import OutputType, as_text, json_in
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.scorers.sameness import canonical, holds

MEANINGS = {
    "list": "the answer is all of the items, in their order",
    "set": "the answer is all of the items, in any order",
    "any-of": "each item is an acceptable answer, and the model gives one",
}
_NAMED_FOR_ORDER = re.compile(r"(?<![a-z])(steps?|rank(ed|ing)?|sorted|ordered|sequence|path|route)(?![a-z])")
_NAMED_FOR_LABELS = re.compile(r"(?<![a-z])(labels?|tags?|categor(y|ies)|topics?|intents?|genres?|classes)(?![a-z])")
_MOSTLY = 0.8


def read_python_lists(records: Sequence[Record], name: str, *, or_dicts: bool = False) -> None:
    """pandas saves a list as ['a', 'b']. Only that very form is taken: Python would read ['a' 'b'] as ['ab']."""
    openings = ("[", "{") if or_dicts else ("[",)
    for record in records:
        cell = record.cells.get(name)
        if isinstance(cell, str) and cell.startswith(openings) and (items := python_value(cell)) is not None:
            record.cells[name] = items


def python_value(text: str) -> Any:
    """None unless it is a list or a dict, just as Python prints one."""
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        if "'" in text and repr(value := ast.literal_eval(text)) == text and json_in(as_text(value)) == value:
            return value
    return None


def kind_of_arrays(records: Sequence[Record], name: str) -> OutputType | None:
    """None for a column that is not one of arrays."""
    texts = [as_text(record.cells[name]).strip() for record in records]
    cells = [json_in(text) if text.startswith("[") else None for text in texts]
    if sum(cell is not None for cell in cells) <= len(cells) / 2:
        return None
    if None in cells:
        index = cells.index(None)
        raise InputError(
            f"{records[index].place}: {name} is {texts[index][:40]!r}, where most are JSON arrays. Make it one, or "
            f"pass `--types {name}=any-of` if an array holds acceptable answers, or `--types {name}=text`."
        )
    if kind := _kind([cell for cell in cells if cell is not None], name.casefold()):
        return kind
    index = next(index for index, cell in enumerate(cells) if cell and len(cell) > 1)
    choices = "; ".join(f"`--types {name}={kind}` if {meaning}" for kind, meaning in MEANINGS.items())
    raise InputError(
        f"{records[index].place}: {name} is {texts[index][:80]}, and the rows leave open what that means. "
        f"Pass {choices}."
    )


def _kind(arrays: list[list[Any]], name: str) -> OutputType | None:
    if any(isinstance(item, list | dict) for array in arrays for item in array):
        return "list"
    rows = [tuple(map(canonical, array)) for array in arrays]
    several = [row for row in rows if len(row) > 1]
    if several and all(rows) and sum(map(_are_wordings_of_one, several)) >= _MOSTLY * len(several):
        return "any-of"
    orders = set(several)
    are_reorderings = len({frozenset(row) for row in orders}) == 1 and len(several) == len(rows)
    if len(orders) <= 1 or are_reorderings or _NAMED_FOR_ORDER.search(name):
        return "list"
    counts = Counter(item for row in rows for item in set(row))
    are_labels = sum(count == 1 for count in counts.values()) <= 0.05 * counts.total()
    if not are_labels:
        return None
    if any(len(set(row)) < len(row) for row in orders):
        return "list"
    return "set" if _NAMED_FOR_LABELS.search(name) else None


def _are_wordings_of_one(items: Sequence[str]) -> bool:
    """As `Denver`, `Denver Broncos` and `the Denver Broncos` are."""
    shortest = min(items, key=len)
    return all(holds(item, shortest) for item in items)
