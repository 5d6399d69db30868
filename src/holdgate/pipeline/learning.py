"""Turns new outcomes into training and dev rows."""

from dataclasses import dataclass

from holdgate import files
from holdgate.data.rows import Row
from holdgate.data.split import apart_from
from holdgate.data.table import json_lines
from holdgate.grade.heldout import HeldOut
from holdgate.pipeline import state
from holdgate.pipeline.bench import Bench
from holdgate.project.layout import Task
from holdgate.report.progress import Progress
from holdgate.store.history import History
from holdgate.watch.outcomes import Book
from holdgate.watch.signals import offered

_DEV_SHARE = 0.3


@dataclass(frozen=True)
class Signals:
    read_to: str
    corrections: int = 0
    failures: int = 0
    successes: int = 0
    unusable: int = 0  # corrections that do not fit the task's fields
    calls: int = 0


def learn(task: Task, history: History, read_to: str, progress: Progress) -> Signals:
    book = Book(task)
    new = offered(book, read_to, task.project.policy.outcomes.train_share)
    if not new.corrections and not new.sampled:
        return Signals(new.read_to, unusable=new.unusable)
    heldout = HeldOut.locked(task)
    bench = Bench(task, history, heldout.grader, progress, secret=True)
    side = bench.side_of(history.require_served())
    corrections, sampled = apart_from(new.corrections, heldout.rows), apart_from(new.sampled, heldout.rows)
    book.claim([*corrections, *sampled], "training")
    scored = [(row, each[0]) for row, each in zip(sampled, bench.replay([side], sampled), strict=True) if each]
    failures = [row for row, score in scored if score < 1]
    successes = [row for row, score in scored if score == 1 and row.fingerprint in new.repeated]
    _add_rows(task, [*corrections, *failures, *successes])
    return Signals(new.read_to, len(corrections), len(failures), len(successes), new.unusable, bench.budget.usage.calls)


def _add_rows(task: Task, new: list[Row]) -> None:
    """A row that is there already keeps its side and takes the newer answer, so doing this twice changes nothing."""
    sides = {side: state.rows_of(task, side) for side in ("train", "dev")}
    newer, known = {row.text: row for row in new}, {row.text for rows in sides.values() for row in rows}
    for side, rows in sides.items():
        cells = [row.cells | newer[row.text].expected if row.text in newer else row.cells for row in rows]
        mine = (row for row in new if (int(row.fingerprint[:4], 16) < _DEV_SHARE * 2**16) == (side == "dev"))
        cells += [row.demo for row in mine if row.text not in known]
        if cells != [row.cells for row in rows]:
            files.write(task.file(f"{side}.jsonl"), json_lines(cells))
