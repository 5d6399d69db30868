"""Replies and streams in the shapes of the Messages and Responses APIs, for the simulated provider."""

import json

from support import responding
from support.provider import Raw


def text(words):
    return {"type": "text", "text": words}


def tool_use(name, **arguments):
    return {"type": "tool_use", "id": "toolu_1", "name": name, "input": arguments}


THINKING = {"type": "thinking", "thinking": "It could be anything.", "signature": "c2ln"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "It could be anything."}]}


def message(request, *blocks, **changes):
    stop = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": [*blocks]}
    body |= {"stop_reason": stop, "usage": {"input_tokens": 100, "output_tokens": 5}} | changes
    return responding.events(_events_of_message(body)) if request.get("stream") else Raw(200, body)


def _events_of_message(body):
    yield {"type": "message_start", "message": body | {"content": [], "usage": body["usage"] | {"output_tokens": 1}}}
    for index, block in enumerate(body["content"]):
        key, kind, whole = {
            "text": ("text", "text_delta", block.get("text")),
            "thinking": ("thinking", "thinking_delta", block.get("thinking")),
            "tool_use": ("partial_json", "input_json_delta", json.dumps(block["input"]) if block.get("input") else ""),
        }[block["type"]]
        empty = {"input": {}} if block["type"] == "tool_use" else {key: ""}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: c}} for c in whole)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def response(request, *items, **changes):
    whole = responding.response({"model": request["model"]}, *items, **changes)
    whole.body["output"] = [*items]
    return responding.events(_events_of_response(whole.body)) if request.get("stream") else whole


def _events_of_response(body):
    yield {"type": "response.created", "response": body | {"output": [], "status": "in_progress"}}
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        kind = "function_call_arguments" if item["type"] == "function_call" else "output_text"
        whole = item.get("arguments") or "".join(part["text"] for part in item.get("content", ()))
        yield from ({"type": f"response.{kind}.delta", "output_index": index, "delta": each} for each in whole)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def reply(request, words="", calls=()):
    """In the shape that the request has, after some thinking."""
    if "input" in request:
        called = [responding.called(call["name"], **call["arguments"]) for call in calls]
        return response(request, REASONING, *([responding.said(words)] if words else []), *called)
    used = [tool_use(call["name"], **call["arguments"]) for call in calls]
    return message(request, THINKING, *([text(words)] if words else []), *used)


def words_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def as_chat(request):
    """Its text alone, for the simulated models that read chat requests."""
    system = request.get("system") or request.get("instructions") or ""
    turns = [turn for turn in request.get("input") or request["messages"] if "role" in turn]
    turns = [{"role": "system", "content": system}, *turns] if system else turns
    return request | {"messages": [{"role": turn["role"], "content": words_of(turn["content"])} for turn in turns]}
