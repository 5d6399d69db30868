"""From a source's rows to the task's inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from holdgate.api.add.request import fields_of, read_chats, refuse_placeholders, request_for
from holdgate.api.add.source import Source, read_words
from holdgate.api.add.unlabelled import declared_fields
from holdgate.artifact.outputs import Output, OutputType, is_blank
from holdgate.data.infer import infer_input, infer_output
from holdgate.data.rows import Fields
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.execute.dspy.description import Description
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig
from holdgate.project.request import Request


@dataclass(frozen=True)
class _Taken:
    """What a source comes to."""

    records: list[Record]
    heldout: list[Record]
    fields: Fields
    request: Request | None = None
    system: str | None = None  # that of rows which are whole chats


def take_rows(project: ProjectConfig, source: Source, described: Description | None, progress: Progress) -> _Taken:
    if source.data is None:
        if source.heldout is not None:
            raise InputError("--heldout goes with --data.")
        fields = declared_fields(source, source.samples)
        _check_columns(
            source.inputs, source.outputs, {name: fields.outputs.get(name, Output()).type for name in source.types}
        )
        return _Taken([], [], fields)
    records, given = source.records or ([], [])
    model, chats = project.policy.models.get("default"), None
    if model and not (source.program or source.from_dspy):
        is_judged = bool(source.rubric)
        chats = read_chats(records + given, source.inputs, source.outputs, model, progress, is_judged=is_judged)
    words = read_words(source.prompt) if source.prompt and isinstance(source.prompt, str | Path) else None
    refuse_placeholders(words or "", list(records[0].cells))
    if chats and chats.body and model:
        request = request_for(chats.body, words or chats.system, model)
        return _with_request(request, records, given, replace(source, inputs=[], outputs=chats.outputs), progress)
    if chats:
        source = replace(source, inputs=chats.inputs, outputs=chats.outputs)
    images = _images_of_a_function(source, records + given)
    source = replace(source, types={name: kind for name, kind in source.types.items() if name not in images})
    _check_columns(source.inputs, source.outputs, source.types)
    fields = _infer_fields(records + given, source, described if source.from_dspy else None)
    fields = replace(fields, input_types={**fields.input_types, **dict.fromkeys(images, "image")})
    return _Taken(records, given, fields, system=chats.system if chats else None)


def _images_of_a_function(source: Source, records: list[Record]) -> list[str]:
    """No request says which of its inputs are images, so those are the ones declared, or given as data URLs."""

    def is_image(name: str) -> bool:
        cells = [str(cell) for record in records if not is_blank(cell := record.cells.get(name))]
        is_inline = bool(cells) and all(cell.startswith("data:image/") for cell in cells)
        return str(source.types.get(name)) == "image" or is_inline

    return list(filter(is_image, source.inputs)) if isinstance(source.prompt, Mapping) else []


def take_request(source: Source, progress: Progress) -> _Taken:
    request = Request.read(source.request or {})
    if source.inputs and sorted(source.inputs) != sorted(request.variables):
        raise InputError(f"The inputs are the request's variables, {request.variables}. Leave out --inputs.")
    if source.data is None and source.heldout is not None:
        raise InputError("--heldout goes with --data.")
    records, given = source.records or ([], [])
    return _with_request(request, records, given, source, progress)


def _with_request(
    request: Request, records: list[Record], given: list[Record], source: Source, progress: Progress
) -> _Taken:
    columns = {name for record in records for name in record.cells}
    if records and (absent := [name for name in request.variables if name not in columns]):
        raise InputError(
            f"{records[0].place}: no field {absent[0]!r}, which the request has as a variable. "
            f"It has {list(records[0].cells)}."
        )
    if source.outputs:
        _check_columns(request.variables, source.outputs, source.types)
    is_sheet = source.place.suffix.lower() in (".csv", ".tsv", ".xlsx")
    kinds = request.inputs([*records, *given, *source.samples], all_text=is_sheet)
    fields = fields_of(
        request, records + given, kinds, source.outputs, source.types, is_judged=bool(source.rubric), progress=progress
    )
    _check_columns(fields.inputs, list(fields.outputs), source.types)
    return _Taken(records, given, fields, request)


def _check_columns(inputs: Sequence[str], outputs: Sequence[str], types: Mapping[str, OutputType]) -> None:
    columns = [column.casefold() for column in (*inputs, *outputs)]
    if not inputs or not outputs or len(set(columns)) < len(columns):
        raise InputError("--inputs and --outputs must each name at least one column, and no column twice.")
    if not set(types.values()) <= set(get_args(OutputType)):
        raise InputError(f"--types takes COLUMN=TYPE, where TYPE is one of {', '.join(get_args(OutputType))}.")
    if unknown := types.keys() - set(outputs):
        raise InputError(f"--types names {min(unknown)!r}, which is not among --outputs.")


def _infer_fields(records: list[Record], source: Source, signature: Description | None) -> Fields:
    outputs = {}
    for name in source.outputs:
        declared = signature.last_fields.get(name) if signature else None
        given = source.types.get(name)
        if declared and declared.type != "text" and not given:
            outputs[name] = declared.output
        elif source.rubric and any(is_blank(record.cells.get(name)) for record in records):
            outputs[name] = Output(given if given and given != "enum" else "text")
        else:
            outputs[name] = infer_output(records, name, given, alone=len(source.outputs) == 1)
    kinds = {} if source.program else {name: kind for name in source.inputs if (kind := infer_input(records, name))}
    return Fields(source.inputs, outputs, kinds, needs_references=not source.rubric)
