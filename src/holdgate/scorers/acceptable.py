"""The marks by which a label, at any depth, accepts more than one answer, or says whether order matters.

{"any-of": [...]} offers several values, and a null among them means "or left out".
{"in-order": [...]} and {"any-order": [...]} stand in place of a list.
"""

import re
from collections.abc import Iterator
from typing import Any

from holdgate.artifact.outputs import is_blank

Path = tuple[str, ...]  # keys, with nothing for a list's items

ANY_OF, IN_ORDER, ANY_ORDER = MARKS = "any-of", "in-order", "any-order"
_NAMED_FOR_ORDER = re.compile(r"(?<![a-z])(steps|ranked|ranking|sorted|sequence|path|route)(?![a-z])")


def _marked(value: object, mark: str) -> list[Any] | None:
    inside = value.get(mark) if isinstance(value, dict) and len(value) == 1 else None
    return inside if isinstance(inside, list) else None


def acceptable(value: object) -> list[Any] | None:
    """None for a value that offers no choice."""
    return _marked(value, ANY_OF) or None


def may_be_left_out(item: object) -> bool:
    return any(is_blank(each) or may_be_left_out(each) for each in acceptable(item) or ())


def items_of(label: object) -> list[Any] | None:
    """None for a label that is no list."""
    if isinstance(label, list):
        return label
    in_order = _marked(label, IN_ORDER)
    return _marked(label, ANY_ORDER) if in_order is None else in_order


def keeps_its_order(label: object, key: str = "") -> bool:
    """Unless it is marked, a list of numbers does, as the point [3, 4] is not [4, 3]; and so do `steps`."""
    if not isinstance(label, list):
        return _marked(label, IN_ORDER) is not None
    return _has_numbers(label) or bool(_NAMED_FOR_ORDER.search(key.casefold()))


def _has_numbers(value: object) -> bool:
    return isinstance(value, int | float) or any(map(_has_numbers, acceptable(value) or items_of(value) or ()))


def one_answer(label: Any) -> Any:
    """The answer that a demo shows: at each choice, the first value that is not null."""
    if offered := acceptable(label):
        return one_answer(next((each for each in offered if not is_blank(each)), offered[0]))
    if (items := items_of(label)) is not None:
        return [one_answer(each) for each in items]
    return {key: one_answer(each) for key, each in label.items()} if isinstance(label, dict) else label


def plain_values(label: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each text, number and boolean that is not one of several choices, with its path."""
    if acceptable(label) or is_blank(label):
        return
    if (items := items_of(label)) is not None:
        for item in items:
            yield from plain_values(item, path)
    elif isinstance(label, dict):
        for key, each in label.items():
            yield from plain_values(each, (*path, key))
    else:
        yield path, label
