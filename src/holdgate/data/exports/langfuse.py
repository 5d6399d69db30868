"""Langfuse's dataset items, traces and observations, from its tables, its API or blob storage."""

from typing import Any

from holdgate.artifact.outputs import Values, is_blank, json_in
from holdgate.data.exports.calls import Call, call_in, settings_in
from holdgate.data.exports.entry import Entry, Export, Unusable, entry_of, plain_cells
from holdgate.data.paths import structure_in
from holdgate.data.table import Record

_MODEL = ("providedmodelname", "model")
_UNSET = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}  # as its SDK logs them


def _cells(record: Record) -> Values:
    """By one spelling, as its tables write `traceId`, and blob storage `trace_id`."""
    return {name.replace("_", "").casefold(): cell for name, cell in record.cells.items() if not is_blank(cell)}


def _unquoted(cell: Any) -> Any:
    """It writes each value as JSON, also one that was JSON already."""
    return inner if isinstance(cell, str) and cell.startswith('"') and isinstance(inner := json_in(cell), str) else cell


def _decoded(cell: Any) -> Any:
    return structure_in(_unquoted(cell))


def _given(cell: Any) -> Any:
    """Its decorator logs a function's arguments as `args` and `kwargs`."""
    match given := _decoded(cell):
        case {"args": list(args), "kwargs": dict(named)} if len(given) == 2:
            return {"input" if index == 0 else f"input_{index + 1}": each for index, each in enumerate(args)} | named
    return given


def _read_item(record: Record) -> Entry:
    cells = _cells(record)
    if _decoded(cells.get("status")) == "ARCHIVED":
        raise Unusable("that are archived")
    call = call_in(given := _given(cells.get("input")))
    notes = plain_cells(_decoded(cells.get("metadata"))) | {"id": _decoded(cells.get("id"))}
    expected = _decoded(cells.get("expectedoutput"))
    return entry_of(record, given=None if call else given, expected=expected, call=call, notes=notes)


def _read_trace(record: Record) -> Entry:
    cells = {name: _decoded(cell) for name, cell in _cells(record).items()}
    if cells.get("type", "GENERATION") != "GENERATION":
        raise Unusable("that are no generations")
    call = call_in(given := _given(cells.get("input")))
    time = cells.get("starttime", cells.get("timestamp"))
    return entry_of(
        record,
        given=None if call else given,
        call=call and _settings(cells) | call,
        reply=None if cells.get("level") == "ERROR" else cells.get("output"),
        notes={"id": cells.get("id"), "time": time, "group": cells.get("sessionid")},
    )


def _settings(cells: Values) -> Call:
    parameters = {
        name: json_in(value) if isinstance(value, str) and json_in(value) is not None else value
        for name, value in (cells.get("modelparameters") or {}).items()
        if str(value).casefold() not in ("inf", "infinity")
    }
    settings = {name: value for name, value in parameters.items() if _UNSET.get(name) != value}
    if isinstance(metadata := cells.get("metadata"), dict) and "response_format" in metadata:
        settings["response_format"] = metadata["response_format"]
    return settings_in(settings | {"model": next((cells[key] for key in _MODEL if key in cells), None)})


ITEMS = Export(
    "Langfuse's dataset items",
    [{"input", "expectedoutput"}, {"input", "expected_output"}],
    _read_item,
    decoded=_unquoted,
)
_MARKS = ("traceid", "trace_id", "sessionid", "session_id", "projectid", "project_id")
TRACES = Export(
    "Langfuse's traces and observations",
    [{"id", "input", "output", each} for each in _MARKS],
    _read_trace,
    decoded=_unquoted,
)
