"""Finds a row and its near-duplicates in a bank. Scored with those as demos, it would be shown its own answer."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from holdgate.artifact.bank import Bank
from holdgate.artifact.outputs import Values
from holdgate.data.rows import Row, text_of
from holdgate.data.similar import SIMILAR, has_pieces, signatures


class Relatives:
    """`rows` gives those that are scored and the task's others, as all together decide what is mere boilerplate."""

    def __init__(self, rows: Callable[[], Sequence[Row]] = list) -> None:
        self._rows = rows
        self._finders: dict[str, _Finder] = {}

    def in_bank(self, bank: Bank | None, inputs: Values) -> frozenset[int]:
        if bank is None:
            return frozenset()
        if bank.digest not in self._finders:
            banked = [text_of({name: row[name] for name in inputs}) for row in bank.rows]
            self._finders[bank.digest] = _Finder(banked, [row.likeness for row in self._rows()])
        return self._finders[bank.digest].positions_like(text_of(inputs))


class _Finder:
    def __init__(self, banked: list[str], others: list[str]) -> None:
        texts = list(dict.fromkeys([*banked, *others]))
        self._marks, self._index = signatures(texts), {text: index for index, text in enumerate(texts)}
        self._banked, self._has_pieces = self._marks[[self._index[text] for text in banked]], has_pieces(self._marks)
        self._same: dict[str, list[int]] = defaultdict(list)
        for position, text in enumerate(banked):
            self._same[text].append(position)

    def positions_like(self, text: str) -> frozenset[int]:
        same, index = frozenset(self._same.get(text, ())), self._index.get(text)
        if index is None or not self._has_pieces[index]:
            return same
        return same.union(np.flatnonzero((self._banked == self._marks[index]).mean(axis=1) >= SIMILAR).tolist())
