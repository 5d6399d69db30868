"""`rotate`: fresh held-out rows, and with them a fresh budget."""

from pathlib import Path

from holdgate.api.add.earlier import past_sides
from holdgate.api.add.later import check_groups, later_records, later_rows
from holdgate.api.add.sides import MIN_ROWS
from holdgate.data.images import Brought
from holdgate.data.rows import Row
from holdgate.data.split import apart_from
from holdgate.data.table import Table, json_lines, name_of
from holdgate.errors import InputError
from holdgate.gate.attempts import Ledger
from holdgate.gate.designs import detectable_gain
from holdgate.heldout.cases import HeldOut
from holdgate.heldout.private import write_private
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.results.setup import Rotated


def rotate(task: TaskConfig, table: Table, progress: Progress) -> Rotated:
    """The old rows are retired beside the new. They stay out of compile/, and can never count as fresh."""
    old, history, data = HeldOut.locked(task), task.history(), name_of(table)
    brought, seal_to = Brought(), task.project.policy.seal_to
    offered = later_rows(task, later_records(task, table, brought, progress), brought)
    check_groups(task, offered, old.rows)
    if old.replacing and {row.text for row in old.rows} <= {row.text for row in offered}:
        new, kept = old, _retired_file(task, old.replacing)  # this very rotation, with only its lock left to write
        ledger = Ledger(history, new)
    else:
        new = HeldOut.of(task, json_lines(row.cells for row in _fresh(task, offered, old.rows, data)), brought)
        if (ledger := Ledger(history, new)).uses:
            raise InputError(f"{data} shares rows with a set that was gated on before, so it would renew nothing.")
        write_private(kept := _retired_file(task, old.digests["heldout"]), old.cases, seal_to)
    new.save(seal_to)
    task.removal_mark.unlink(missing_ok=True)
    gain = detectable_gain(task.policy, new.rows, task.visible_rows(), progress)
    return Rotated(task.name, len(new.rows), len(offered) - len(new.rows), kept, ledger.uses_left, gain)


def _retired_file(task: TaskConfig, digest: str) -> Path:
    return task.cases_file.with_name("retired") / f"{digest[:12]}.jsonl"


def _fresh(task: TaskConfig, offered: list[Row], heldout: list[Row], data: Path) -> list[Row]:
    used = [*heldout, *task.visible_rows(), *(row for rows in past_sides(task).values() for row in rows)]
    fresh = apart_from(offered, used)
    if len(fresh) < max(MIN_ROWS, len(offered) / 2):
        raise InputError(
            f"{data}: only {len(fresh)} of its {len(offered)} rows are fresh; the rest are duplicates or "
            "near-duplicates of rows that this task has used. Give a file of mostly new rows."
        )
    return fresh
