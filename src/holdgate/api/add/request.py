"""What `add` makes of an app's own request, or of rows that are whole chats: the task's fields and its prompt."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from holdgate.artifact import body as bodies
from holdgate.artifact.chat import Chat
from holdgate.artifact.format import Document
from holdgate.artifact.inputs import SPLICED, InputType, read_input
from holdgate.artifact.outputs import Output, OutputType, is_blank
from holdgate.artifact.schemas import Schema, branches
from holdgate.artifact.template import name_in, tags_in
from holdgate.artifact.version import default_template
from holdgate.data import chats
from holdgate.data.images import with_each_image
from holdgate.data.infer import infer_output
from holdgate.data.rows import Fields, Row
from holdgate.data.structures import holds_calls
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.models.media import check_request
from holdgate.progress import Progress
from holdgate.project.policy import ModelPolicy
from holdgate.project.request import Request, is_a_name

_ABOUT_A_ROW = ("id", "group")
_CALLS, _ANSWER = "calls", "answer"  # the output's name where no column gives one
_AS_CALLS = 'Give each row its calls, as in [{"name": "track", "arguments": {"order": "A7"}}], or [] for none.'
_PLAIN_TYPES: dict[str, OutputType] = {"string": "text", "integer": "number", "number": "number", "boolean": "boolean"}


def fields_of(
    request: Request,
    records: Sequence[Record],
    kinds: Mapping[str, InputType | None],
    named: Sequence[str],
    types: Mapping[str, OutputType],
    *,
    is_judged: bool,
    progress: Progress,
) -> Fields:
    """Takes a label out of a chat that ends with it, so the records may change."""
    names = list(named) or _output_names(request, records, kinds, is_judged)
    last = bodies.messages_of(request.body)[-1]
    if isinstance(last, str):
        as_calls = "tools" in request.body and names[0] not in _properties(request)
        as_calls = as_calls and (names == [_CALLS] or _has_calls_last(records, name_in(last)))
        chats.take_out_answers(records, name_in(last), names, as_calls=as_calls)
    for name in (name for name, kind in kinds.items() if kind == "turns"):
        if chats.take_out_system(records, name) not in (None, request.instructions):
            progress.note(f"The system turn of the chats in {name} is left out, as the request has its own.")
    outputs = {name: _output(request, records, name, types.get(name), is_judged, len(names) == 1) for name in names}
    _check_outputs(request, outputs)
    return Fields(list(kinds), outputs, {name: kind for name, kind in kinds.items() if kind}, not is_judged)


def _properties(request: Request) -> dict[str, Any]:
    return bodies.properties_of(request.answer_schema or {})


def _has_calls_last(records: Sequence[Record], column: str) -> bool:
    return any(turns[-1].get("tool_calls") for turns in chats.chats_in(records, column) or ())


def _output_names(
    request: Request, records: Sequence[Record], inputs: Mapping[str, object], is_judged: bool
) -> list[str]:
    properties = [name for name in _properties(request) if name not in inputs]
    spelling = {name.casefold(): name for name in properties}
    for record in records:  # a header matches whatever its case, as it does for a column that is named
        for name in [name for name in record.cells if name not in inputs]:
            if (spelt := spelling.get(name.casefold(), name)) not in record.cells:
                record.cells[spelt] = record.cells.pop(name)
    columns = [name for name in dict.fromkeys(name for each in records for name in each.cells) if name not in inputs]
    has_tools = "tools" in request.body
    calls = [name for name in columns if has_tools and name not in properties and holds_calls(records, name)]
    scored = [name for name in properties if name in columns]
    if len(calls) == 1 or (scored and not calls):
        return [*(scored if bodies.asks_for_json(request.body) or not calls else ()), *calls]
    others = [name for name in columns if name.casefold() not in _ABOUT_A_ROW]
    last = bodies.messages_of(request.body)[-1]
    ends = [turns[-1] for turns in chats.chats_in(records, name_in(last)) or ()] if isinstance(last, str) else []
    if not records or is_judged or (not others and any(turn["role"] == "assistant" for turn in ends)):
        return properties or [_CALLS if has_tools else _ANSWER]
    if len(others) == 1:
        return others
    wanted = f"The response schema's properties are {properties}, and the" if properties else "The"
    raise InputError(f"Say with --outputs which columns hold the answer. {wanted} other columns are {others}.")


def _output(
    request: Request, records: Sequence[Record], name: str, declared: OutputType | None, is_judged: bool, alone: bool
) -> Output:
    """The request's schema says what a model may answer, which can be more than the rows happen to hold."""
    root, properties = request.answer_schema or {}, _properties(request)
    cells = [record.cells.get(name) for record in records]
    is_known = bool(records) and not (is_judged and any(map(is_blank, cells)))
    if name not in properties:
        if not is_known:
            is_calls = "tools" in request.body and name == _CALLS
            is_whole = bodies.asks_for_json(request.body) and alone and (bool(root) or name == _ANSWER)
            return Output(declared or ("calls" if is_calls else "object" if is_whole else "text"))
        has_no_call = all(cell in ([], "[]") for cell in cells)
        if not declared and "tools" in request.body and (has_no_call or holds_calls(records, name)):
            declared = "calls"
        found = infer_output(records, name, declared, alone=alone)
        return replace(found, json_schema=_alone(root, root)) if found.type == "object" and root and alone else found
    offered = branches([properties[name]], root)
    kinds = {str(kind) for each in offered for kind in _listed(each.get("type", []))}
    values = [value for each in offered for value in _listed(each.get("enum", each.get("const", [])))]
    may_be_null = "null" in kinds or None in values or name not in _listed(root.get("required", []))
    optional = may_be_null or (is_known and any(map(is_blank, cells)))
    kinds, values = kinds - {"null"}, [value for value in values if value is not None]
    has_choices = any(isinstance(cell, list | dict) or str(cell).startswith('["') for cell in cells)
    plain = {_PLAIN_TYPES.get(kind) for kind in kinds}
    is_open = any(each.get("type") == "string" and not each.keys() & {"enum", "const"} for each in offered)
    if declared in (None, "enum") and values and all(isinstance(each, str) for each in values) and not has_choices:
        with suppress(ValueError):  # labels that differ only by case are compared as text
            return Output("text", (), optional) if is_open else Output("enum", tuple(dict.fromkeys(values)), optional)
    if not declared and len(plain) == 1 and (kind := plain.pop()) and kind != "number" and not has_choices:
        return Output(kind, (), optional)
    is_number = bool(kinds) and kinds <= {"integer", "number"}
    declared = declared or ("number" if is_number else "object" if "object" in kinds or len(kinds) > 1 else None)
    if is_known and not all(map(is_blank, cells)):
        found = infer_output(records, name, declared, alone=False)
    else:
        found = Output(declared if declared and declared != "enum" else "object")
    schema = _alone(properties[name], root) if found.type == "object" else None
    return replace(found, optional=optional, json_schema=schema)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _alone(schema: object, root: Schema) -> Schema:
    """With the definitions that it may refer to, and without the descriptions, which are the prompt's to word."""
    own = schema if isinstance(schema, dict) else {}
    refers = any(path[-1] == "$ref" for path, _ in bodies.strings_in(own))
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root and refers}
    return dict(bodies.undescribed(own | definitions))


def _check_outputs(request: Request, outputs: Mapping[str, Output]) -> None:
    body, properties = request.body, _properties(request)
    calls = [name for name, output in outputs.items() if output.type == "calls" and "tools" in body]
    fields = [name for name in outputs if name not in calls]
    is_whole = len(fields) == 1 and outputs[fields[0]].type == "object"
    forced = None if bodies.asks_for_json(body) else bodies.forced_function(body)
    must_call = body.get("tool_choice") in ("required", "any") or bodies.forced_function(body) is not None
    if len(calls) > 1:
        raise InputError(f"A reply has one list of calls, and {calls[0]} and {calls[1]} both hold one.")
    if must_call and fields and (calls or not forced):
        raise InputError(f"{request.where}: `tool_choice`: with it, no reply gives {fields[0]}. {_AS_CALLS}")
    if properties and not is_whole and (unknown := [name for name in fields if name not in properties]):
        key = "tools" if forced else "response_format"
        raise InputError(f"{request.where}: `{key}`: the answer has no {unknown[0]!r}, only {list(properties)}.")
    tools = {function["name"] for function in bodies.functions_of(body)}
    if not calls and not forced and any(set(each.values) <= tools for each in outputs.values() if each.values):
        raise InputError(f"{request.where}: `tools`: the labels are names of tools. {_AS_CALLS}")


def checked_version(task: str, request: Request, fields: Fields, model: ModelPolicy) -> Chat:
    version = Chat(task, model.model, list(fields.inputs), dict(fields.outputs), input_types=dict(fields.input_types))
    try:
        (version := version.with_request(request.body, request.instructions)).validate()
    except ValueError as error:
        raise InputError(f"{request.where}: {error}.") from None
    return version


def as_when_added(version: Chat, records: Sequence[Record]) -> None:
    """Take out of later rows what `add` took out of the first: a chat's answer, and its system turn."""
    conversations = [name for name, kind in version.input_types.items() if kind in SPLICED]
    last = bodies.messages_of(version.body)[-1] if version.body else None
    for name in conversations:
        if name_in(last) == name if isinstance(last, str) else not (version.body or version.template):
            as_calls = next(iter(version.outputs.values())).type == "calls"
            chats.take_out_answers(records, name, list(version.outputs), as_calls=as_calls)
        if version.input_types[name] != "messages":
            chats.take_out_system(records, name)


def check_rows(version: Chat, rows: Sequence[Row], model: ModelPolicy) -> None:
    """Each row must make a request that the model can take, and one whose reply can be the row's label."""
    calls = [name for name, output in version.outputs.items() if output.type == "calls" and "tools" in version.body]
    for row in rows:
        try:
            check_request(model, request := version.request(row.to_send()))
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
        if not request["messages"]:
            raise InputError(f"{row.place}: its request would have no message.")
        offered = [function["name"] for function in bodies.functions_of(request)]
        for call in (call for name in calls for call in row.demo[name] or ()):
            if call["name"] not in offered:
                raise InputError(f"{row.place}: its label calls {call['name']!r}, and `tools` has only {offered}.")


@dataclass(frozen=True)
class WholeChats:
    inputs: list[str]
    outputs: list[str]
    system: str | None  # the one that they all had
    body: Document | None  # unless a plain prompt can send them


def read_chats(
    records: Sequence[Record],
    inputs: Sequence[str],
    outputs: Sequence[str],
    model: ModelPolicy,
    progress: Progress,
    *,
    is_judged: bool,
) -> WholeChats | None:
    """For rows with chat messages and no request. None if they have none, or no more than a plain conversation."""
    found = [name for name in inputs or records[0].cells if chats.chats_in(records, name)]
    if len(found) != 1:
        return None
    [column] = found
    has_tools = any(isinstance(record.cells.get("tools"), list) for record in records)
    others = [name for name in inputs if name != column and not (has_tools and name == "tools")]
    as_calls = _has_calls_last(records, column)
    labels = [name for name in outputs if name != column] or [_CALLS if as_calls else _ANSWER]
    has_system = any(bodies.is_system(turns[0]) for turns in chats.chats_in(records, column) or ())
    if is_judged and outputs and not has_system:
        is_split = False  # the rubric may be for a summary of the finished chat
    elif is_split := not others and chats.take_out_answers(records, column, labels, as_calls=as_calls):
        progress.note(last_turns_note(column))
    system = chats.take_out_system(records, column)
    turns = [turn for record in records for turn in read_input("messages", _without_paths(record.cells[column]))]
    is_text = all(turn["role"] in ("user", "assistant") and isinstance(turn.get("content"), str) for turn in turns)
    has_tools = has_tools and (not inputs or "tools" in inputs or as_calls)
    if is_text and not has_tools and not (as_calls and is_split):
        return WholeChats(list(inputs or [column]), labels, system, None) if is_split or system else None
    last = [{"role": "user", "content": default_template(others)}] if others else []
    body = {"messages": [f"{{{{{column}}}}}", *last]} | ({"tools": "{{tools}}"} if has_tools else {})
    if as_calls and is_split and not has_tools and "tools" not in model.params:
        raise InputError("These chats end with tool calls. Give their tools in a column `tools`, or with --request.")
    return WholeChats([], labels, system, body)


def last_turns_note(column: str) -> str:
    return (
        f"The last turn of each chat in {column} is its answer, so it is left out of the request. If a model wrote "
        "those turns and nobody checked them, a score says how often a prompt agrees with it, and not how often it is "
        "right."
    )


def _without_paths(chat: object) -> object:
    """Its pictures are read later, once it is known to be an input."""
    return with_each_image("messages", chat, lambda _: "data:")


def request_for(body: Document, instructions: str | None, model: ModelPolicy) -> Request:
    """For `WholeChats`, whose instructions are no template."""
    system = [{"role": "system", "content": literal(instructions)}] if instructions else []
    return Request.read(model.settings | body | {"messages": [*system, *body["messages"]]})


def literal(text: str) -> str:
    """As a template that gives this very text."""
    return re.sub(r"\{[{%#]", lambda found: f"{{% raw %}}{found[0]}{{% endraw %}}", text)


def refuse_placeholders(instructions: str, columns: Sequence[str]) -> None:
    """A plain prompt's instructions are sent as they are, so the model would be shown the placeholder."""
    tags = [tag for tag in tags_in(instructions) if tag.startswith("{%") or _is_a_placeholder(name_in(tag))]
    tags += [f"{{{name}}}" for name in columns if re.search(rf"(?<!\{{)\{{{re.escape(name)}\}}", instructions)]
    if tags:
        raise InputError(
            f"The prompt has {tags[0][:60]} in it, which --prompt would send as it is. To have it filled in, give the "
            'whole request with --request, as in {"model": ..., "messages": [{"role": "system", "content": "You help '
            'customers of {{shop}}."}, {"role": "user", "content": "{{message}}"}]}. There, text that only looks like '
            "a placeholder goes between {% raw %} and {% endraw %}."
        )


def _is_a_placeholder(text: str) -> bool:
    return is_a_name(re.split(r"[.|\[(]", text.strip("- "))[0].strip())
