"""Rows that hold a whole chat, as a fine-tuning file or a log of requests does. The last turn is then the label."""

import re
from collections.abc import Sequence
from typing import Any

from holdgate.artifact.body import is_system
from holdgate.artifact.inputs import is_message
from holdgate.artifact.outputs import as_text, is_blank, json_in
from holdgate.artifact.reading import bare, text_and_calls, unfenced
from holdgate.data.table import Record
from holdgate.errors import InputError

Turns = list[dict[str, Any]]


def chats_in(records: Sequence[Record], column: str) -> list[Turns] | None:
    """None unless each row has a chat there."""
    chats = []
    for record in records:
        cell = record.cells.get(column)
        turns = json_in(cell) if isinstance(cell, str) and cell.lstrip().startswith("[") else cell
        if not isinstance(turns, list) or not turns or not all(map(is_message, turns)):
            return None
        chats.append(turns)
    return chats


def end_with_answers(records: Sequence[Record], column: str) -> bool:
    return any(turns[-1]["role"] == "assistant" for turns in chats_in(records, column) or ())


def take_out_answers(records: Sequence[Record], column: str, labels: Sequence[str], *, as_calls: bool) -> bool:
    """Take each chat's last turn out of it, if that is its answer: the rows have no other label, or the same one.

    Where it says something else it stays, as the task may be to judge a finished chat.
    """
    chats = chats_in(records, column) or []
    answered = [
        (record, turns) for record, turns in zip(records, chats, strict=False) if turns[-1]["role"] == "assistant"
    ]
    is_labelled = any(label in record.cells for record in records for label in labels)
    repeating = sum(_says_the_label(record, turns, labels, as_calls) for record, turns in answered)
    if not answered or (is_labelled and 2 * repeating < len(answered)):
        return False
    for record, turns in answered:
        if not is_labelled:
            record.cells.update(labels_in(record, turns[-1], labels, as_calls))
        # `weight` is for fine-tuning, and a provider refuses it in a request.
        record.cells[column] = [{key: turn[key] for key in turn if key != "weight"} for turn in turns[:-1]]
    return True


def _said(record: Record, turn: dict[str, Any]) -> tuple[str, list[Any]]:
    try:
        return text_and_calls(turn)
    except ValueError as error:
        raise InputError(f"{record.place}: in its last turn, {error}.") from None


def labels_in(record: Record, turn: dict[str, Any], labels: Sequence[str], as_calls: bool) -> dict[str, Any]:
    text, calls = _said(record, turn)
    answer = calls[0]["arguments"] if len(calls) == 1 and not as_calls else json_in(unfenced(text.strip()))
    if not as_calls and isinstance(answer, dict) and answer.keys() & set(labels):
        return {label: answer.get(label) for label in labels}
    if len(labels) > 1 or (calls and not as_calls):
        raise InputError(f"{record.place}: expected the fields {list(labels)} as columns, or in its last turn.")
    return {labels[0]: calls if as_calls else text}


def _says_the_label(record: Record, turns: Turns, labels: Sequence[str], as_calls: bool) -> bool:
    text, calls = _said(record, turns[-1])
    answer = json_in(unfenced(text.strip()))
    given = [text, answer, *(answer.values() if isinstance(answer, dict) else ())]
    given += [value for call in calls for value in call["arguments"].values()]
    for cell in (cell for label in labels if not is_blank(cell := record.cells.get(label))):
        value = json_in(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell
        if isinstance(value, list | dict):
            if value in given or calls or as_calls:
                return True
        else:
            label = bare(as_text(cell))
            # After a system turn, the assistant's is the model's own reply, however it is worded.
            is_worded = is_system(turns[0]) and re.search(rf"(?<!\w){re.escape(label)}(?!\w)", bare(text))
            if is_worded or label in (bare(as_text(each)) for each in given):
                return True
    return False


def as_requests(records: Sequence[Record], column: str, *, has_own_system: bool, is_answered_last: bool) -> None:
    """Logged chats as the app asked them. Their system turn may be that of any version that was served."""
    for record in records:
        for turns in chats_in([record], column) or ():
            start = 1 if has_own_system and is_system(turns[0]) else 0
            end = -1 if is_answered_last and turns[-1]["role"] == "assistant" else None
            record.cells[column] = turns[start:end]


def take_out_system(records: Sequence[Record], column: str) -> str | None:
    """Take the system turn out of each chat, if those that have one all begin with the same, and give its text."""
    chats = chats_in(records, column) or []
    texts = {text_and_calls(turns[0])[0] for turns in chats if is_system(turns[0])}
    if len(texts) != 1 or any(is_system(turn) for turns in chats for turn in turns[1:]):
        return None
    for record, turns in zip(records, chats, strict=True):
        record.cells[column] = [turn for turn in turns if not is_system(turn)]
    return texts.pop()
