"""The Responses API's replies, read as the chat completions that the gateway counts and judges."""

from collections.abc import Sequence
from typing import Any

from holdgate.models.reply import ProviderError

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_FINISHES = {"max_output_tokens": "length", "content_filter": "content_filter"}


def whole_response(events: Sequence[Any]) -> Any:
    """The response that a stream ends with."""
    items = []
    for event in events:
        if event.get("type") == "error" or event.get("error"):
            raise ProviderError("broke off its reply", str(event))
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
        if event.get("type") in _LAST_EVENTS:
            return event["response"] | {"output": event["response"].get("output") or items}
    raise ProviderError("ended its stream before the reply was whole")


def as_completion(response: Any) -> dict[str, Any]:
    if response.get("error") or response.get("status") not in (None, "completed", "incomplete"):
        error = ProviderError("failed to reply", str(response.get("error") or response["status"]), 400)
        raise error if error.ending else ProviderError(error.summary, error.detail)  # any other failure may pass
    items, usage = response["output"], response.get("usage") or {}
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    calls = [
        {"id": item.get("call_id"), "type": "function", "function": _called(item)}
        for item in items
        if item["type"].endswith("_call")
    ]
    message = {
        "content": "".join(part["text"] for part in parts if part["type"] == "output_text"),
        "refusal": "".join(part["refusal"] for part in parts if part["type"] == "refusal"),
        "tool_calls": calls,
    }
    reason = (response.get("incomplete_details") or {}).get("reason", "")
    finish = _FINISHES.get(reason, "length") if response.get("status") == "incomplete" else "stop"
    return {
        "model": response.get("model"),
        "service_tier": response.get("service_tier"),
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "total_tokens": usage.get("total_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
        },
    }


def _called(item: dict[str, Any]) -> dict[str, Any]:
    return {"name": item.get("name", item["type"]), "arguments": item.get("arguments", item.get("input", ""))}
