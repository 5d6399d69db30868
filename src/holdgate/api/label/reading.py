"""From what a person wrote about one row to a label, a vote or a skip."""

from dataclasses import replace

from holdgate.artifact.outputs import Output, as_text, label_key
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.heldout.outcomes import redacted
from holdgate.project.layout import TaskConfig
from holdgate.results.labels import SKIP, VOTES, Given, QueuedRow

NONE = "null"  # for an optional output. An empty row is one that nobody has labelled.
_OTHER_WORDS = {"1": "a", "2": "b", "answer_a": "a", "answer_b": "b", "same": "tie", "equal": "tie"}


def read_given(task: TaskConfig, row: QueuedRow, given: Given, place: str) -> Given:
    if isinstance(given, str) and _says(given, SKIP, Output()):
        return SKIP
    if row.answers:
        word = label_key(as_text(given))
        if (vote := _OTHER_WORDS.get(word, word)) not in VOTES:
            raise InputError(f"{place}: expected a, b, tie or skip, found {as_text(given)[:80]!r}.")
        return vote
    outputs = task.outputs
    if not isinstance(given, dict) or not given.keys() <= outputs.keys():
        raise InputError(f"{place}: expected skip, or a value for each of {list(outputs)}.")
    if any(_says(cell, SKIP, outputs[name]) for name, cell in given.items()):
        return SKIP
    cells = {
        name: None if outputs[name].optional and _says(cell, NONE, outputs[name]) else cell
        for name, cell in given.items()
    }
    fields = replace(task.fields, inputs=[], input_types={}, needs_references=True)
    [labelled] = fields.rows([Record(place, redacted(task.project.policy.outcomes.redact, cells))])
    return labelled.expected


def _says(cell: object, word: str, output: Output) -> bool:
    """Where the word is one of the output's own values, only in brackets does it say anything else."""
    text = label_key(cell) if isinstance(cell, str) else ""
    return text == f"[{word}]" or (text == word and word not in map(label_key, output.values))
