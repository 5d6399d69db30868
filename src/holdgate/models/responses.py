"""The Responses API's replies, read as the chat completions that the gateway counts and judges."""

from collections.abc import Iterator, Sequence
from typing import Any

from holdgate.artifact.native.replies import choice_of_response
from holdgate.models.chunks import Chunks
from holdgate.models.reply import ProviderError

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def whole_response(events: Sequence[Any]) -> Any:
    """The response that a stream ends with."""
    items = []
    for event in events:
        _raise_any_error(event)
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
        if event.get("type") in _LAST_EVENTS:
            return event["response"] | {"output": event["response"].get("output") or items}
    raise ProviderError("ended its stream before the reply was whole")


def as_completion(response: Any) -> dict[str, Any]:
    if response.get("error") or response.get("status") not in (None, "completed", "incomplete"):
        error = ProviderError("failed to reply", str(response.get("error") or response["status"]), 400)
        raise error if error.ending else ProviderError(error.summary, error.detail)  # any other failure may pass
    usage = response.get("usage") or {}
    return {
        "model": response.get("model"),
        "service_tier": response.get("service_tier"),
        "choices": [choice_of_response(response)],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),  # with the reasoning
            "total_tokens": usage.get("total_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        },
    }


def _raise_any_error(event: Any) -> None:
    if event.get("type") == "error" or event.get("error"):
        raise ProviderError("broke off its reply", str(event))


class ResponseChunks(Chunks):
    def __init__(self, *, with_usage: bool) -> None:
        super().__init__(with_usage=with_usage)
        self._ends: list[Any] = []
        self._remarks: set[int] = set()

    def of(self, event: Any) -> Iterator[bytes]:
        _raise_any_error(event)
        match event:
            case {"type": "response.created", "response": response}:
                self.model = response.get("model")
            case {"type": "response.output_item.added", "item": {"type": "function_call"} as item}:
                yield self.call(event["output_index"], item["call_id"], item["name"])
            case {"type": "response.output_item.added", "item": {"phase": "commentary"}}:
                self._remarks.add(event["output_index"])
            case {"type": "response.output_text.delta"} if event.get("output_index") not in self._remarks:
                yield self.delta(content=event["delta"])
            case {"type": "response.refusal.delta"}:
                yield self.delta(refusal=event["delta"])
            case {"type": "response.function_call_arguments.delta"}:
                yield from self.arguments(event["output_index"], event["delta"])
            case {"type": "response.output_item.done", "item": item}:
                self._ends.append(event)
                yield from self.end_of_call(event["output_index"], item.get("arguments", ""))
            case {"type": kind} if kind in _LAST_EVENTS:
                completion = as_completion(whole_response([*self._ends, event]))
                yield from self.end(completion["choices"][0]["finish_reason"], completion["usage"])
