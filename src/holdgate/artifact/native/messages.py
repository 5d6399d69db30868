"""A chat request as a body for Anthropic's Messages API. Blocks and tools that are in its shape already pass as is."""

import re
from typing import Any

from holdgate.artifact.body import is_system
from holdgate.artifact.format import Document
from holdgate.artifact.native.parts import image_of, only, parameters_of, parts_of, take_limit
from holdgate.artifact.native.schemas import closed
from holdgate.artifact.reading import read_call
from holdgate.artifact.version import Message

# Those that Anthropic's client takes. It has none for `temperature`, which therefore goes under `extra_body`.
KEYWORDS = frozenset(
    """model messages system max_tokens tools tool_choice output_config thinking stop_sequences metadata service_tier
    cache_control""".split()  # noqa: SIM905 - a list would take a line for each
)
_LACKING = ("top_logprobs", "verbosity", "store", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options")
_DEFAULT_LIMIT = 4096  # the API needs one, and every Claude model allows this
_BLANK = "(empty)"  # the API refuses a turn with no words
_CHOICES = {"auto": "auto", "none": "none", "required": "any", "any": "any"}


def body_of(request: Document) -> Document:
    body = parameters_of(request, _LACKING)
    body["max_tokens"] = take_limit(body) or default_limit(body)
    if stop := body.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    for key in ("user", "safety_identifier"):
        if key in body:
            body["metadata"] = body.get("metadata", {}) | {"user_id": body.pop(key)}
    if config := body.pop("output_config", {}) | _take_output_config(body):
        body["output_config"] = config
    tools = _take_tools(body)
    return body | tools | _system(request["messages"]) | {"messages": _turns(request["messages"])}


def default_limit(request: Document) -> int:
    """Thinking counts against the limit, so its budget comes on top."""
    match request | request.get("extra_body", {}):
        case {"thinking": {"budget_tokens": int(budget)}}:
            return budget + _DEFAULT_LIMIT
    return _DEFAULT_LIMIT


def _take_output_config(body: Document) -> Document:
    config = {"effort": body.pop("reasoning_effort")} if "reasoning_effort" in body else {}
    match body.pop("response_format", None):
        case {"json_schema": {"schema": schema}}:
            config["format"] = {"type": "json_schema", "schema": closed(schema)}
    return config


def _take_tools(body: Document) -> Document:
    tools, choice = body.pop("tools", None), _choice(body.pop("tool_choice", None))
    if body.pop("parallel_tool_calls", True) is False and choice != {"type": "none"}:
        choice = (choice or {"type": "auto"}) | {"disable_parallel_tool_use": True}
    return {"tools": [*map(_tool, tools)]} | ({"tool_choice": choice} if choice else {}) if tools else {}


def _tool(tool: Document) -> Document:
    if not (function := tool.get("function")):
        return tool
    schema = {"type": "object", **(function.get("parameters") or {"properties": {}})}
    form = {"input_schema": closed(schema), "strict": True} if function.get("strict") else {"input_schema": schema}
    return only(function, "name", "description") | form | only(tool, "cache_control")


def _choice(choice: Any) -> Document | None:
    match choice:
        case str():
            return {"type": _CHOICES[choice]}
        case {"function": {"name": name}}:
            return {"type": "tool", "name": name}
        case {"type": "allowed_tools"}:
            raise ValueError("`tool_choice` cannot be `allowed_tools` there, so list only those tools")
    return choice or None


def _system(messages: list[Message]) -> Document:
    """From every system turn, as most models take none among the others."""
    blocks = [block for message in messages if is_system(message) for block in _marked(_blocks(message), message)]
    return {"system": _briefly(blocks)} if blocks else {}


def _turns(messages: list[Message]) -> list[Message]:
    """Turns of one role are joined, since all the results of a turn's calls must be in the next."""
    turns: list[tuple[str, list[Document]]] = []
    for message in messages:
        if is_system(message):
            continue
        role, blocks = message["role"], _blocks(message)
        if role == "tool":
            result = {"type": "tool_result", "tool_use_id": _identifier(message["tool_call_id"])}
            role, blocks = "user", [result | ({"content": _briefly(blocks)} if blocks else {})]
        blocks += map(_tool_use, message.get("tool_calls") or ())
        blocks = _marked(blocks or [{"type": "text", "text": message.get("refusal") or _BLANK}], message)
        if turns and turns[-1][0] == role:
            turns[-1][1].extend(blocks)
        else:
            turns.append((role, blocks))
    if not turns:
        raise ValueError("it needs a user's message beside the system text")
    return [{"role": role, "content": _briefly(blocks)} for role, blocks in turns]


def _blocks(message: Message) -> list[Document]:
    blocks = map(_block, parts_of(message.get("content")))
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _block(part: Document) -> Document:
    match part:
        case {"type": "image_url"}:
            block = {"type": "image", "source": _source(image_of(part)["url"])}
        case {"type": "file", "file": {"file_data": str(data)} as file}:
            block = {"type": "document", "source": _source(data)} | only({"title": file.get("filename")}, "title")
        case {"type": "refusal"}:
            block = {"type": "text", "text": part["refusal"]}
        case {"type": "file" | "input_audio" as kind}:
            raise ValueError(f"a part of the type {kind} can be sent there only if it is a file with `file_data`")
        case _:
            return part
    return block | only(part, "cache_control")


def _source(url: str) -> Document:
    if url[:5].lower() != "data:":
        return {"type": "url", "url": url}
    header, _, data = url[5:].partition(",")
    if not header.lower().endswith(";base64"):
        raise ValueError("a data URL must be in base64")
    media_type = header.partition(";")[0].lower().replace("image/jpg", "image/jpeg")
    return {"type": "base64", "media_type": media_type, "data": data}


def _tool_use(given: Document) -> Document:
    call = read_call(given)
    return {"type": "tool_use", "id": _identifier(given["id"]), "name": call["name"], "input": call["arguments"]}


def _identifier(given: str) -> str:
    """A conversation may have begun at a provider whose ids have other characters."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", given)


def _marked(blocks: list[Document], message: Message) -> list[Document]:
    return [*blocks[:-1], blocks[-1] | only(message, "cache_control")] if blocks else []


def _briefly(blocks: list[Document]) -> str | list[Document]:
    is_bare_text = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
    return blocks[0]["text"] if is_bare_text else blocks
