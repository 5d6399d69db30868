"""Parquet files, workbooks and data frames as rows of plain JSON values, each as a person sees it in the cell."""

import io
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.errors import InputError

MAX_CELLS = 20_000_000
Rows = list[list[Any]]
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")


class Uncomputed(str):
    """A cell whose formula failed, or has never been calculated."""


def parquet_rows(data: bytes, path: Path) -> Rows:
    """The header, and then the rows."""
    from pyarrow import parquet

    with _explained(path, "Parquet file"):
        file = parquet.ParquetFile(io.BytesIO(data))
        _check_cells(path, file.metadata.num_rows * file.metadata.num_columns)
        # Measured a few rows at a time, since the file's own figures count a repeated text once.
        for size in accumulate(batch.nbytes for batch in file.iter_batches(64)):
            files.check_size(path, size)
        return _arrow_rows(file.read())


def frame_rows(frame: Any, name: Path) -> Rows:
    """The header, and then the rows. An index is no column."""
    import pyarrow

    with _explained(name, "data frame"):
        if not hasattr(frame, "itertuples"):
            return _arrow_rows(pyarrow.table(frame))
        # Not through Arrow, which turns down a column of mixed types, as pandas reads from many a spreadsheet.
        cells = frame.convert_dtypes(convert_string=False).astype(object)
        return plain_rows([list(frame.columns), *cells.where(frame.notna(), None).to_numpy().tolist()])


def _arrow_rows(table: Any) -> Rows:
    import pyarrow

    # By way of text, so that 19.99 does not become 19.989999771118164.
    columns = (
        each.cast("string").cast("float64") if pyarrow.types.is_float32(each.type) else each for each in table.columns
    )
    return plain_rows([table.column_names, *map(list, zip(*(each.to_pylist() for each in columns), strict=True))])


def workbook_rows(data: bytes, path: Path) -> dict[str, Rows]:
    """Each sheet's rows. A formula gives the value that was last computed for it."""
    with _explained(path, "xlsx file"):
        archive, book, cells = zipfile.ZipFile(io.BytesIO(data)), {}, 0
        files.check_size(path, sum(each.file_size for each in archive.infolist()))
        with_formulas = cache(lambda: _sheets(data, data_only=False))
        for number, sheet in enumerate(_sheets(data, data_only=True)):
            source = archive.read(sheet._worksheet_path)  # a sheet that is streamed does not tell its merged cells
            rows = []
            for row in sheet.iter_rows():
                _check_cells(path, cells := cells + len(row))
                rows.append(list(map(_shown, row)))
            if _FORMULA.search(source):
                _mark_uncomputed(rows, with_formulas()[number])
            for merged in _MERGED.findall(source):
                _fill_down(rows, merged.decode())
            book[sheet.title] = plain_rows(rows)
        return book


def _check_cells(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"{path}: it is over the limit of {MAX_CELLS:,} cells. Remove the columns that are not needed."
        )


def _sheets(data: bytes, *, data_only: bool) -> list[Any]:
    import openpyxl

    sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    return list(sheets)


def _shown(cell: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        return Uncomputed(value)
    if cell.data_type == "str":  # a formula that gave empty text
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_\n", "\n").replace("_x000D_", "\n")  # how Excel writes a carriage return
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return value


def _mark_uncomputed(rows: Rows, formulas: Any) -> None:
    for row, cells in zip(rows, formulas.iter_rows(), strict=True):
        for column, cell in enumerate(cells):
            if cell.data_type == "f" and row[column] is None:
                row[column] = Uncomputed()


def _fill_down(rows: Rows, merged: str) -> None:
    """A cell that spans several rows speaks for each of them."""
    from openpyxl.utils import coordinate_to_tuple

    (top, column), (bottom, _) = map(coordinate_to_tuple, merged.split(":"))
    spanned = rows[top - 1 : bottom]
    for row in spanned[1:] if spanned and len(spanned[0]) >= column else ():
        if any(cell is not None for cell in row):
            row.extend([None] * (column - len(row)))
            row[column - 1] = spanned[0][column - 1]


def plain_rows(rows: Rows) -> Rows:
    """Both formats store a date as its midnight, so a column with no other time of day holds dates."""
    timed = {
        column
        for row in rows
        for column, cell in enumerate(row)
        if isinstance(cell, datetime) and (cell.tzinfo or cell.time() != time())
    }
    return [
        [_plain(cell.date() if isinstance(cell, datetime) and column not in timed else cell) for column, cell in cells]
        for cells in map(enumerate, rows)
    ]


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # how data frames write an empty cell
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str | int | float | None) else str(value)


@contextmanager
def _explained(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # neither library has one kind of error for a damaged file
        raise InputError(f"{path}: not a readable {kind}: {type(error).__name__}: {str(error)[:200]}") from None
