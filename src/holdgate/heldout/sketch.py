"""Tells whether a held-out set shares rows with an earlier one, from a few hashes kept in the log."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from holdgate.data.rows import Row
from holdgate.data.similar import SIMILAR, has_pieces, signatures

_EXACT_ROWS, _EXACT_DIGITS = 256, 10
_NEAR_ROWS, _NEAR_HASHES = 32, 48
_EDITED_SHARE = 0.25  # any two sets from one source have a few near-duplicates


class Sketcher:
    def __init__(self, rows: Sequence[Row]) -> None:
        rows = sorted(rows, key=lambda row: row.fingerprint)
        self._exact = list(dict.fromkeys(row.fingerprint[:_EXACT_DIGITS] for row in rows))
        marks = signatures([row.likeness if row.images else row.recorded_text for row in rows])
        self._near = marks[has_pieces(marks), :_NEAR_HASHES].astype(np.uint8)

    def sketch(self) -> dict[str, Any]:
        near = base64.b64encode(self._near[:_NEAR_ROWS].tobytes()).decode()
        return {"exact": self._exact[:_EXACT_ROWS], "near": near}

    def shares_rows_with(self, sketch: dict[str, Any]) -> bool:
        if not set(sketch["exact"]).isdisjoint(self._exact):
            return True
        earlier = np.frombuffer(base64.b64decode(sketch["near"]), np.uint8).reshape(-1, _NEAR_HASHES)
        edited = sum(bool(((self._near == marks).mean(axis=1) >= SIMILAR).any()) for marks in earlier)
        return edited > _EDITED_SHARE * len(earlier)
