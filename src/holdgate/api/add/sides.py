"""Splits the rows, and refuses sides that are too small."""

from collections.abc import Mapping

from holdgate.api.add.earlier import sides_to_keep
from holdgate.api.add.source import Source
from holdgate.artifact.outputs import Outputs
from holdgate.data.groups import refuse_doubtful_groups
from holdgate.data.intake import GROUP
from holdgate.data.rows import Row
from holdgate.data.split import Sides, apart_from, split
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig

SHARES = {"heldout": 0.4, "train": 0.35, "dev": 0.25}
_BESIDE_A_GIVEN_SET = {"train": 0.6, "dev": 0.4}
MIN_ROWS = 3  # on each side


def sides_of(task: TaskConfig, rows: list[Row], given: list[Row], source: Source, progress: Progress) -> Sides:
    if GROUP not in task.policy.columns:
        refuse_doubtful_groups(rows + given, "pass `--group {}`")
    placed = sides_to_keep(task, rows, progress, from_others=not (given or source.seed))
    sides = deal(rows, given, placed, task.outputs, source.seed)
    if min(map(len, sides.values())) < MIN_ROWS:
        counts = ", ".join(f"{len(part)} {side}" for side, part in sides.items())
        raise InputError(
            f"{source.place}: too few distinct rows. With duplicates and groups kept together they split into "
            f"{counts}, and each side needs at least {MIN_ROWS}."
        )
    return sides


def deal(
    rows: list[Row],
    given: list[Row],
    placed: Sides,
    outputs: Outputs,
    seed: int,
    *,
    to: Sides | None = None,
    planned: Mapping[str, str] | None = None,
) -> Sides:
    """`given` rows are held out, unless a relative of theirs has been seen. `to` are the sides that they all join."""
    if not given:
        return split(rows, outputs, SHARES, seed, placed=placed, to=to, planned=planned)
    seen = [row for side, each in placed.items() if side != "heldout" for row in each]
    heldout, rest = apart_from(given, seen) if seen else given, apart_from(rows, given)
    return {"heldout": heldout} | split(rest, outputs, _BESIDE_A_GIVEN_SET, seed, placed=placed, to=to, planned=planned)
