"""`add --append`: more rows for a task. No row that it has changes sides, so what was held out stays unseen."""

import json
from collections.abc import Sequence
from pathlib import Path

from holdgate import files
from holdgate.api.add.earlier import past_sides
from holdgate.api.add.labels import with_new_labels
from holdgate.api.add.later import check_groups, later_records, later_rows
from holdgate.api.add.sides import SHARES, deal
from holdgate.api.add.source import Source
from holdgate.api.add.unlabelled import was_gated_without_rows
from holdgate.artifact.outputs import as_text
from holdgate.data.images import Brought
from holdgate.data.rows import Row
from holdgate.data.split import Sides
from holdgate.data.table import json_lines
from holdgate.errors import InputError
from holdgate.gate.designs import detectable_gain
from holdgate.heldout import sealing
from holdgate.heldout.cases import HeldOut
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.results.setup import Appended


def append(task: TaskConfig, source: Source, progress: Progress) -> Appended:
    old = HeldOut.if_any(task) if was_gated_without_rows(task) else HeldOut.locked(task)
    if old.is_sealed and not sealing.has_a_key():
        raise InputError(
            f"The held-out rows of {task.name} are sealed, and {sealing.VARIABLE} is not set. New rows must be "
            "compared with them, or a copy of one could land among the training rows."
        )
    present, brought = {"heldout": old.rows, "train": task.rows("train"), "dev": task.rows("dev")}, Brought()
    records = [later_records(task, table, brought, progress) for table in (source.data, source.heldout)]
    widened = with_new_labels(task, records[0] + records[1])
    offered = [later_rows(widened.task, each, brought) for each in records]
    known = {_identity(row): row for rows in present.values() for row in rows}
    rows, given = ([row for row in each if _identity(row) not in known] for each in offered)
    copies = [(row, known[key]) for each in offered for row in each if (key := _identity(row)) in known]
    check_groups(task, rows + given, list(known.values()))

    past = past_sides(task)
    placed = {side: [*present.get(side, ()), *past.get(side, ())] for side in present | past}
    placed["train"] += task.model_labelled_rows()  # a search has seen them, so their like is never held out
    for side, each in present.items():  # a copy may have gained a group, which new rows then follow
        places = {row.place for row in each} if copies else set()
        placed[side] += [row for row, first in copies if row.group != first.group and first.place in places]
    new = deal(rows, given, placed, widened.task.outputs, source.seed, to=present, planned=_planned(task))
    if any(new.values()):
        task.project.open_workspace()
        files.write(_plan_file(task), json.dumps({x.fingerprint: side for side in new for x in new[side]}).encode())
        widened.write()
    _write(widened.task, old, new, brought)
    sides = {side: present[side] + new[side] for side in SHARES}
    return Appended(
        task=task.name,
        rows={side: len(each) for side, each in sides.items()},
        added={side: len(each) for side, each in new.items()},
        already_there=len(copies),
        labelled_otherwise=sum(row.expected != first.expected for row, first in copies),
        left_out=len(rows) + len(given) - sum(map(len, new.values())),
        new_labels=widened.labels if any(new.values()) else {},
        detectable_gain=detectable_gain(task.policy, sides["heldout"], sides["train"] + sides["dev"], progress),
    )


def _identity(row: Row) -> tuple[str, ...]:
    return tuple(as_text(value) for value in row.inputs.values())


def _plan_file(task: TaskConfig) -> Path:
    """After a kill, the same command deals the remaining rows as it meant to, and not afresh."""
    return task.workspace / "appending.json"


def _planned(task: TaskConfig) -> dict[str, str]:
    path = _plan_file(task)
    return dict(json.loads(files.read_text(path))) if path.exists() else {}


def _write(task: TaskConfig, old: HeldOut, new: Sides, brought: Brought) -> None:
    """Each file is whole after each step, and holds only rows that may be there."""
    if new["heldout"] or old.replacing:
        shelf = {image.file_name: image.read for row in old.rows for image in row.images if image.read}
        heldout = HeldOut.of(
            task, _extended(old.cases, new["heldout"]), lambda name: shelf[name]() if name in shelf else brought(name)
        )
        heldout.save(task.project.policy.seal_to)
    for side in ("train", "dev"):
        if new[side]:
            task.shelf.store(image for row in new[side] for image in row.images)
            path = task.file(f"{side}.jsonl")
            files.write(path, _extended(files.read_bytes(path), new[side]))
    _plan_file(task).unlink(missing_ok=True)


def _extended(data: bytes, rows: Sequence[Row]) -> bytes:
    return data + (b"\n" if rows and not data.endswith(b"\n") else b"") + json_lines(row.cells for row in rows)
