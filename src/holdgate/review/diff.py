"""Two versions side by side: lines in pairs, with the words that changed marked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from holdgate.artifact.diff import bank_rows
from holdgate.artifact.version import Version
from holdgate.results.base import Result

Piece = tuple[str, bool]  # some of a line's text, and whether the other side lacks it

_MOST_WORDS = 2000  # matching is quadratic, so a longer line is shown as changed without marks
_LEAST_SHARED = 0.4  # under this, marks would cover a line and tell nothing


@dataclass(frozen=True)
class Pair(Result):
    old: list[Piece] | None
    new: list[Piece] | None
    changed: bool


def compared(old: Version, new: Version) -> list[Pair]:
    """Rows that left or entered a bank come last, each alone, since no row is an edit of another."""
    before, after = bank_rows(old), bank_rows(new)
    left = [_unmarked(f"bank: {row}", None) for row in before if row not in after]
    entered = [_unmarked(None, f"bank: {row}") for row in after if row not in before]
    return [*side_by_side(old.lines, new.lines), *left, *entered]


def side_by_side(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    pairs = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        for left, right in zip_longest(old[old_start:old_end], new[new_start:new_end]):
            pairs.append(_marked(left, right) if tag == "replace" else _unmarked(left, right))
    return pairs


def _unmarked(old: str | None, new: str | None) -> Pair:
    return Pair(None if old is None else [(old, False)], None if new is None else [(new, False)], old != new)


def _marked(old: str | None, new: str | None) -> Pair:
    left, right = (re.findall(r"\w+\s*|\W\s*", line or "") for line in (old, new))
    if not (left and right) or max(len(left), len(right)) > _MOST_WORDS:
        return _unmarked(old, new)
    matcher = SequenceMatcher(None, [word.strip() for word in left], [word.strip() for word in right])
    if matcher.ratio() < _LEAST_SHARED:
        return _unmarked(old, new)
    steps = matcher.get_opcodes()
    return Pair(
        [("".join(left[start:end]), tag != "equal") for tag, start, end, _, _ in steps if end > start],
        [("".join(right[start:end]), tag != "equal") for tag, _, _, start, end in steps if end > start],
        old != new,
    )
