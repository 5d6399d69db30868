"""Reads files of rows into records, without changing any cell."""

import csv
import io
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

from holdgate import files
from holdgate.artifact.outputs import Values, is_blank
from holdgate.data import sheets
from holdgate.errors import InputError

MAX_ROW, MAX_DEPTH = 16 * 2**20, 64
_HEADER_WITHIN = 20  # rows of titles and notes may stand above a header


class Frame(Protocol):
    """A data frame of pandas, Polars or Arrow."""

    def __arrow_c_stream__(self) -> object: ...


Table = str | os.PathLike[str] | Iterable[Mapping[str, Any]] | Frame  # a file's path, or rows in memory
Found = Iterator[tuple[str, Any]]  # each row's place and content
Missing = Callable[[Collection[str]], list[str]]  # the wanted columns that a header lacks
_LISTS = ("traces", "records", "data")  # where MLflow and Langfuse put the rows of a JSON object


@dataclass(frozen=True, slots=True)
class Record:
    place: str
    cells: Values


class AmongSemicolons(str):
    """A cell with a comma, from a file that is separated by semicolons."""


def name_of(table: Table) -> Path:
    return Path(table) if isinstance(table, str | os.PathLike) else Path("the given rows")


def read_table(table: Table, columns: Sequence[str], missing: Missing | None = None) -> list[Record]:
    """Headers match `columns` whatever their case or stray spaces, and take that spelling.

    A sheet's header must have them all, unless `missing` says what it must have.
    """
    path = name_of(table)
    if not isinstance(table, str | os.PathLike):
        return _records(_in_memory(table, path), path, columns)
    missing = missing or partial(_missing, columns)
    readers: dict[str, Callable[[bytes, Path], Found]] = dict.fromkeys((".csv", ".tsv"), partial(_csv, missing))
    readers |= {".json": _json, ".jsonl": _json_lines, ".ndjson": _json_lines, ".parquet": _parquet}
    readers |= {".xlsx": partial(_workbook, columns, missing)}
    if path.suffix.lower() not in readers:
        raise InputError(f"{path}: expected a file that ends in {', '.join(readers)}.")
    return _records(readers[path.suffix.lower()](files.read_bytes(path), path), path, columns)


def parse_json_lines(data: bytes, path: Path, columns: Sequence[str]) -> list[Record]:
    return _records(_json_lines(data, path), path, columns)


def json_lines(rows: Iterable[Values]) -> bytes:
    return "".join(_ENCODER.encode(row) + "\n" for row in rows).encode()


def _plain(name: str) -> str:
    return name.strip().casefold()


def _records(found: Found, path: Path, columns: Sequence[str]) -> list[Record]:
    spelling = {_plain(name): name for name in columns}
    records = []
    for place, row in found:
        if not isinstance(row, dict):
            raise InputError(f'{place}: expected an object such as {{"{columns[0]}": ...}}.')
        pairs = row.pairs if isinstance(row, _Repeating) else row.items()
        cells = {spelling.get(_plain(name)) or name.strip(): value for name, value in pairs}
        if len(cells) < len(pairs):
            raise InputError(f"{place}: a column appears twice among {[name for name, _ in pairs]}.")
        if _size(cells, place, MAX_DEPTH) > MAX_ROW:
            raise _too_large(place)
        if not all(map(is_blank, cells.values())):
            records.append(Record(place, cells))
    if not records:
        raise InputError(f"{path}: the file has no rows.")
    return records


def _size(value: Any, place: str, depth: int) -> int:
    if not isinstance(value, dict | list):
        return len(value) if isinstance(value, str) else 1
    if depth < 0:
        raise InputError(f"{place}: a cell is nested deeper than the limit of {MAX_DEPTH} levels.")
    return sum(_size(each, place, depth - 1) for each in (value.values() if isinstance(value, dict) else value))


class _Repeating(dict[str, Any]):
    """An object with a repeated key, which a dict would silently drop."""

    pairs: list[tuple[str, Any]]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = _Repeating(pairs)
    repeating.pairs = pairs
    return repeating


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def _decode(text: str, path: Path, first_line: int) -> Any:
    try:
        value = _DECODER.decode(text)
        _ENCODER.encode(value).encode()
    except json.JSONDecodeError as error:
        hint = " If it has one object on each line, name it .jsonl." if error.msg == "Extra data" else ""
        raise InputError(f"{path}, line {first_line + error.lineno - 1}: not JSON: {error.msg}.{hint}") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{path}, from line {first_line}: holds NaN, Infinity, half a character, or too deep a nesting."
        ) from None
    return value


def _json_lines(data: bytes, path: Path) -> Found:
    for number, line in enumerate(_lines(data, path, 6 * MAX_ROW), 1):  # JSON may take six characters for one
        if line.strip():
            yield f"{path}, line {number}", _decode(line.rstrip(), path, number)


def _json(data: bytes, path: Path) -> Found:
    rows = _decode(files.decode(data, path), path, 1)
    if isinstance(rows, dict):
        rows = next((rows[key] for key in _LISTS if key in rows), None)
    if not isinstance(rows, list):
        raise InputError(f"{path}: expected a JSON array of objects, one for each row.")
    return ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))


def _parquet(data: bytes, path: Path) -> Found:
    header, *rows = sheets.parquet_rows(data, path)
    return _under(header, ((f"{path}, row {number}", cells) for number, cells in enumerate(rows, 1)), "")


def _in_memory(table: Any, name: Path) -> Found:
    given = list(table) if isinstance(table, Iterable) and not hasattr(table, "columns") else None
    if given is not None and all(isinstance(row, Mapping) for row in given):
        header = list(dict.fromkeys(column for row in given for column in row))
        rows = sheets.plain_rows([[row.get(column) for column in header] for row in given])
    elif hasattr(table, "columns"):
        header, *rows = sheets.frame_rows(table, name)
    else:
        raise InputError(f"{name}: expected a file's path, a list of dicts or a data frame.")
    for index, cells in enumerate(rows):
        place = f"{name}, row {index + 1}"
        try:
            _ENCODER.encode(cells).encode()
        except ValueError:
            raise InputError(f"{place}: holds half a character.") from None
        pairs = zip(header, cells, strict=True)
        yield place, _object([(str(column), cell) for column, cell in pairs if not given or column in given[index]])


def _workbook(columns: Sequence[str], missing: Missing, data: bytes, path: Path) -> Found:
    book = sheets.workbook_rows(data, path)
    fitting = [name for name, rows in book.items() if any(not missing(_names(row)) for row in rows[:_HEADER_WITHIN])]
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets {fitting} all have these columns. Keep one.")
    name, index, header = _find_header({name: book[name] for name in fitting or book}, path, missing)
    rows = ((f"{path}, sheet {name}, row {number}", cells) for number, cells in enumerate(book[name], 1))
    wanted = set(map(_plain, columns))
    for place, row in _under(header, islice(rows, index + 1, None), ""):
        for column, cell in row.items():
            if isinstance(cell, sheets.Uncomputed) and _plain(column) in wanted:
                fault = f"the error {cell}" if cell else "a formula that was never calculated"
                raise InputError(f"{place}: {column} holds {fault}. Mend it in a spreadsheet, and save again.")
        yield place, row


def _csv(missing: Missing, data: bytes, path: Path) -> Found:
    csv.field_size_limit(MAX_ROW)
    start = list(islice(_lines(data, path), 10 * _HEADER_WITHIN))
    line = 1

    def rows(delimiter: str) -> Found:
        nonlocal line
        reader = csv.reader(_lines(data, path), delimiter=delimiter, strict=True)
        for cells in reader:
            if delimiter == "\t" and reader.line_num > line and _swallows_rows(cells):
                raise csv.Error("a quote that opens here seems to swallow the rows below")
            marked = [AmongSemicolons(cell) if "," in cell else cell for cell in cells] if delimiter == ";" else cells
            yield f"{path}, line {line}", marked
            line = reader.line_num + 1

    try:
        delimiter, index, header = _find_header(
            {each: csv.reader(start, delimiter=each) for each in ",;\t|"}, path, missing
        )
        yield from _under(
            header, islice(rows(delimiter), index + 1, None), f" Put quotes around cells that hold {delimiter!r}."
        )
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: broken CSV ({error}). Check that row's quotes.") from None


def _swallows_rows(cells: list[str]) -> bool:
    """Much TSV is written with no quoting, so two stray quotes can make one row of several that are each whole."""
    return all(line.count("\t") == len(cells) - 1 > 0 for line in "\t".join(cells).split("\n"))


def _lines(data: bytes, path: Path, longest: int = MAX_ROW) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")
    try:
        for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), 1):
            if len(line) > longest:
                raise _too_large(f"{path}, line {number}")
            yield line
    except UnicodeDecodeError:
        files.decode(data, path)  # for its error, which names the line


def _too_large(place: str) -> InputError:
    return InputError(f"{place}: the row is over the limit of {MAX_ROW:,} characters.")


def _under(header: list[Any], rows: Found, hint: str) -> Found:
    names = [name if isinstance(name, str) else "" if name is None else str(name) for name in header]
    for place, cells in rows:
        is_a_note = bool(hint) and len(cells) == 1 < len(names) and not is_blank(cells[0])
        if is_a_note or not all(map(is_blank, cells[len(names) :])):
            raise InputError(
                f"{place}: {len(cells)} cells under {len(names)} headers.{' Remove it.' if is_a_note else hint}"
            )
        if cells != header:
            yield (
                place,
                _object(
                    [pair for pair in zip(names, chain(cells, [""] * len(names)), strict=False) if pair[0].strip()]
                ),
            )


def _names(row: list[Any]) -> list[str]:
    return [cell for cell in row if isinstance(cell, str)]


def _missing(columns: Sequence[str], header: Collection[str]) -> list[str]:
    names = set(map(_plain, header))
    return [name for name in columns if _plain(name) not in names]


def _find_header(readings: dict[str, Any], path: Path, missing: Missing) -> tuple[str, int, list[Any]]:
    """The delimiter or sheet, and the row, in which the wanted columns appear, so that neither is guessed."""
    options = [(name, *row) for name, rows in readings.items() for row in enumerate(islice(rows, _HEADER_WITHIN))]
    if not options:
        raise InputError(f"{path}: the file has no rows.")
    best = min(options, key=lambda option: (len(missing(_names(option[2]))), option[1], -len(option[2])))
    if absent := missing(_names(best[2])):
        raise InputError(f"{path}: no column {absent[0]!r}. Its header is {[str(cell)[:40] for cell in best[2][:20]]}.")
    return best
