"""The request that an app sends, worked out from the calls in its log."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from holdgate.api.add.request import literal
from holdgate.artifact.body import is_system
from holdgate.artifact.format import Document
from holdgate.artifact.keywords import is_name_of
from holdgate.artifact.outputs import as_text, is_blank
from holdgate.data import chats
from holdgate.data.exports.calls import SETTINGS, Call
from holdgate.data.exports.entry import MESSAGES, TOOLS, Entry
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.policy import ModelPolicy
from holdgate.project.request import is_a_name

_TRIED = 20
Turn = tuple[str, tuple[str, ...]]  # a role, and its words and variables in turn


def request_of_chats(entries: Sequence[Entry], instructions: str | None, progress: Progress) -> Document:
    """What all the calls share is the request, and the rest of each chat is its row's input."""
    shared = chats.take_out_system(entries, MESSAGES)
    if any(is_system(turn) for entry in entries for turn in entry.cells[MESSAGES]):
        if instructions:
            raise InputError("These chats have different system messages, so --prompt cannot stand for them.")
        progress.note(
            "These chats have different system messages, so each stays in its row, where compile cannot reword it. "
            "If the log is of several prompts, give one's rows. If it is of one with variables, give --request."
        )
    first = (_call(entry)[MESSAGES][0] for entry in entries)
    role = next((turn["role"] for turn in first if is_system(turn)), "system")
    system = [{"role": role, "content": literal(text)}] if (text := instructions or shared) else []
    return _settings(entries, progress) | {MESSAGES: [*system, f"{{{{{MESSAGES}}}}}"]}


def request_with_variables(entries: Sequence[Entry], inputs: Sequence[str], progress: Progress) -> Document | None:
    """The messages that give most calls back, to the letter, when each one's inputs are filled in. None if none do."""
    names = list(filter(is_a_name, inputs))
    guesses = Counter(guess for entry in entries[:: 1 + len(entries) // _TRIED] if (guess := _guess(entry, names)))
    for turns, _ in guesses.most_common(3):
        count = sum(_filled(turns, entry) == _call(entry)[MESSAGES] for entry in entries)
        if 2 * count > len(entries) and any(len(pieces) > 1 for _, pieces in turns):
            if count < len(entries):
                progress.note(f"The request is that of {count:,} of the {len(entries):,} calls. The rest differ.")
            messages = [{"role": role, "content": _template(pieces)} for role, pieces in turns]
            return _settings(entries, progress) | {MESSAGES: messages}
    return None


def _guess(entry: Entry, inputs: Sequence[str]) -> tuple[Turn, ...] | None:
    names = {as_text(cell): name for name in inputs if not is_blank(cell := entry.cells.get(name))}
    messages = _call(entry)[MESSAGES]
    if not names or not all(isinstance(turn.get("content"), str) for turn in messages):
        return None
    values = re.compile(rf"(?<![A-Za-z\d])({'|'.join(map(re.escape, sorted(names, key=len)[::-1]))})(?![A-Za-z\d])")
    cut = [(turn["role"], values.split(turn["content"])) for turn in messages]
    return tuple((role, tuple(names[x] if n % 2 else x for n, x in enumerate(pieces))) for role, pieces in cut)


def _filled(turns: Sequence[Turn], entry: Entry) -> list[dict[str, str]]:
    return [
        {"role": role, "content": "".join(as_text(entry.cells.get(x)) if n % 2 else x for n, x in enumerate(pieces))}
        for role, pieces in turns
    ]


def _template(pieces: Sequence[str]) -> str:
    return "".join(f"{{{{{piece}}}}}" if index % 2 else literal(piece) for index, piece in enumerate(pieces))


def _call(entry: Entry) -> Call:
    return entry.call or {}


def _settings(entries: Sequence[Entry], progress: Progress) -> Document:
    """The commonest value of each. Tools that differ are an input, as a row's label depends on them."""
    calls, settings = list(map(_call, entries)), {}
    for key in filter({key for call in calls for key in call}.__contains__, SETTINGS):
        values = [call.get(key) for call in calls]
        value = values[0]
        if (count := values.count(value)) < len(values):
            if key == TOOLS:
                settings[key] = f"{{{{{TOOLS}}}}}"
                continue
            [(text, count)] = Counter(map(json.dumps, values)).most_common(1)
            value = json.loads(text)
            progress.note(f"The calls differ in `{key}`. The request has that of {count:,} of them: {text[:80]}.")
        if value is not None:
            settings[key] = _literally(value)
    return settings


def _literally(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _literally(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_literally, value))
    return literal(value) if isinstance(value, str) else value


def on_a_model(body: Document, models: Mapping[str, ModelPolicy], progress: Progress) -> Document:
    """Where a team has chosen its models, no file sends its rows to another."""
    name, default = body.get("model"), models.get("default")
    if name and (not default or default.is_embedded or any(is_name_of(name, each.model) for each in models.values())):
        return body
    if default is None:
        raise InputError("This source names no model, and `models` in holdgate.yaml has no entry named `default`.")
    if not name:
        return default.settings | body
    progress.note(
        f"The source's model, {name}, has no entry in holdgate.yaml, so the task uses the default, {default.model}. "
        "To keep it, remove the task, write its entry under `models`, and add the task again."
    )
    return body | {"model": default.settings["model"]}
