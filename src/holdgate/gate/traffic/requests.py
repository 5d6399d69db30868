"""Unlabelled requests, from a file or as apps recorded them, and the draw of fresh rows from them."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from holdgate import files
from holdgate.artifact.outputs import Values, as_text, is_blank
from holdgate.artifact.version import Version
from holdgate.data.rows import Row, normalise
from holdgate.data.split import families
from holdgate.data.table import Record, Table
from holdgate.errors import InputError
from holdgate.heldout.outcomes import outcomes_of, redacted
from holdgate.project.layout import TaskConfig
from holdgate.project.rules import prose_of

Source = Table | Literal[True]  # True stands for the recorded requests

_SPARE = 3  # times the rows wanted are drawn, since some will be like others
_QUOTED = 20  # characters; a shorter row may stand in a prompt by chance


def key_of(row: Row) -> str:
    """Its short name in the log."""
    return row.fingerprint[:12]


def file_digest(source: Source) -> str | None:
    """So that the same command can go on without parsing a large file again."""
    if not isinstance(source, str | os.PathLike):
        return None
    return hashlib.sha256(files.read_bytes(Path(source))).hexdigest()


def rows_of(task: TaskConfig, records: Iterable[Record]) -> list[Row]:
    """With no shelf, since a caller cannot name a stored picture."""
    return replace(task.fields, needs_references=False, shelf=None).rows(records)


class Requests:
    """The distinct requests, in an order that only their texts decide. No more is done to one until it is drawn."""

    def __init__(self, task: TaskConfig, source: Source) -> None:
        self._task, self._is_recorded, inputs = task, source is True, task.policy.inputs
        like = task.rows_if_any("dev")
        records = _recorded(task) if source is True else task.fields.requests_in(source, like)
        if records and (absent := [name for name in inputs if all(name not in each.cells for each in records)]):
            raise InputError(f"{records[0].place}: no field {absent[0]!r}. It has {list(records[0].cells)}.")
        self._records = [each for each in records if not all(is_blank(each.cells.get(name)) for name in inputs)]
        hashes = np.frombuffer(b"".join(_hash(each.cells, inputs) for each in self._records), "<u8")
        self._hashes, self._firsts = np.unique(hashes, return_index=True)
        self.digest = hashlib.sha256(self._hashes.tobytes()).hexdigest()

    def __len__(self) -> int:
        return len(self._hashes)

    @property
    def sketch(self) -> list[int]:
        """A fair sample of the requests, by which a file is known again after it has grown."""
        return [int(each) for each in self._hashes[:100]]

    def holds_most_of(self, sketch: Sequence[int]) -> bool:
        return bool(np.isin(np.array(sketch, np.uint64), self._hashes).mean() > 0.5)

    def draw(self, count: int, seed: str, used: set[str], known: Sequence[Row], sides: Sequence[Version]) -> list[Row]:
        """One row of each family, in the seed's order. None is `used`, or like a `known` row or one in a prompt."""
        rng = np.random.default_rng(int(seed, 16))
        chosen = rng.choice(self._firsts, min(len(self), _SPARE * count + len(used)), replace=False)
        rows = [row for index in chosen for row in self._row(self._records[index])]
        prose = " ".join(normalise(prose_of(each)) for each in sides)

        def is_fresh(row: Row) -> bool:
            return key_of(row) not in used and not (len(row.text) >= _QUOTED and row.text in prose)

        fresh = [
            rows[family[0]]
            for family in families([*rows, *known, *(row for each in sides for row in _demos(each))])
            if family[-1] < len(rows) and all(is_fresh(rows[index]) for index in family)
        ]
        # Shuffled again, as a large family is likely to have been drawn early.
        return [fresh[index] for index in rng.permutation(len(fresh))[:count]]

    def _row(self, record: Record) -> list[Row]:
        """Answers in the traffic are left behind: they are the served version's, or were given for chosen rows."""
        task, outputs = self._task, {name.casefold() for name in self._task.outputs}
        cells = {name: cell for name, cell in record.cells.items() if name.casefold() not in outputs}
        cells = redacted(task.project.policy.outcomes.redact, cells)
        with suppress(*([InputError] if self._is_recorded else [])):  # it was recorded for the task's earlier fields
            return rows_of(task, [Record(record.place, cells)])
        return []


def _recorded(task: TaskConfig) -> list[Record]:
    """Not the rows that came in with their answers, which someone chose."""
    lines = outcomes_of(task.project).read(task.name)
    return [
        Record(f"request {line['id']}", line["inputs"]) for line in lines if "inputs" in line and "expected" not in line
    ]


def _hash(cells: Values, inputs: Sequence[str]) -> bytes:
    text = " \0 ".join([as_text(cells.get(name, "")) for name in inputs])
    return hashlib.blake2b(" ".join(text.split()).encode(errors="replace"), digest_size=8).digest()


def _demos(version: Version) -> list[Row]:
    shown = (demo for text in version.texts.values() for demo in (*text.demos, *(text.bank.rows if text.bank else ())))
    demos = (demo for demo in shown if demo.keys() >= set(version.inputs))
    return [Row("a demo", {name: demo[name] for name in version.inputs}, {}, {}) for demo in demos]
