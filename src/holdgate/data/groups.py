"""A column named `group` ties rows together. In an export, that name may as well mean a team or a category."""

from collections.abc import Sequence

from holdgate.data.intake import NO_GROUP
from holdgate.data.rows import Row
from holdgate.errors import InputError

_TOO_FEW = 10  # with fewer observations than this, no gate can pass
_MANY, _LARGE = 100, 10


def refuse_doubtful_groups(rows: Sequence[Row], remedy: str) -> None:
    """Asks, where the column would turn many rows into a few observations. `remedy` has a {} for the answer."""
    spellings = {name for names in {tuple(row.cells) for row in rows} for name in names if name.casefold() == "group"}
    if not spellings or not (grouped := [row for row in rows if row.group is not None]):
        return
    column, groups = min(spellings), sorted({str(row.group) for row in grouped})
    count = len(groups) + len(rows) - len(grouped)
    are_large = len(grouped) > _LARGE * len(groups)
    takes_most = are_large and len(groups) < _TOO_FEW and 2 * len(grouped) > len(rows)  # a few rows may have no team
    is_foreign = are_large and len(groups) < _MANY and column != "group"
    if count < min(_TOO_FEW, len(rows) / 2) or takes_most or is_foreign:
        raise InputError(
            f"{grouped[0].place}: the column {column} has {len(groups)} values, such as {groups[0][:40]!r}. Rows of "
            f"one group count as one, which would leave {count:,} observations of {len(rows):,} rows. If it names a "
            f"team or a category, {remedy.format(NO_GROUP)}. If its rows depend on each other, {remedy.format(column)}."
        )
