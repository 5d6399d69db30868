"""Writes rows for a person to open in a spreadsheet."""

import csv
import io
from collections.abc import Collection, Sequence

from holdgate.artifact.outputs import Values, as_text


def own_column(name: str, fields: Collection[str]) -> str:
    """A name for one of holdgate's columns that none of a task's `fields` has."""
    is_taken = name.casefold() in {each.casefold() for each in fields}
    return own_column(f"holdgate_{name}", fields) if is_taken else name


def csv_bytes(lines: Sequence[Values]) -> bytes:
    """No cell can be taken for a formula."""

    def inert(cell: object) -> str:
        text = as_text(cell)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    csv.writer(out).writerows(map(inert, cells) for cells in (lines[0], *(line.values() for line in lines)))
    return out.getvalue().encode("ascii" if out.getvalue().isascii() else "utf-8-sig")  # Excel needs the mark
