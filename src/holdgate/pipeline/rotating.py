"""`rotate`: fresh held-out rows, and with them a fresh budget."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from holdgate.data.split import apart_from
from holdgate.data.table import json_lines, parse_json_lines
from holdgate.errors import InputError
from holdgate.grade.heldout import HeldOut, read_private, write_private
from holdgate.pipeline import state
from holdgate.pipeline.adding import MIN_ROWS, detectable_gain
from holdgate.pipeline.attempts import Ledger
from holdgate.project.layout import Task
from holdgate.report.progress import Progress


def rotate(task: Task, data: Path, progress: Progress) -> dict[str, Any]:
    """The old rows are retired beside the new. They stay out of compile/, and can never count as fresh."""
    old, history = HeldOut.locked(task), state.history_of(task)
    inputs, retired = task.policy.inputs, task.cases_file.with_name("retired")
    offered = task.fields.rows(task.fields.take_in(data))
    used = [*old.rows, *state.visible_rows(task)]
    for path in state.retired_files(task):
        records = [
            each for each in parse_json_lines(read_private(path), path, inputs) if each.cells.keys() >= set(inputs)
        ]
        used += replace(task.fields, outputs={}).rows(records)
    fresh = apart_from(offered, used)
    if len(fresh) < max(MIN_ROWS, len(offered) / 2):
        raise InputError(
            f"{data}: only {len(fresh)} of its {len(offered)} rows are fresh; the rest are duplicates or "
            "near-duplicates of rows that this task has used. Give a file of mostly new rows."
        )
    new = HeldOut.of(task, json_lines(row.cells for row in fresh))
    ledger = Ledger(history, new)
    if ledger.uses:
        raise InputError(f"{data} shares rows with a held-out set that was gated on before, so it would renew nothing.")

    kept = retired / f"{old.digests['heldout'][:12]}.jsonl"
    write_private(kept, old.cases, task.project.policy.seal_to)
    new.save(task.project.policy.seal_to)
    return {
        "task": task.name,
        "rows": len(fresh),
        "left_out": len(offered) - len(fresh),
        "retired": kept,
        "uses_left": ledger.uses_left,
        "detectable_gain": detectable_gain(new, progress),
    }
