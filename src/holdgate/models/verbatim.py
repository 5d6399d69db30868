"""A request that code wrote with the OpenAI SDK. It goes out as written, and its reply is kept as it came."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from holdgate.artifact.calls import REPLY_LIMITS
from holdgate.models import catalog, responses
from holdgate.models.reply import ProviderError, Reply, read_completion

if TYPE_CHECKING:
    from holdgate.models.endpoint import Endpoint

ApiPath = Literal["/chat/completions", "/responses"]

# These label a call and do not change its reply. Frameworks draw them at random, which would defeat the cache.
_LABELS = ("prompt_cache_key", "safety_identifier", "user", "metadata")
_BYTES_A_TOKEN = 3  # on the dear side, for a stream that was not asked to report its usage


class Verbatim(dict[str, Any]):
    """As a dict it is what the cache and the budget go by. `body` is what is sent."""

    def __init__(self, endpoint: "Endpoint", path: ApiPath, body: dict[str, Any]) -> None:
        self.endpoint, self.path, self.body = endpoint, path, body
        self._choices: int = body.get("n") or 1
        is_limited = self._choices > 1 or any(body.get(key) for key in REPLY_LIMITS)
        limit = catalog.reply_limit(endpoint.model, body) if is_limited else None
        turns = body.get(turns_key := "input" if path == "/responses" else "messages")
        super().__init__(
            path=path,
            messages=turns if isinstance(turns, list) else [turns],
            rest={key: value for key, value in body.items() if key not in (*_LABELS, turns_key)},
            max_tokens=limit and limit * self._choices,
            service_tier=body.get("service_tier"),
        )

    def read(self, data: bytes | bytearray, seconds: float) -> Reply:
        raw = data.decode(errors="replace")
        try:
            reply = read_completion(self._completion_in(raw), seconds)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError):
            raise ProviderError(f"answered with something that is not a reply from {self.path}", raw) from None
        if is_stream(raw) and not reply.input_tokens + reply.output_tokens:
            written = reply.text + "".join(json.dumps(call) for call in reply.tool_calls)
            sent = json.dumps(self.body, ensure_ascii=False)
            reply = replace(reply, input_tokens=_tokens(sent), output_tokens=_tokens(written) * self._choices)
        return replace(reply, raw=raw)

    def _completion_in(self, raw: str) -> Any:
        if self.path == "/responses":
            return responses.as_completion(
                responses.whole_response(_events(raw)) if is_stream(raw) else json.loads(raw)
            )
        completion = _whole_completion(_events(raw), "[DONE]" in raw[-20:]) if is_stream(raw) else json.loads(raw)
        for choice in completion.get("choices") or ():
            if call := (choice.get("message") or {}).get("function_call"):  # the older form, which is no blank reply
                choice["message"]["tool_calls"] = [{"type": "function", "function": call}]
        return completion


def is_stream(raw: str) -> bool:
    return re.match(r"\s*(data|event|id|retry)?:", raw) is not None


def _events(raw: str) -> list[Any]:
    lines = (line[5:].strip() for line in re.split(r"[\r\n]", raw) if line.startswith("data:"))
    return [json.loads(line) for line in lines if line not in ("", "[DONE]")]


def _whole_completion(chunks: Sequence[Any], is_done: bool) -> dict[str, Any]:
    """The first choice of a streamed chat completion."""
    whole: dict[str, Any] = {}
    message: dict[str, Any] = {"content": "", "refusal": ""}
    calls: dict[int, dict[str, str]] = {}
    finish = None
    for chunk in chunks:
        if chunk.get("error"):
            raise ProviderError("broke off its reply", str(chunk["error"]))
        whole |= {key: chunk[key] for key in ("model", "usage", "service_tier") if chunk.get(key)}
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                delta, finish = choice.get("delta") or {}, choice.get("finish_reason") or finish
                for key in message:
                    message[key] += _text_of(delta.get(key) or "")
                older = [{"function": delta["function_call"]}] if delta.get("function_call") else []
                for call in delta.get("tool_calls") or older:
                    called = calls.setdefault(call.get("index") or 0, {"name": "", "arguments": ""})
                    for key in called:
                        called[key] += (call.get("function") or {}).get(key) or ""
    if not (finish or is_done):
        raise ProviderError("ended its stream before the reply was whole")
    message["tool_calls"] = [{"type": "function", "function": each} for each in calls.values()]
    return whole | {"choices": [{"message": message, "finish_reason": finish}]}


def _text_of(content: str | list[dict[str, Any]]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_A_TOKEN)
