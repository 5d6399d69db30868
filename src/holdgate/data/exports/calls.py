"""A logged request and its reply, put into the form of OpenAI's chat API."""

from typing import Any

from holdgate.artifact.inputs import is_message
from holdgate.artifact.outputs import as_text, is_blank
from holdgate.data.paths import structure_in

Call = dict[str, Any]  # a request's body
Reply = dict[str, Any]  # an assistant's message

# What shapes an answer. A log's other keys, such as `user`, `stream` or a header, belong to one call or are secret.
SETTINGS = (
    *("model", "temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop", "seed", "logit_bias"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "verbosity"),
    *("response_format", "tools", "tool_choice", "parallel_tool_calls"),
)
_OTHER_NAMES = {"stop_sequences": "stop", "max_output_tokens": "max_tokens"}
_TEXT_PARTS = ("input_text", "output_text")
_UNREAD_PARTS = ("tool_use", "tool_result", "image", "document", "thinking", "input_image", "input_file")
_CUT_OFF = ("length", "content_filter", "max_tokens", "refusal", "incomplete", "failed")


def call_in(given: Any) -> Call | None:
    """From a list of messages, or a body for the Chat, Messages or Responses API. None for anything else."""
    given = structure_in(given)
    body = {"messages": given} if isinstance(given, list) else given if isinstance(given, dict) else {}
    turns = structure_in(body.get("messages"))
    if turns is None and "input" in body and "model" in body and "embed" not in str(body["model"]):
        turns = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    if not isinstance(turns, list) or not turns or not all(map(is_message, turns)):
        return None
    if system := body.get("system") or body.get("instructions"):
        turns = [{"role": "system", "content": _text_of(system)}, *turns]
    call = settings_in(body) | {"messages": [_turn(turn) for turn in turns]}
    match body.get("text"):
        case {"format": {"type": "json_schema", **described}}:
            call["response_format"] = {"type": "json_schema", "json_schema": described}
        case {"format": {"type": "json_object"} as form}:
            call["response_format"] = form
    return call


def settings_in(body: dict[str, Any]) -> Call:
    found = {_OTHER_NAMES.get(key, key): value for key, value in body.items() if not is_blank(value)}
    settings = {key: structure_in(found[key]) for key in SETTINGS if key in found and found[key] != []}
    if isinstance(settings.get("tools"), list):
        settings["tools"] = [_tool(each) for each in settings["tools"]]
    match settings.get("tool_choice"):
        case {"name": name}:
            settings["tool_choice"] = {"type": "function", "function": {"name": name}}
        case {"type": "auto" | "none" | "any" as kind}:
            settings["tool_choice"] = "required" if kind == "any" else kind
    return settings


def _tool(tool: Any) -> Any:
    if not isinstance(tool, dict) or "name" not in tool or tool.get("type", "function") not in ("function", "custom"):
        return tool
    named = {"parameters" if key == "input_schema" else key: value for key, value in tool.items()}
    keys = ("name", "description", "parameters", "strict")
    return {"type": "function", "function": {key: named[key] for key in keys if key in named}}


def _turn(turn: dict[str, Any]) -> dict[str, Any]:
    """Without the empty keys that an SDK's objects and Parquet add."""
    turn = {key: value for key, value in turn.items() if key == "content" or value not in (None, [])}
    if isinstance(parts := turn.get("content"), list):
        if unread := [part["type"] for part in parts if part["type"] in _UNREAD_PARTS]:
            raise ValueError(f"a turn has a part of the type {unread[0]}, which is read only in OpenAI's chat form")
        turn["content"] = [
            {"type": "text", "text": part["text"]} if part["type"] in _TEXT_PARTS else part for part in parts
        ]
    return turn


def _text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def reply_in(given: Any) -> Reply | None:
    """From a whole response, its message, or whatever a function gave. None if there is no finished answer."""
    match response := structure_in(given):
        case {"error": error} if error:
            return None
        case {"choices": [{"message": message} as choice, *_]}:
            return None if choice.get("finish_reason") in _CUT_OFF else reply_in(message)
        case {"status_code": _, "body": body}:
            return reply_in(body)
        case {"object": "response", "output": list(items)}:
            return None if response.get("status") in _CUT_OFF else _from_parts(items)
        case {"role": "assistant", "content": list(parts)} if not response.get("tool_calls"):
            return None if response.get("stop_reason") in _CUT_OFF else _from_parts(parts)
        case {"role": "assistant"}:
            return _reply(response.get("content"), response.get("tool_calls"))
        case [{"role": "assistant"} as message] | {"messages": [*_, {"role": "assistant"} as message]}:
            return reply_in(message)
    return None if given is None else _reply(as_text(given), None)


def _from_parts(parts: list[Any]) -> Reply | None:
    calls = [part for part in parts if part.get("type") in ("tool_use", "function_call")]
    texts = [_text_of(part["content"]) if part.get("type") == "message" else "" for part in parts]
    return _reply("".join(texts) or _text_of(parts), calls)


def _reply(content: Any, calls: Any) -> Reply | None:
    if is_blank(content) and not calls:
        return None
    return {"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {})
