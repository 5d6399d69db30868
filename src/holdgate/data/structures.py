"""Reads labels that are nested objects or tool calls, and tells a column of them from any other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from holdgate.artifact.outputs import Output, Outputs, OutputType, Values, as_text, is_blank, json_in
from holdgate.artifact.reading import ARGUMENT_KEYS, MESSAGE_KEYS, is_shallow, read_call
from holdgate.data.arrays import read_python_lists
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.scorers.acceptable import ANY_OF, MARKS, acceptable, items_of, one_answer

MEANINGS = {
    "object": "it is scored field by field, and its lists in any order unless they hold numbers or are named as steps",
    "calls": "each call is scored by its tool and its arguments, in any order",
}
_OF_A_CALL = {"name", "function", "id", "call_id", "type", "index", "status", *ARGUMENT_KEYS}
_DEEPEST_OUTLINE, _MOST_KEYS = 8, 40


def read_label(output: Output, cell: object) -> Any:
    """In one form, which reads back as itself. Raises ValueError for a cell that has none."""
    text = as_text(cell).strip()
    given = json_in(text) if text.startswith(("[", "{")) else None
    if given is None or not is_shallow(given):
        return output.read(cell)
    label = _calls(given) if output.type == "calls" else given
    _check_marks(label)
    if (offered := acceptable(label)) and all(isinstance(each, str) for each in offered):
        raise ValueError("expected an object or array, found only a choice of texts, which the type any-of is for")
    return label


def _check_marks(label: object) -> None:
    if isinstance(label, dict) and (marks := [mark for mark in MARKS if mark in label]):
        inside = label[marks[0]]
        if len(label) > 1 or not isinstance(inside, list) or (marks == [ANY_OF] and not inside):
            raise ValueError(f'expected {{"{marks[0]}": [...]}} with a value and no other key, found {_cut(label)}')
    for each in label.values() if isinstance(label, dict) else label if isinstance(label, list) else ():
        _check_marks(each)


def _calls(given: Any) -> Any:
    if offered := acceptable(given):
        return {ANY_OF: [[] if each is None else _calls(each) for each in offered]}
    if isinstance(given, list):
        return [_call(each) for each in given]
    if items_of(given) is not None:
        return {mark: _calls(calls) for mark, calls in given.items()}
    if isinstance(given, dict) and given.keys() & MESSAGE_KEYS:
        return Output("calls").read(given)
    return [_call(given)]


def _call(given: Any) -> Any:
    if (offered := acceptable(given)) and any(offered):
        return {ANY_OF: [None if each is None else _call(each) for each in offered]}
    filled = {key: each for key, each in given.items() if each is not None} if isinstance(given, dict) else {}
    if len(filled) == 1:
        [(name, arguments)] = filled.items()
        if isinstance(arguments, dict) and all(isinstance(each, list | None) for each in arguments.values()):
            return {"name": name, "arguments": _from_bfcl(arguments)}
    call = read_call(given)
    for part in (filled, filled.get("function", {})):
        if unknown := sorted(part.keys() - _OF_A_CALL):  # or its arguments would be dropped in silence
            raise ValueError(f'expected a call as {{"name": ..., "arguments": {{...}}}}, found the key {unknown[0]!r}')
    return call


def _from_bfcl(value: Any) -> Any:
    """There each key, at any depth, has a list of acceptable values, in which "" means that it may be left out."""
    if isinstance(value, list):
        return [_from_bfcl(each) for each in value]
    if not isinstance(value, dict):
        return None if value == "" else value
    label = {}
    for key, given in value.items():
        offered = _from_bfcl(given if isinstance(given, list) and given else [given])
        if any(each is not None for each in offered):
            label[key] = offered[0] if len(offered) == 1 else {ANY_OF: offered}
    return label


def kind_of_structures(records: Sequence[Record], name: str) -> OutputType | None:
    """None for a column in which no cell is an object or a list of them, or in which most are not JSON."""
    texts = [as_text(record.cells[name]).strip() for record in records]
    cells = [json_in(text) if text.startswith(("[", "{")) else None for text in texts]
    given = [cell for cell in cells if cell is not None and is_shallow(cell)]
    objects = [each for cell in given for each in _outermost_objects(cell)]
    if len(given) <= len(cells) / 2 or not any(isinstance(each, dict) for each in (*given, *objects)):
        return None
    if not objects and all(isinstance(one_answer(each), str) for each in given):
        return "any-of"
    if None in cells:
        index = cells.index(None)
        raise InputError(
            f"{records[index].place}: {name} is {texts[index][:40]!r}, where most are JSON. "
            f"Mend it, or pass `--types {name}=text`."
        )
    return "calls" if objects and all(map(_is_a_call, objects)) else "object"


def holds_calls(records: Sequence[Record], name: str) -> bool:
    """Where there are tools: whether most cells are calls in any form, and not all of them none."""
    copies = [Record(each.place, {name: each.cells[name]}) for each in records if not is_blank(each.cells.get(name))]
    read_python_lists(copies, name, or_dicts=True)
    labels = []
    for record in copies:
        with suppress(ValueError):
            labels.append(read_label(Output("calls"), record.cells[name]))
    return any(labels) and len(labels) > len(copies) / 2


def _outermost_objects(value: object) -> list[dict[str, Any]]:
    if (inside := acceptable(value) or items_of(value)) is not None:
        return [found for each in inside for found in _outermost_objects(each)]
    return [value] if isinstance(value, dict) else []


def _is_a_call(given: dict[str, Any]) -> bool:
    if "tool_calls" in given:
        return given.keys() <= {"role", "content", "refusal", *MESSAGE_KEYS}
    call = given["function"] if isinstance(given.get("function"), dict) else given
    arguments = call.get("arguments")
    is_an_object = isinstance(arguments, dict) or (isinstance(arguments, str) and arguments.lstrip()[:1] in ("{", ""))
    return isinstance(call.get("name"), str) and is_an_object and given.keys() <= _OF_A_CALL


def forms_in_words(outputs: Outputs, answers: Sequence[Values]) -> list[str]:
    """The keys and types that these answers have, to tell a model that is given no schema."""
    lines = []
    for name, output in outputs.items():
        given = [answer[name] for answer in answers]
        if output.type == "object":
            lines.append(f"The form of {name} is {_outline(given)}")
        elif output.type == "calls":
            arguments = defaultdict(list)
            for call in (call for calls in given for call in calls or ()):
                arguments[call["name"]].append(call["arguments"])
            lines += [f"The tool {tool} takes {_outline(each)}" for tool, each in sorted(arguments.items())]
    return lines


def _outline(answers: Iterable[Any], depth: int = _DEEPEST_OUTLINE) -> str:
    given = [each for each in answers if not is_blank(each)]
    if not given or not depth:
        return "..."
    if all(isinstance(each, list) for each in given):
        return f"[{_outline((item for each in given for item in each), depth - 1)}]"
    if all(isinstance(each, dict) for each in given):
        counts = Counter(key for each in given for key in each)
        keys = [key for key, count in counts.items() if count > 1 or len(given) == 1][
            :_MOST_KEYS
        ]  # one that never recurs is data
        parts = [f"{as_text([key])[1:-1]}: {_outline((each.get(key) for each in given), depth - 1)}" for key in keys]
        return "{" + ", ".join(parts if len(keys) == len(counts) else [*parts, "..."]) + "}"
    words = {str: "text", bool: "true or false", int: "number", float: "number", list: "array", dict: "object"}
    return " or ".join(dict.fromkeys(words.get(type(each), "text") for each in given))


def _cut(value: object) -> str:
    return as_text(value)[:80]
