"""What comes back from a model, and the ways in which nothing does."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from holdgate.artifact.outputs import Values, after_thinking
from holdgate.artifact.version import Version
from holdgate.errors import ParseError, UnavailableError

Ending = Literal["complete", "cut_off", "refused"]
# Providers share no error codes, so their words are all that there is to go by.
_TOO_LONG = ("context", "too long", "too large", "token count", "prompt length")
_FILTERED = ("filter", "policy", "safety", "flagged", "moderation")
_NOT_THE_ROW = ("rate limit", "invalid schema", "max tokens is too large")


@dataclass(frozen=True)
class Reply:
    text: str
    ending: Ending = "complete"
    model: str = ""  # as the provider reported it
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    tool_calls: Sequence[dict[str, Any]] = ()
    error: str = ""  # if the provider answered with one in place of a reply; it may quote the request

    @property
    def is_blank(self) -> bool:
        """Empty or refused, which can be the doing of the prompt or of the provider."""
        return self.ending == "refused" or (self.ending == "complete" and not (self.text.strip() or self.tool_calls))

    @property
    def fault(self) -> str | None:
        """Why there is no answer at all, right or wrong."""
        if self.ending == "refused":
            return self.error or "the provider refused it"
        if self.ending == "cut_off" and not after_thinking(self.text):
            return "the reply was cut off before any answer, so raise the model's limit on tokens under `params`"
        return None

    def whole_text(self) -> str:
        """Raises ParseError for a reply that did not finish, however well its beginning parses."""
        if self.ending != "complete":
            raise ParseError(f"the reply was {self.ending.replace('_', ' ')}")
        return self.text

    def parsed_by(self, version: Version) -> Values:
        return version.parse(self.whole_text())


class ProviderError(UnavailableError):
    """A call failed. `detail` is the provider's own text, which may quote the request."""

    code = "provider"

    def __init__(self, summary: str, detail: str = "", status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(f"{summary}: {detail}" if detail else summary)
        self.summary, self.detail, self.status, self.retry_after = summary, detail, status, retry_after

    @property
    def may_pass(self) -> bool:
        """Whether the same request could succeed later."""
        is_unpaid = "insufficient_quota" in self.detail
        return not is_unpaid and (self.status in (0, 408, 409, 429) or self.status >= 500)

    @property
    def ending(self) -> Ending | None:
        """What became of this one row, if the fault lies with it and not with the provider or the settings."""
        detail = self.detail.lower().replace("_", " ")
        if any(cause in detail for cause in _NOT_THE_ROW):
            return None
        if self.status == 400 and "could not finish the message" in detail:
            return "cut_off"
        causes = {400: _TOO_LONG + _FILTERED, 422: _TOO_LONG + _FILTERED, 403: ("flagged", "moderation")}
        return "refused" if self.status == 413 or any(each in detail for each in causes.get(self.status, ())) else None


class BudgetSpentError(UnavailableError):
    """A cap was reached, so the request was never sent."""

    code = "budget"


def completion_of(reply: Reply) -> dict[str, Any]:
    """A reply as a chat completion in the OpenAI format."""
    message = {"role": "assistant", "content": reply.text} | (
        {"tool_calls": reply.tool_calls} if reply.tool_calls else {}
    )
    finish = {"cut_off": "length", "refused": "content_filter"}.get(
        reply.ending, "tool_calls" if reply.tool_calls else "stop"
    )
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    return {
        "id": f"chatcmpl-{os.urandom(8).hex()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": reply.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


def read_completion(body: Any, seconds: float) -> Reply:
    """A reply from a chat completion in the OpenAI format."""
    try:
        if isinstance(error := body.get("error"), dict) and isinstance(error.get("code"), int):  # as OpenRouter does
            raise ProviderError(f"answered with error {error['code']}", str(error), error["code"])
        choice, usage = body["choices"][0], body.get("usage") or {}
        ending = _ending_of(choice)
        message = (choice.get("message") or {}) if ending == "refused" else choice["message"]
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        sent, written, total = (int(usage.get(f"{kind}_tokens") or 0) for kind in ("prompt", "completion", "total"))
        return Reply(
            str.encode(text, errors="replace").decode(),
            "refused" if message.get("refusal") else ending,
            str(body.get("model")),
            sent,
            max(written, total - sent),  # some providers count reasoning only in the total
            seconds,
            list(message.get("tool_calls") or ()),
        )
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError):
        raise ProviderError("answered with something that is not a chat completion", str(body)) from None


def _ending_of(choice: dict[str, Any]) -> Ending:
    finish = str(choice.get("finish_reason"))
    if finish.startswith("content_filter"):
        return "refused"
    if finish.endswith("length"):
        return "cut_off"
    # litellm says `stop` for a reason that it does not know, and keeps the provider's own beside it.
    native = str((choice.get("provider_specific_fields") or {}).get("native_finish_reason", finish))
    if any(word in native.lower() for word in ("error", "abort", "insufficient")):
        raise ProviderError("broke off its reply", native)
    return "complete"
