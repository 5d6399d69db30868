"""Likeness by spelling: the cosine of two texts' weighted pieces, in whole numbers and with no library."""

import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import isqrt
from operator import mul

from holdgate.artifact.pieces import pieces, weight

_ONE = 2**16  # the length to which each row is scaled
_COMMON = 32  # a piece that more than one row in so many has


class Spelling:
    def __init__(self, rows: Sequence[Sequence[str]], kinds: Sequence[Sequence[int]]) -> None:
        self._rows, self._kinds, self._counters = rows, kinds, struct.Struct(f"<{len(rows)}I")
        of_rows = [_pieces_in(texts) for texts in rows]
        self._rows_with: dict[str, list[int]] = defaultdict(list)
        for position, its_pieces in enumerate(of_rows):
            for piece in its_pieces:
                self._rows_with[piece].append(position)
        self._weights = {piece: weight(len(found), len(rows)) for piece, found in self._rows_with.items()}
        self._packed: dict[str, int] = {}
        self._scales = [isqrt(_ONE**2 // (sum(map(self._weights.__getitem__, each)) or 1)) for each in of_rows]
        self._sums = [self._summed((position, of_rows[position]) for position in kind) for kind in kinds]
        self._lengths = [self._length(each) for each in self._sums]

    def to(self, texts: Sequence[str], left_out: Collection[int]) -> tuple[list[int], list[int]]:
        of_rows, lengths = list(map(mul, self._shared_weights(_pieces_in(texts)), self._scales)), self._lengths
        if left_out:
            lengths = [self._length_without(kind, left_out) for kind in range(len(self._kinds))]
        for position in left_out:
            of_rows[position] = 0
        totals = (sum(map(of_rows.__getitem__, kind)) for kind in self._kinds)
        return of_rows, [total * _ONE // length for total, length in zip(totals, lengths, strict=True)]

    def _shared_weights(self, its_pieces: set[str]) -> list[int]:
        """For each row. A common piece has all its rows' counters in one long integer, so it takes one addition."""
        known, many = its_pieces & self._weights.keys(), len(self._rows) // _COMMON
        common = {piece for piece in known if len(self._rows_with[piece]) > many}
        packed = sum(self._packed.get(piece) or self._pack(piece) for piece in common)
        shared = list(self._counters.unpack(packed.to_bytes(self._counters.size, "little")))
        for piece in known - common:
            its_weight = self._weights[piece]
            for position in self._rows_with[piece]:
                shared[position] += its_weight
        return shared

    def _pack(self, piece: str) -> int:
        counters, its_weight = bytearray(self._counters.size), self._weights[piece]  # which fits in a byte
        for position in self._rows_with[piece]:
            counters[4 * position] = its_weight
        self._packed[piece] = int.from_bytes(counters, "little")
        return self._packed[piece]

    def _summed(self, rows: Iterable[tuple[int, set[str]]]) -> Counter[str]:
        sums: dict[str, int] = {}
        for position, its_pieces in rows:
            scale = self._scales[position]
            for piece in its_pieces:
                sums[piece] = sums.get(piece, 0) + scale
        return Counter(sums)

    def _length(self, sums: Counter[str]) -> int:
        return isqrt(sum(self._weights[piece] * each * each for piece, each in sums.items())) or 1

    def _length_without(self, kind: int, left_out: Collection[int]) -> int:
        gone = [(position, _pieces_in(self._rows[position])) for position in self._kinds[kind] if position in left_out]
        return self._length(self._sums[kind] - self._summed(gone)) if gone else self._lengths[kind]


def _pieces_in(texts: Sequence[str]) -> set[str]:
    return set().union(*[pieces(text, f"{number}:") for number, text in enumerate(texts)])
