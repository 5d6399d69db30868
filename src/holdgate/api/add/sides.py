"""Splits the rows, and refuses sides that are too small."""

from holdgate.api.add.source import Source
from holdgate.artifact.outputs import Outputs
from holdgate.data.rows import Row
from holdgate.data.split import apart_from, split
from holdgate.errors import InputError

SHARES = {"heldout": 0.4, "train": 0.35, "dev": 0.25}
MIN_ROWS = 3  # on each side


def sides_of(rows: list[Row], given: list[Row], outputs: Outputs, source: Source) -> dict[str, list[Row]]:
    if given:
        sides = {"heldout": given, **split(apart_from(rows, given), outputs, {"train": 0.6, "dev": 0.4}, source.seed)}
    else:
        sides = split(rows, outputs, SHARES, source.seed)
    if min(map(len, sides.values())) < MIN_ROWS:
        counts = ", ".join(f"{len(part)} {side}" for side, part in sides.items())
        raise InputError(
            f"{source.place}: too few distinct rows. With duplicates and groups kept together they split into "
            f"{counts}, and each side needs at least {MIN_ROWS}."
        )
    return sides
