"""The queue as a file for someone with no checkout, and that file as it comes back."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from holdgate.api.label.reading import NONE, read_given
from holdgate.artifact.outputs import Values, as_text, is_blank, write_answer
from holdgate.data.images import without_pictures
from holdgate.data.rows import Fields, text_of
from holdgate.data.spreadsheet import csv_bytes, own_column
from holdgate.data.table import Record, Table, json_lines, name_of
from holdgate.errors import InputError
from holdgate.project.layout import TaskConfig
from holdgate.results.labels import SKIP, VOTES, Given, QueuedRow

_JSON = (".jsonl", ".ndjson", ".json")
_ANSWERS, _VOTE = ("answer_a", "answer_b"), "better"
_LONGEST_LIST = 255  # characters that Excel allows in a drop-down list


@dataclass
class Filled:
    given: dict[str, Given] = field(default_factory=dict)  # by id
    places: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    blank: int = 0


def _column(task: TaskConfig, name: str) -> str:
    return own_column(name, task.fields.names)


def content(task: TaskConfig, rows: Sequence[QueuedRow], path: Path) -> bytes:
    lines, suffix = [_line(task, row) for row in rows], path.suffix.lower()
    if suffix not in (".csv", ".xlsx", ".jsonl"):
        raise InputError(f"{path}: expected a file that ends in .csv, .xlsx or .jsonl.")
    if suffix != ".jsonl" and without_pictures(lines) != lines:
        raise InputError(f"A sheet cannot show these rows' pictures. Use `holdgate review {task.name}`, or .jsonl.")
    if suffix == ".xlsx":
        values = {name: output.values for name, output in task.outputs.items()}
        return _workbook(lines, {_column(task, _VOTE): VOTES} if rows[0].answers else values)
    return csv_bytes(lines) if suffix == ".csv" else json_lines(lines)


def _line(task: TaskConfig, row: QueuedRow) -> Values:
    line = {_column(task, "id"): row.id, **row.inputs}
    if not row.answers:
        return line | dict.fromkeys(task.outputs, "")
    for name, answer in zip(_ANSWERS, row.answers, strict=True):
        line[_column(task, name)] = "(no usable reply)" if answer is None else write_answer(task.outputs, answer)
    return line | {_column(task, _VOTE): ""}


def _workbook(lines: Sequence[Values], choices: dict[str, tuple[str, ...]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book, wrapped = Workbook(), Alignment(wrap_text=True, vertical="top")
    page = book.worksheets[0]
    page.freeze_panes = "A2"
    for column, name in enumerate(lines[0], 1):
        letter, texts = get_column_letter(column), [name, *(as_text(line[name]) for line in lines)]
        for number, text in enumerate(texts, 1):
            cell = page.cell(number, column, ILLEGAL_CHARACTERS_RE.sub(" ", text) or None)
            # As text, so that Excel neither runs a formula nor makes a date of a label.
            cell.data_type, cell.number_format, cell.alignment = "s", "@", wrapped
        page.cell(1, column).font = Font(bold=True)
        page.column_dimensions[letter].width = min(70, max(24, *map(len, texts)))
        values = choices.get(name, ())
        if values and len(listed := ",".join([*values, SKIP])) <= _LONGEST_LIST and not {*',"'} & {*"".join(values)}:
            page.add_data_validation(DataValidation("list", f'"{listed}"', sqref=f"{letter}2:{letter}{len(texts)}"))
    book.save(out := io.BytesIO())
    return out.getvalue()


def read(task: TaskConfig, data: Table, asked: Sequence[QueuedRow]) -> Filled:
    """`asked` has the newest attempt's rows first, and that says whether the file holds votes."""
    key, vote = _column(task, "id"), _column(task, _VOTE)
    is_votes = bool(asked and asked[0].answers)
    fields = replace(task.fields, inputs=[key], input_types={}, paths={}, needs_references=True)
    records = (Fields([key, vote], {}) if is_votes else fields).take_in(data)
    by_id, by_text = {row.id: row for row in asked}, {text_of(row.inputs): row for row in reversed(asked)}
    filled, is_json = Filled(), name_of(data).suffix.lower() in _JSON
    for record in records:
        cells = {name: record.cells.get(name, "") for name in ([vote] if is_votes else task.outputs)}
        if is_json and not is_votes:  # it was sent out with "", so someone wrote the null
            cells |= {name: NONE for name, cell in cells.items() if cell is None and task.outputs[name].optional}
        if all(map(is_blank, cells.values())):
            filled.blank += 1
            continue
        try:
            row = _row_of(task, record, by_id, by_text)
            given = read_given(task, row, as_text(cells[vote]) if is_votes else cells, record.place)
            if filled.given.setdefault(row.id, given) != given:
                raise InputError(f"{record.place}: {filled.places[row.id]} gives the same row another answer.")
            filled.places[row.id] = record.place
        except InputError as error:
            filled.problems.append(str(error))
    return filled


def _row_of(task: TaskConfig, record: Record, by_id: dict[str, QueuedRow], by_text: dict[str, QueuedRow]) -> QueuedRow:
    """A spreadsheet may spoil an id or a text, so either will do. They must not name two rows."""
    written = as_text(record.cells.get(_column(task, "id"), ""))
    named = by_id.get(written.strip().casefold())
    text = text_of({name: record.cells.get(name) for name in task.policy.inputs})
    if named and text in by_text and text != text_of(named.inputs):
        raise InputError(
            f"{record.place}: the id {named.id} belongs to another row, as happens when only some columns are sorted. "
            "Clear the column of ids, and the rows will be known by their text."
        )
    if row := named or by_text.get(text):
        return row
    raise InputError(f"{record.place}: no row with the id {written[:40]!r}, or with this text, was asked for.")
