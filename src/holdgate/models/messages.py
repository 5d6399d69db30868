"""The replies of Anthropic's Messages API, read as the chat completions that the gateway counts and judges."""

from collections.abc import Iterator
from typing import Any

from holdgate.artifact.native.replies import choice_of_message, finish_of_message
from holdgate.models.chunks import Chunks
from holdgate.models.reply import ProviderError

_STATUSES = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}


def as_completion(message: Any) -> dict[str, Any]:
    _raise_any_error(message)
    usage = _usage(message.get("usage") or {})
    return {"model": message.get("model"), "choices": [choice_of_message(message)], "usage": usage}


def _raise_any_error(body: Any) -> None:
    """One that comes once the reply has begun has no HTTP status of its own."""
    if body.get("type") == "error":
        raise ProviderError("broke off its reply", str(body["error"]), _STATUSES.get(body["error"].get("type"), 0))


def _usage(usage: dict[str, Any]) -> dict[str, Any]:
    """Anthropic's input tokens leave out those of the cache. Its output tokens include the thinking."""
    fresh, read, stored, written = (
        usage.get(f"{kind}_tokens") or 0 for kind in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    return {
        "prompt_tokens": fresh + read + stored,
        "completion_tokens": written,
        "total_tokens": fresh + read + stored + written,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": stored},
        "service_tier": usage.get("service_tier"),
    }


class MessageChunks(Chunks):
    def __init__(self, *, with_usage: bool) -> None:
        super().__init__(with_usage=with_usage)
        self._usage: dict[str, Any] = {}
        self._stop_reason: str | None = None

    def of(self, event: Any) -> Iterator[bytes]:
        _raise_any_error(event)
        match event:
            case {"type": "message_start", "message": message}:
                self.model, self._usage = message.get("model"), message.get("usage") or {}
            case {"type": "content_block_start", "content_block": {"type": "tool_use"} as block}:
                yield self.call(event["index"], block["id"], block["name"])
            case {"delta": {"type": "text_delta", "text": text}}:
                yield self.delta(content=text)
            case {"delta": {"type": "input_json_delta", "partial_json": text}}:
                yield from self.arguments(event["index"], text)
            case {"type": "content_block_stop"}:
                yield from self.end_of_call(event["index"], "{}")
            case {"type": "message_delta", "delta": delta}:
                self._stop_reason = delta.get("stop_reason")
                self._usage |= {key: count for key, count in (event.get("usage") or {}).items() if count}
            case {"type": "message_stop"}:
                if (finish := finish_of_message(self._stop_reason)) == "malformed":
                    raise ProviderError("could not read what the model wrote", status=200)
                yield from self.end(finish, _usage(self._usage))
