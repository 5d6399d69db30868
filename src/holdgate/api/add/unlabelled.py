"""A task with no labelled row. It can be served, and gated on traffic."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from holdgate.api.add.source import Source
from holdgate.artifact.outputs import Output, as_text, is_blank, label_key
from holdgate.data.chats import end_with_answers
from holdgate.data.infer import IF_UNLABELLED, infer_input
from holdgate.data.intake import read_rows
from holdgate.data.rows import Fields
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.heldout.cases import NO_ROWS
from holdgate.project.layout import TaskConfig
from holdgate.store.events import Attempt

_ABOUT_A_REQUEST = {"id", "group", "time", "timestamp"}


def only_inputs(source: Source, inputs: Sequence[str], labels: Sequence[str]) -> list[Record]:
    """The rows of a file with no column that could be the labels under a misspelt name."""
    records, own = _requests(source, inputs, labels), {name.casefold() for name in inputs}
    filled = {
        (name.casefold(), label_key(as_text(cell)))
        for each in records
        for name, cell in each.cells.items()
        if name.casefold() not in own and not is_blank(cell)
    }
    columns, kinds = {name for name, _ in filled}, [source.types.get(name, "") for name in labels]
    if columns & {name.casefold() for name in labels}:
        return []
    listed = {label_key(each) for kind in kinds for each in kind.split("|")}
    holds_no_label = all("|" in kind for kind in kinds) and listed.isdisjoint(cell for _, cell in filled)
    return records if holds_no_label or columns <= _ABOUT_A_REQUEST else []


def with_a_way_on(error: InputError, source: Source, inputs: Sequence[str], labels: Sequence[str]) -> InputError:
    """For a file that has the inputs, and no column by the name of an output."""
    header = {name.casefold() for each in _requests(source, inputs, labels) for name in each.cells}
    if not header or header & {name.casefold() for name in labels}:
        return error
    return InputError(f"{error} {IF_UNLABELLED}")


def _requests(source: Source, inputs: Sequence[str], labels: Sequence[str]) -> list[Record]:
    """None where they are chats that end with their labels."""
    with suppress(InputError):  # the caller's own reading says what is wrong
        if source.data is not None and source.heldout is None and inputs and labels and not source.paths:
            records = read_rows(source.data, inputs, {}).records
            return [] if any(end_with_answers(records, name) for name in inputs) else records
    return []


def declared_fields(source: Source, samples: Sequence[Record]) -> Fields:
    """An output is text unless `--types` gives its type, or its labels as in `intent=refund|delivery`."""
    if not source.inputs or not source.outputs:
        raise InputError(
            "Give the labelled rows with --data, or the app's own request with --request. "
            "For a task with no labelled row, give --inputs and --outputs."
        )
    outputs = {}
    for name in source.outputs:
        kind: Any = source.types.get(name, "text")
        try:
            outputs[name] = Output("enum", tuple(map(str.strip, kind.split("|")))) if "|" in kind else Output(kind)
        except ValueError as error:
            raise InputError(f"--types {name}: {error}. With no rows, list the labels: '{name}=one|other'.") from None
    kinds = {name: kind for name in source.inputs if samples and (kind := infer_input(list(samples), name))}
    return Fields(source.inputs, outputs, {} if source.program else kinds, needs_references=not source.rubric)


def was_gated_without_rows(task: TaskConfig) -> bool:
    """On traffic alone, so that any training rows are from its labels, and it has yet to get held-out rows."""
    return not task.lock_file.exists() and {each.digests["heldout"] for each in task.history().all(Attempt)} == {
        NO_ROWS
    }
