"""The cosine of two texts' embeddings, in whole numbers."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from holdgate import files
from holdgate.artifact.meaning.encoder import ONE, encoder_of

_CHECK = hashlib.sha256().digest_size


class Meaning:
    def __init__(self, pinned: str, rows: Sequence[Sequence[str]], kinds: Sequence[Sequence[int]]) -> None:
        self._encoder, self._kinds = encoder_of(pinned), kinds
        self._vectors = self._kept_or_made(pinned, ["\n".join(texts) for texts in rows]).astype(np.int64)
        self._sums, self._lengths = self._summed(())

    def to(self, texts: Sequence[str], left_out: Collection[int]) -> tuple[list[int], list[int]]:
        vector = self._encoder.vectors(["\n".join(texts)])[0].astype(np.int64)
        sums, lengths = self._summed(left_out) if left_out else (self._sums, self._lengths)
        return (self._vectors @ vector).tolist(), (sums @ vector * ONE // lengths).tolist()

    def _summed(self, left_out: Collection[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        sums = np.array([self._vectors[[each for each in kind if each not in left_out]].sum(0) for kind in self._kinds])
        return sums, np.array([isqrt(int(each @ each)) or 1 for each in sums])

    def _kept_or_made(self, pinned: str, texts: list[str]) -> NDArray[np.int16]:
        """Encoding a bank takes seconds, so its vectors are kept in the user's cache folder, if there is one."""
        name = f"vectors/{files.digest_of([pinned, texts])}"
        with suppress(OSError, RuntimeError):
            kept = (files.cache_folder() / name).read_bytes()
            if hashlib.sha256(kept[_CHECK:]).digest() == kept[:_CHECK]:
                return np.frombuffer(kept[_CHECK:], "<i2").reshape(len(texts), -1)
        vectors = self._encoder.vectors(texts)
        with suppress(OSError, RuntimeError):
            data = vectors.astype("<i2").tobytes()
            files.write(files.cache_folder() / name, hashlib.sha256(data).digest() + data, mode=0o600)
        return vectors
