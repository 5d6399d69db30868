"""A task with no labelled row. It can be served, and gated on traffic."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from holdgate.api.add.source import Source
from holdgate.artifact.outputs import Output, is_blank
from holdgate.data.chats import end_with_answers
from holdgate.data.infer import infer_input
from holdgate.data.intake import read_rows
from holdgate.data.rows import Fields
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.heldout.cases import NO_ROWS
from holdgate.project.layout import TaskConfig
from holdgate.store.events import Attempt

_ABOUT_A_REQUEST = {"id", "group", "time", "timestamp"}


def only_inputs(source: Source, inputs: Sequence[str], labels: Sequence[str]) -> list[Record]:
    """The rows of a file that has nothing else. Any other column could be the labels, under a misspelt name."""
    with suppress(InputError):  # the caller's own reading says what is wrong
        if source.data is not None and source.heldout is None and inputs and labels and not source.paths:
            records = read_rows(source.data, inputs, {}).records
            if any(end_with_answers(records, name) for name in inputs):
                return []
            filled = {name.casefold() for each in records for name, cell in each.cells.items() if not is_blank(cell)}
            others = filled - {name.casefold() for name in inputs}
            return records if others <= _ABOUT_A_REQUEST - {name.casefold() for name in labels} else []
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
