"""A native reply as the one choice of a chat completion. The gateway and `prompt.parse` both read it here."""

import json
from typing import Any

from holdgate.artifact.calls import Api
from holdgate.artifact.format import Document
from holdgate.artifact.native.parts import plain
from holdgate.errors import ParseError

_FINISHES = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "length"),
    "refusal": "content_filter",
    "schema_enforcement_failed": "malformed",
    "tool_use": "tool_calls",
}
_FAULTS = {"length": "cut off", "content_filter": "refused", "malformed": "unparseable"}


def finish_of_message(stop_reason: str | None) -> str:
    return _FINISHES.get(stop_reason or "", "stop")


def choice_of_message(reply: Document) -> Document:
    """Thinking blocks are no part of the answer."""
    blocks = [plain(block) for block in reply["content"]]
    calls = [
        _call(block.get("id"), block["name"], json.dumps(block["input"], ensure_ascii=False))
        for block in blocks
        if block["type"] == "tool_use"
    ]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    return {"message": message, "finish_reason": finish_of_message(reply.get("stop_reason"))}


def choice_of_response(reply: Document) -> Document:
    """Neither are reasoning items, nor the remarks that a model makes on its way to the answer."""
    items = [plain(item) for item in reply["output"]]
    said = [item for item in items if item["type"] == "message"]
    final = [item for item in said if item.get("phase") != "commentary"] or said
    parts = [part for item in final for part in item["content"]]
    calls = [
        _call(item.get("call_id"), item.get("name", item["type"]), item.get("arguments", item.get("input", "")))
        for item in items
        if item["type"].endswith("_call")
    ]
    message = {
        "role": "assistant",
        "content": "".join(part["text"] for part in parts if part["type"] == "output_text"),
        "refusal": "".join(part["refusal"] for part in parts if part["type"] == "refusal"),
        "tool_calls": calls,
    }
    finish = "tool_calls" if calls else "stop"
    if any(each.get("status") == "incomplete" for each in (reply, *final)):
        is_filtered = (reply.get("incomplete_details") or {}).get("reason") == "content_filter"
        finish = "content_filter" if is_filtered else "length"
    return {"message": message, "finish_reason": finish}


def _call(identifier: str | None, name: str, arguments: str) -> Document:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def chat_message(api: Api, reply: object) -> object:
    """From a whole reply, or its list of blocks or items. Text and a chat message pass as they are.

    Raises ParseError for a reply that did not finish, however well its beginning parses, as the gate scores it zero.
    """
    key = "content" if api == "messages" else "output"
    whole: Any = {key: reply} if isinstance(reply, list) else plain(reply)
    if not isinstance(whole, dict) or not isinstance(whole.get(key), list) or whole.get("tool_calls"):
        return reply
    if whole.get("error") or whole.get("status") not in (None, "completed", "incomplete"):
        raise ParseError(f"the reply has the status {whole.get('status')}, and no answer")
    try:
        choice = choice_of_message(whole) if api == "messages" else choice_of_response(whole)
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        raise ParseError(f"expected a reply from the {api.title()} API, found {repr(reply)[:80]}") from None
    if fault := "refused" if choice["message"].get("refusal") else _FAULTS.get(choice["finish_reason"]):
        raise ParseError(f"the reply was {fault}")
    return choice["message"]
