"""A chat request as a body for OpenAI's Responses API. Items and tools that are in its shape already pass as is."""

from collections.abc import Iterator
from typing import Any

from holdgate.artifact.format import Document
from holdgate.artifact.native.parts import image_of, only, parameters_of, parts_of, take_limit
from holdgate.artifact.outputs import as_text
from holdgate.artifact.version import Message

KEYWORDS = frozenset(
    """model input instructions max_output_tokens tools tool_choice parallel_tool_calls text reasoning include store
    temperature top_p top_logprobs truncation metadata user safety_identifier service_tier prompt_cache_key
    prompt_cache_retention""".split()  # noqa: SIM905 - a list would take a line for each
)
# The last four rest on state that the provider keeps, which no version holds.
_LACKING = ("stop", "previous_response_id", "conversation", "prompt", "background")
_ITEMS = ("reasoning", "function_call", "function_call_output")  # of a conversation, beside its messages


def body_of(request: Document) -> Document:
    body = parameters_of(request, _LACKING)
    if limit := take_limit(body):
        body["max_output_tokens"] = limit
    if "reasoning_effort" in body:
        body["reasoning"] = body.get("reasoning", {}) | {"effort": body.pop("reasoning_effort")}
    if text := body.pop("text", {}) | _take_text(body):
        body["text"] = text
    if "tools" in body:
        body["tools"] = [*map(_tool, body["tools"])]
    if "tool_choice" in body:
        body["tool_choice"] = _choice(body["tool_choice"])
    match messages := request["messages"]:
        case [{"role": "system", "content": str(instructions)}, _, *_]:
            body["instructions"], messages = instructions, messages[1:]
    # Unlike a chat completion, a response is kept by the provider unless it is told otherwise.
    return body | {"store": False, "input": [item for message in messages for item in _items(message)]}


def as_turn(item: object) -> object:
    """An item that is no message, inside one, so that it can be among the earlier turns of a chat request."""
    return {"role": "assistant", "content": [item]} if isinstance(item, dict) and item.get("type") in _ITEMS else item


def _take_text(body: Document) -> Document:
    text = {"verbosity": body.pop("verbosity")} if "verbosity" in body else {}
    match body.pop("response_format", None):
        case {"json_schema": dict(schema)}:
            text["format"] = {"type": "json_schema", "name": "answer", "strict": False, **schema}
        case dict(form):
            text["format"] = form
    return text


def _tool(tool: Document) -> Document:
    if not (function := tool.get("function")):
        return tool
    # Left out, `strict` is off in a chat request and on here.
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    return {"type": "function", **function, "parameters": parameters, "strict": bool(function.get("strict"))}


def _choice(choice: Any) -> Any:
    match choice:
        case "any":
            return "required"
        case {"function": {"name": name}}:
            return {"type": "function", "name": name}
        case {"allowed_tools": {"mode": mode, "tools": tools}}:
            return {"type": "allowed_tools", "mode": mode, "tools": [*map(_choice, tools)]}
    return choice


def _items(message: Message) -> Iterator[Document]:
    role, content, calls = message["role"], message.get("content"), message.get("tool_calls") or ()
    if message.get("type") == "message":
        yield message
    elif role != "assistant":
        given = content if isinstance(content, str) else [*map(_part, parts_of(content))]
        if role == "tool":
            yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": given}
        else:
            yield {"role": role, "content": given}
    elif (parts := parts_of(content)) and parts[0]["type"] in _ITEMS:
        yield from parts
    elif parts or not calls:
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        yield {"role": role, "content": text or message.get("refusal") or ""}
    for call in calls:
        name, arguments = call["function"]["name"], as_text(call["function"].get("arguments") or {})
        yield {"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments}


def _part(part: Document) -> Document:
    match part["type"]:
        case "text":
            return {"type": "input_text", "text": part["text"]} | only(part, "prompt_cache_breakpoint")
        case "image_url":
            image = image_of(part)
            return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail") or "auto"}
        case "file":
            return {"type": "input_file", **part["file"]}
    return part
