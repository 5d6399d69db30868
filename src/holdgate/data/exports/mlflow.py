"""MLflow's traces and evaluation data sets, as its data frames, `to_json` and command line give them."""

from typing import Any

from holdgate.artifact.outputs import json_in
from holdgate.data.exports.calls import call_in
from holdgate.data.exports.entry import Entry, Export, Unusable, entry_of, plain_cells
from holdgate.data.paths import structure_in
from holdgate.data.table import Record

_RESPONSE = "expected_response"
_FOR_JUDGES = ("expected_facts", "guidelines", "expected_retrieved_context")  # expectations that are no answer


def _answers(expectations: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in expectations.items() if value is not None and name not in _FOR_JUDGES}
    return {_RESPONSE: given[_RESPONSE]} if _RESPONSE in given else given


def _attribute(span: dict[str, Any], name: str) -> Any:
    return json_in(span["attributes"].get(f"mlflow.{name}", "null"))


def _read_trace(record: Record) -> Entry:
    trace = structure_in(record.cells.get("trace", record.cells))
    if not isinstance(trace, dict):
        raise ValueError("`trace` is not whole JSON. A spreadsheet cuts long cells, so give the file as it was written")
    info, spans = trace["info"], trace["data"]["spans"]
    if not (roots := [span for span in spans if not span.get("parent_span_id")]):
        raise Unusable("that were saved without their spans")
    given = _attribute(roots[0], "spanInputs")
    asking = [span for span in spans if _attribute(span, "spanType") in ("CHAT_MODEL", "LLM")]
    asking = [span for span in asking if not any(each.get("parent_span_id") == span["span_id"] for each in asking)]
    inner = call_in(_attribute(asking[0], "spanInputs")) if len(asking) == 1 else None
    own = call_in(given)
    reply = _attribute(asking[0] if inner else roots[0], "spanOutputs")
    assessments = sorted(info.get("assessments", ()), key=lambda each: each.get("last_update_time", ""))
    expectations = {
        str(each["assessment_name"]): _expected(each["expectation"])
        for each in assessments
        if "expectation" in each and each.get("valid", True)
    }
    session = info.get("trace_metadata", {}).get("mlflow.trace.session")
    notes = {"id": info["trace_id"], "time": info.get("request_time"), "group": session}
    return entry_of(
        record,
        given=None if own else given,
        expected=_answers(expectations),
        call=inner or own,
        reply=reply if info.get("state") == "OK" else None,
        notes=expectations | plain_cells(info.get("tags")) | {name: each for name, each in notes.items() if each},
    )


def _expected(expectation: dict[str, Any]) -> Any:
    if "serialized_value" in expectation:  # as a list or an object is stored
        return json_in(expectation["serialized_value"]["value"])
    return expectation.get("value")


def _read_record(record: Record) -> Entry:
    cells = record.cells
    given, expectations = structure_in(cells["inputs"]), structure_in(cells.get("expectations")) or {}
    call = call_in(given)
    return entry_of(
        record,
        given=None if call else given,
        expected=_answers(expectations),
        call=call,
        reply=structure_in(cells.get("outputs")) or None,
        notes=expectations | plain_cells(structure_in(cells.get("tags"))) | {"id": cells.get("dataset_record_id")},
    )


TRACES = Export("MLflow's traces", [{"trace_id", "trace"}, {"info", "data"}], _read_trace)
DATASET = Export(
    "MLflow's evaluation records",
    [{"inputs", "expectations"}, {"inputs", "outputs"}],
    _read_record,
    lambda cells: isinstance(structure_in(cells.get("inputs")), dict),
)
