"""What every tool's export comes to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from holdgate.artifact.inputs import is_message
from holdgate.artifact.outputs import Values, is_blank
from holdgate.data.exports.calls import Call, Reply, reply_in
from holdgate.data.table import Record

MESSAGES, TOOLS, ANSWER = "messages", "tools", "answer"


class Unusable(Exception):
    """A sound entry that is no row, such as a failed call. Its text follows a count: "3 that failed"."""


@dataclass(frozen=True, slots=True)
class Entry(Record):
    """Its cells hold its inputs, its labels, and the messages and tools of its call. The reply is never among them."""

    inputs: Sequence[str] = ()  # the cells that the app was given, where that was no chat
    labels: Sequence[str] = ()  # the cells that somebody set as the right answer
    call: Call | None = None
    reply: Reply | None = None  # what the model answered, unless it failed or was cut off


@dataclass(frozen=True)
class Export:
    name: str  # in the plural
    headers: Sequence[set[str]]  # its rows have all the keys of one of these
    read: Callable[[Record], Entry]
    fits: Callable[[Values], bool] = lambda _: True
    decoded: Callable[[Any], Any] = lambda cell: cell  # for a path that leads to one of its own cells


def entry_of(
    record: Record,
    *,
    given: Any = None,
    expected: Any = None,
    call: Call | None = None,
    reply: Any = None,
    notes: Mapping[str, Any],
) -> Entry:
    """An object of inputs or of labels gives a column for each key, and a single value gives `input` or `answer`."""
    inputs = {} if given is None else given if isinstance(given, dict) else {"input": given}
    if not inputs and call is None:
        raise Unusable("with no input")
    if is_message(expected):
        said = reply_in(expected)
        expected = said and (said.get("tool_calls") or said.get("content"))
    labels = expected if isinstance(expected, dict) else {} if is_blank(expected) else {ANSWER: expected}
    labels = {f"expected_{name}" if name in inputs else name: label for name, label in labels.items()}
    chat = {key: call[key] for key in (MESSAGES, TOOLS) if key in call} if call else {}
    cells = inputs | labels
    cells |= {name: cell for name, cell in (chat | dict(notes)).items() if name not in cells and not is_blank(cell)}
    return Entry(record.place, cells, list(inputs), list(labels), call, reply_in(reply))


def plain_cells(cells: object) -> Values:
    """Those that can describe a row, as `slice` does."""
    pairs = cells.items() if isinstance(cells, dict) else ()
    return {
        name: cell
        for name, cell in pairs
        if not isinstance(cell, dict | list)
        and not str(cell).lstrip().startswith(("{", "["))
        and not name.startswith("mlflow.")
    }
