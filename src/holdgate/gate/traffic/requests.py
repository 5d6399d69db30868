"""Unlabelled requests, from a file or as apps recorded them, and the draw of fresh rows from them."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
_MOST_COMMON, _LEAST_SHARE = 100, 0.001  # how many families count by their share of the traffic, and from what share
_SHARE_A_ROW = 0.02  # a family may be one customer's many requests, so a large one is known by several rows


@dataclass(frozen=True)
class Drawn:
    rows: list[Row]  # those for the test, in its order, and then common ones that are not among them
    fresh: int  # how many are for the test
    common: list[tuple[int, float]]  # a row's index and the share of all requests that it stands for, largest first

    @property
    def fresh_rows(self) -> list[Row]:
        return self.rows[: self.fresh]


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
        self._hashes, self._firsts, self._counts = np.unique(hashes, return_index=True, return_counts=True)
        self.digest = hashlib.sha256(self._hashes.tobytes()).hexdigest()

    def __len__(self) -> int:
        return len(self._hashes)

    @property
    def sketch(self) -> list[int]:
        """A fair sample of the requests, by which a file is known again after it has grown."""
        return [int(each) for each in self._hashes[:100]]

    def holds_most_of(self, sketch: Sequence[int]) -> bool:
        return bool(np.isin(np.array(sketch, np.uint64), self._hashes).mean() > 0.5)

    def draw(self, count: int, seed: str, used: set[str], known: Sequence[Row], sides: Sequence[Version]) -> Drawn:
        """One row of each family, in the seed's order. None is `used`, or like a `known` row or one in a prompt.

        The common rows need not be fresh, as they can only stop a pass.
        """
        rng = np.random.default_rng(int(seed, 16))
        rows, shares = self._pool(_SPARE * count + len(used), rng)
        prose = " ".join(normalise(prose_of(each)) for each in sides)

        def is_fresh(row: Row) -> bool:
            return key_of(row) not in used and not (len(row.text) >= _QUOTED and row.text in prose)

        found = families([*rows, *known, *(row for each in sides for row in _demos(each))])
        common = _commonest([[index for index in family if index < len(rows)] for family in found], shares, rng)
        heads = [
            next((index for index in family if index in common), family[0])
            for family in found
            if family[-1] < len(rows) and all(is_fresh(rows[index]) for index in family)
        ]
        # Shuffled again, as a large family is likely to have been drawn early.
        fresh = [heads[number] for number in rng.permutation(len(heads))[:count]]
        places = {index: place for place, index in enumerate(dict.fromkeys([*fresh, *common]))}
        return Drawn([rows[index] for index in places], len(fresh), [(places[i], share) for i, share in common.items()])

    def _pool(self, count: int, rng: np.random.Generator) -> tuple[list[Row], list[float]]:
        """So many at random, and then the commonest. With each, the share of all requests that it stands for."""
        chosen = rng.choice(len(self), min(len(self), count), replace=False).tolist()
        shares = self._counts / len(self._records)
        least = max(2, _LEAST_SHARE * len(self._records))
        top = [i for i in np.argsort(-shares, kind="stable")[:_MOST_COMMON].tolist() if self._counts[i] >= least]
        others = list(set(chosen) - set(top))
        shares[others] *= (len(self) - len(top)) / max(1, len(others))
        pool = [(row, i) for i in dict.fromkeys([*chosen, *top]) for row in self._row(self._records[self._firsts[i]])]
        return [row for row, _ in pool], [float(shares[index]) for _, index in pool]

    def _row(self, record: Record) -> list[Row]:
        """Answers in the traffic are left behind: they are the served version's, or were given for chosen rows."""
        task, outputs = self._task, {name.casefold() for name in self._task.outputs}
        cells = {name: cell for name, cell in record.cells.items() if name.casefold() not in outputs}
        cells = redacted(task.project.policy.outcomes.redact, cells)
        with suppress(*([InputError] if self._is_recorded else [])):  # it was recorded for the task's earlier fields
            return rows_of(task, [Record(record.place, cells)])
        return []


def _commonest(found: Sequence[list[int]], shares: Sequence[float], rng: np.random.Generator) -> dict[int, float]:
    """Rows that stand for the largest families, and the share of each. Empty if all families are of one size."""
    sized = [(sum(shares[index] for index in family), family) for family in found if family]
    least = max(_LEAST_SHARE, 1.5 * min((share for share, _ in sized), default=0))
    common: dict[int, float] = {}
    for share, family in sorted((each for each in sized if each[0] >= least), reverse=True)[:_MOST_COMMON]:
        picks = rng.choice(family, math.ceil(share / _SHARE_A_ROW), p=[shares[index] / share for index in family])
        common |= {index: share * times / len(picks) for index, times in Counter(picks.tolist()).items()}
    return dict(sorted(common.items(), key=lambda each: -each[1]))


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
