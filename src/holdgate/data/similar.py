"""Finds near-duplicate texts in linear time, by MinHash over five-character pieces (Broder 1997)."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

HASHES = 96
SIMILAR = 0.66  # the share of their pieces that two near-duplicates have in common
_PIECE, _BAND, _BUCKET_BITS, _CHUNK = 5, 3, 23, 200_000
_MIX = np.uint64(0x9E3779B97F4A7C15)
_EMPTY = np.iinfo(np.uint32).max

Signatures = NDArray[np.uint32]
Indices = NDArray[np.intp]


def signatures(texts: Sequence[str], among: Sequence[str] = (), common: int | None = None) -> Signatures:
    """One row for each text. Two rows agree in about the share of pieces that their texts have in common.

    Pieces that many texts share, such as a greeting or a form's boilerplate, are left out: they would
    make every row a near-duplicate of every other. Texts in `among` count towards that, and get no row.
    `common` is the most texts that may share a piece, if not a twentieth of them.
    """
    texts_with = np.zeros(2**_BUCKET_BITS, np.int32)
    for _, pieces in _pieces(list(dict.fromkeys([*texts, *among]))):
        np.add.at(texts_with, pieces, np.int32(1))
    common = common or max(12, (len(texts) + len(among)) // 20)

    result = np.full((len(texts), HASHES), _EMPTY, np.uint32)
    multipliers = (np.arange(1, HASHES + 1, dtype=np.uint64) * _MIX) ** np.uint64(3) | np.uint64(1)
    for owners, pieces in _pieces(texts):
        rare = texts_with[pieces] <= common
        owners, mixed = owners[rare], _mixed(pieces[rare].astype(np.uint64))
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        for column, multiplier in enumerate(multipliers if len(starts) else ()):
            result[owners[starts], column] = np.minimum.reduceat(mixed * multiplier, starts) >> np.uint64(32)
    return result


def has_pieces(marks: Signatures) -> NDArray[np.bool_]:
    """False for a text that is all boilerplate, and so like no other in particular."""
    return np.asarray(marks[:, 0] != _EMPTY)


def similar_pairs(marks: Signatures) -> Iterator[tuple[Indices, Indices]]:
    """Pairs of near-duplicates. Only texts that agree on a whole band of hashes are compared."""
    usable = np.flatnonzero(has_pieces(marks))
    for start in range(0, HASHES, _BAND):
        key = np.zeros(len(usable), np.uint64)
        for column in range(start, start + _BAND):
            key = key * _MIX + marks[usable, column]
        order = np.argsort(key, kind="stable")
        for gap in (1, 2):
            same = key[order[:-gap]] == key[order[gap:]]
            left, right = usable[order[:-gap][same]], usable[order[gap:][same]]
            close = (marks[left] == marks[right]).mean(axis=1) >= SIMILAR
            yield left[close], right[close]


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = (values + np.uint64(1)) * _MIX
    return (values ^ (values >> np.uint64(29))) * _MIX


def _pieces(texts: Sequence[str]) -> Iterator[tuple[Indices, Indices]]:
    """Each text's distinct pieces as (text index, piece bucket), a bounded chunk at a time."""
    padded = [f" {text} ".ljust(_PIECE) for text in texts]
    lengths = np.fromiter(map(len, padded), np.intp, len(padded))
    chunk_of = np.cumsum(lengths) // _CHUNK
    for chunk in np.split(np.arange(len(padded)), np.flatnonzero(np.diff(chunk_of)) + 1):
        codes = np.frombuffer("".join(padded[index] for index in chunk).encode("utf-32-le"), np.uint32)
        owners = np.repeat(chunk, lengths[chunk])
        count = len(codes) - _PIECE + 1
        hashed = np.zeros(count, np.uint64)
        for offset in range(_PIECE):
            hashed = hashed * _MIX + codes[offset : offset + count]
        buckets = (_mixed(hashed) >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)
        within_one_text = owners[:count] == owners[_PIECE - 1 :]
        keys = np.sort((owners[:count] << _BUCKET_BITS | buckets)[within_one_text])
        keys = keys[np.diff(keys, prepend=-1) != 0]
        yield keys >> _BUCKET_BITS, keys & (2**_BUCKET_BITS - 1)
