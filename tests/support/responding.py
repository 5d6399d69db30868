"""Replies in the Responses API's format, for the simulated provider."""

import json

from support.provider import Raw


def said(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}


def called(name, **arguments):
    return {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": name, "arguments": json.dumps(arguments)}


def events(chunks):
    return Raw(200, "".join(f"data: {json.dumps(each)}\n\n" for each in chunks), {"Content-Type": "text/event-stream"})


def response(request, *output, **changes):
    usage = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": request["model"], "status": "completed"}
    body |= {
        "output": output,
        "usage": usage,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    } | changes
    if not request.get("stream"):
        return Raw(200, body)
    text = "".join(part["text"] for item in output for part in item.get("content", ()))
    deltas = [{"type": "response.output_text.delta", "delta": each} for each in text]
    return events([*deltas, {"type": f"response.{body['status']}", "response": body}])
