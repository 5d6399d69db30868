"""Logs of chat requests, and OpenAI's files for fine-tuning and batches."""

import re

from holdgate.artifact.outputs import Values
from holdgate.data.exports.calls import SETTINGS, Call, call_in
from holdgate.data.exports.entry import Entry, Export, Unusable, entry_of, plain_cells
from holdgate.data.paths import ABSENT, value_at
from holdgate.data.table import Record

_REQUESTS = (["request", "body"], ["request"], ["request_body"], ["body"], ["kwargs"], ["input"])
_REPLIES = ("response", "response_body", "completion", "reply", "output")
_PREFERRED = "preferred_output"
_SECRET = re.compile(r"(?i)(key|token|secret|password|authorization|cookie|headers)$")
OF_THE_CALL = {*SETTINGS, *_REPLIES, "system", "messages", "choices", _PREFERRED, f"non_{_PREFERRED}"}


def _call(cells: Values) -> Call | None:
    if "messages" in cells:
        return call_in(cells)
    bodies = (body for steps in _REQUESTS if (body := value_at(cells, steps)) is not ABSENT)
    return next(filter(None, map(call_in, bodies)), None)


def _fits(cells: Values) -> bool:
    """Messages with nothing beside them are a column like any other."""
    is_bare = "messages" in cells and cells.keys() & OF_THE_CALL == {"messages"}
    try:
        return not is_bare and _call(cells) is not None
    except (ValueError, LookupError, TypeError, AttributeError):
        return True  # reading it will say what is wrong


def _read(record: Record) -> Entry:
    cells = record.cells
    if (call := _call(cells)) is None:
        raise Unusable("with no list of chat messages")
    reply = next((cells[key] for key in _REPLIES if key in cells), cells if "choices" in cells else None)
    others = plain_cells(cells) | {name: cell for name, cell in cells.items() if isinstance(cell, list)}
    notes = {name: cell for name, cell in others.items() if name not in OF_THE_CALL and not _SECRET.search(name)}
    preferred = value_at(cells, [_PREFERRED, "-1"])
    return entry_of(record, expected=None if preferred is ABSENT else preferred, call=call, reply=reply, notes=notes)


_HEADERS = [{"messages"}, {"request"}, {"request_body"}, {"body", "custom_id"}, {"kwargs"}, {"input", _PREFERRED}]
CHATS = Export("chat requests", [*_HEADERS, {"input", "output"}, {"body", "response"}], _read, _fits)
