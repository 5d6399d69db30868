"""Answers that are numbers, as spreadsheets write them."""

import math
import re
from collections.abc import Sequence

from holdgate.artifact.outputs import as_text, is_blank
from holdgate.artifact.reading import NUMBER
from holdgate.data.table import AmongSemicolons, Record
from holdgate.errors import InputError

_COMMA_NUMBER = re.compile(r"-?\d[\d. \u00a0\u202f]*,[\d,]*\d(\.\d+)?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"-?(\d+|[1-9]\d{0,2}([. \u00a0\u202f]\d{3})+)(,\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}", re.ASCII)
_MOSTLY = 0.9


def _filled(records: Sequence[Record], name: str) -> list[tuple[Record, str]]:
    return [(each, as_text(cell).strip()) for each in records if not is_blank(cell := each.cells.get(name))]


def read_decimal_commas(records: Sequence[Record], name: str, *, is_number: bool) -> None:
    """Put points in a column's decimal commas, if that is all they can be. If not, a column of numbers is refused.

    1,2 could be a list, unless the column `is_number` or the file has semicolons, as it does where commas are decimal.
    """
    filled = _filled(records, name)
    commas = [(record, text) for record, text in filled if _COMMA_NUMBER.fullmatch(text)]
    if (
        all(is_number or isinstance(record.cells[name], AmongSemicolons) for record, _ in commas)
        and not all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in commas)
        and all(_DECIMAL_COMMA.fullmatch(text) for _, text in filled)
    ):
        for record, text in filled:
            record.cells[name] = re.sub(r"[.\s]", "", text).replace(",", ".")
    elif commas and is_number:
        record, text = commas[0]
        raise InputError(
            f"{record.place}: {name} is {text[:40]!r}, where the comma could mark thousands. Write 1234.5."
        )


def refuse_doubtful_numbers(records: Sequence[Record], name: str) -> None:
    """One stray cell, such as n/a or a total's label, must not quietly turn a column of numbers into text."""
    filled = _filled(records, name)
    numbers = sum(bool(NUMBER.fullmatch(text) or _COMMA_NUMBER.fullmatch(text)) for _, text in filled)
    for record, text in filled if numbers >= _MOSTLY * len(filled) else ():
        if not NUMBER.fullmatch(text):
            doubt = "the comma could mark decimals, thousands or a list" if "," in text else "the rest are numbers"
            raise InputError(
                f"{record.place}: {name} is {text[:40]!r}, where {doubt}. "
                f"Write numbers like 1234.5, or pass `--types {name}=number`, `text` or `enum`."
            )


def refuse_a_total(records: Sequence[Record], name: str) -> None:
    cells = [(record, float(text)) for record, text in _filled(records, name) if NUMBER.fullmatch(text)]
    if len(cells) > 5:
        (record, last), above = cells[-1], [value for _, value in cells[:-1]]
        if abs(last) > 2 * max(map(abs, above)) and math.isclose(last, sum(above)):
            raise InputError(f"{record.place}: {name} is the sum of the rows above it. Remove the row of totals.")
