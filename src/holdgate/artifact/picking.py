"""Picks the rows of a bank that suit an input best.

A row's rank is its likeness to the input, plus the input's likeness to all the rows with that row's kind of answer.
One stray row that happens to be worded alike then loses to many that are nearly so.

Published versions depend on every detail here, as `bank.RULE` says. Ranks are whole numbers, and of two equal ones the
earlier row wins.
"""

import heapq
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from operator import add
from typing import Protocol

from holdgate.artifact.bank import Bank
from holdgate.artifact.body import is_system, strings_in
from holdgate.artifact.inputs import IMAGES, SPLICED, InputType, read_input
from holdgate.artifact.outputs import Output, Values, as_text
from holdgate.artifact.spelling import Spelling

_LONGEST = 600  # characters of one input that are compared, so that a long one takes no longer
_EARLIER = 200  # of a conversation before its last turn
_NOT_WORDS = {"role", "type", "id", "tool_call_id", "image_url", "input_audio", "file"}


class Likeness(Protocol):
    """Is made from the texts of each row's inputs, and the positions of the rows of each kind."""

    def to(self, texts: Sequence[str], left_out: Collection[int]) -> tuple[list[int], list[int]]:
        """The likeness of these texts to each row and, on the same scale, to each kind without the rows left out."""


class Picker:
    def __init__(
        self, bank: Bank, inputs: Sequence[str], types: Mapping[str, InputType], outputs: Mapping[str, Output]
    ) -> None:
        self._types = {name: types.get(name) for name in inputs}
        kinds = by_kind(bank.rows, outputs)
        kind_at = {position: kind for kind, positions in enumerate(kinds) for position in positions}
        self._kind_at = [kind_at[position] for position in range(len(bank.rows))]
        texts = [self._texts(row) for row in bank.rows]
        self._likeness: Likeness
        if bank.embedding:
            from holdgate.artifact.meaning.likeness import Meaning

            self._likeness = Meaning(bank.embedding, texts, kinds)
        else:
            self._likeness = Spelling(texts, kinds)

    def pick(
        self, inputs: Values, count: int, left_out: Collection[int] = (), shown: Collection[int] = ()
    ) -> list[int]:
        """Positions in the bank, the best last, as a model leans to what it saw last.

        Rows that are `left_out` lend nothing to their kind. Those `shown` already do, and are only not picked.
        """
        of_rows, of_kinds = self._likeness.to(self._texts(inputs), left_out)
        ranks = list(map(add, of_rows, map(of_kinds.__getitem__, self._kind_at)))
        barred = {*left_out, *shown}
        best = heapq.nlargest(count + len(barred), range(len(ranks)), key=ranks.__getitem__)
        return [position for position in best if position not in barred][:count][::-1]

    def _texts(self, values: Values) -> list[str]:
        return [_text_of(kind, read_input(kind, values[name])) for name, kind in self._types.items()]


def by_kind(rows: Sequence[Values], outputs: Mapping[str, Output]) -> list[list[int]]:
    """The positions of the rows with each kind of answer."""
    kinds = defaultdict(list)
    for position, row in enumerate(rows):
        kinds[json.dumps([_kind(output, row[name]) for name, output in outputs.items()])].append(position)
    return list(kinds.values())


def _kind(output: Output, value: object) -> object:
    """Its label, the tools that it calls, or else which of its fields are filled in."""
    if output.type in ("enum", "boolean"):
        return value
    if output.type == "calls":
        return sorted(call["name"] for call in output.read(value) or ())
    if isinstance(value, dict):
        return sorted(key for key, each in value.items() if each not in (None, "", [], {}))
    return value not in (None, "", [])


def _text_of(kind: InputType | None, value: object) -> str:
    if kind in IMAGES:
        return ""
    if kind in SPLICED and isinstance(value, list):
        *earlier, last = [_words_in(turn) for turn in value if not is_system(turn)] or [""]
        return f"{_ends_of(last)} {' '.join(earlier)[-_EARLIER:]}"
    return _ends_of(_words_in(value) if isinstance(value, list | dict) else "" if value is None else as_text(value))


def _words_in(value: object) -> str:
    return " ".join(text for path, text in strings_in(value) if _NOT_WORDS.isdisjoint(path))


def _ends_of(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} {text[-_LONGEST // 2 :]}"
