"""What comes back from a model, and the ways in which nothing does."""

import json
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from holdgate.artifact.outputs import Values, after_thinking
from holdgate.artifact.version import Version
from holdgate.errors import ParseError, UnavailableError

Ending = Literal["complete", "cut_off", "refused", "unparseable"]  # the last, if the provider itself could not read it
# Providers share no error codes, so their words are all that there is to go by. A row is blamed only by a phrase
# that means nothing else: "context" or "policy" alone is as often a proxy's word for its own trouble.
_TOO_LONG = re.compile(
    r"context ?(length|window|size|limit)|token count|(prompt|input|model) length|too many (input )?tokens"
    r"|(prompt|input|message|string|text|content|request|payload|entity)s? (is |are |was )?too (long|large)"
    r"|reduce the length"
)
_FILTERED = re.compile(
    r"(content|safety|usage|management|responsible ?ai|bio) ?(filter|polic)|against our polic|flagged|moderation"
    r"|safety (system|setting|reason)|(was|been) filtered|(blocked|filtered) (by|for|due to) safety"
)
_BAD_IMAGE = re.compile(
    r"invalid image|unsupported image|image parse error|(could not|unable to) process (the |input )?image"
    r"|image (size |dimensions? )?exceeds?|error while downloading|unable to download the file"
    r"|invalid base64 image|image (file )?too (large|small)|empty image file|failed to download image"
)
# Some providers read the model's tool calls or JSON themselves, and answer with an error if they are broken.
_MALFORMED = re.compile(
    r"tool use failed|json validate failed|malformed function call"
    r"|model produced output that does not match"
)
_OUTAGE = re.compile(
    r"deadline|timed? ?out|(took|taking) too long|context cancell?ed|overload|unavailable|at capacity|is busy"
    r"|temporar|connection (reset|refused|closed|error)|bad gateway|internal (server )?error"
)
_ON_THE_WAY = re.compile(r"upstream|proxy|gateway|backend|polic(y|ies)|try again|retry")
_SETTINGS = re.compile(r"rate limit|invalid schema|max tokens is too large")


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
    cache_read_tokens: int = 0  # of the input tokens, those that the provider read from its prefix cache
    cache_write_tokens: int = 0  # and those that it wrote there
    tier: str = ""  # the service tier that it is billed at
    raw: str = ""  # the provider's very words, for code that reads them itself
    cost: float | None = None  # in dollars, where it is not all at the price of the version's model; inf if unknown

    @property
    def is_blank(self) -> bool:
        """Empty or refused, which can be the doing of the prompt or of the provider."""
        return self.ending == "refused" or (self.ending == "complete" and not (self.text.strip() or self.tool_calls))

    @property
    def lacks_usage(self) -> bool:
        """Something was written, and the provider did not say how many tokens it read or wrote."""
        return bool(self.text.strip() or self.tool_calls) and min(self.input_tokens, self.output_tokens) <= 0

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

    @property
    def message(self) -> dict[str, Any]:
        """In OpenAI's format."""
        if not self.tool_calls:
            return {"role": "assistant", "content": self.text}
        return {"role": "assistant", "content": self.text or None, "tool_calls": list(self.tool_calls)}

    def parsed_by(self, version: Version) -> Values:
        return version.parse(self.whole_message())

    def whole_message(self) -> str | dict[str, Any]:
        text = self.whole_text()
        return self.message if self.tool_calls else text


class ProviderError(UnavailableError):
    """A call failed. `detail` is the provider's own text, which may quote the request."""

    code = "provider"

    def __init__(self, summary: str, detail: str = "", status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(f"{summary}: {detail}" if detail else summary)
        self.summary, self.detail, self.status, self.retry_after = summary, detail, status, retry_after

    @property
    def may_pass(self) -> bool:
        """Whether the same request could succeed later."""
        if "insufficient quota" in self._words:
            return False
        if self.status in (400, 422):  # which is how some proxies report their own failures
            return bool(_OUTAGE.search(self._words) or _ON_THE_WAY.search(self._words))
        if self.status in (403, 413):
            return bool(_OUTAGE.search(self._words))
        return self.status in (0, 408, 409, 429, 499) or self.status >= 500

    @property
    def is_throttled(self) -> bool:
        """Told to slow down, so the provider did no work and bills none."""
        return self.status in (429, 529)

    @property
    def ending(self) -> Ending | None:
        """What became of this one row, if the fault lies with it and not with the provider or the settings."""
        words = self._words
        if self.status in (400, 422, 500) and _MALFORMED.search(words):  # first, as it quotes what the model wrote
            return "unparseable"
        if _OUTAGE.search(words) or _SETTINGS.search(words):
            return None
        if self.status == 400 and "could not finish the message" in words:
            return "cut_off"
        if self.status in (400, 422) and any(each.search(words) for each in (_TOO_LONG, _FILTERED, _BAD_IMAGE)):
            return "refused"
        if self.status == 413 or (self.status == 403 and ("flagged" in words or "moderation" in words)):
            return "refused"
        return None

    @property
    def _words(self) -> str:
        return self.detail.lower().replace("_", " ")


class BudgetSpentError(UnavailableError):
    """A cap was reached, so the request was never sent."""

    code = "budget"


def completion_of(reply: Reply) -> dict[str, Any]:
    """A reply as a chat completion in the OpenAI format."""
    finish = {"cut_off": "length", "refused": "content_filter"}.get(
        reply.ending, "tool_calls" if reply.tool_calls else "stop"
    )
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    return {
        "id": f"chatcmpl-{os.urandom(8).hex()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": reply.model,
        "choices": [{"index": 0, "message": reply.message, "finish_reason": finish}],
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
        details = usage.get("prompt_tokens_details") or {}
        reasoning = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
        if reasoning > written:  # so it was counted apart
            written += reasoning
        return Reply(
            _whole_characters(text),
            "refused" if message.get("refusal") else ending,
            str(body.get("model")),
            sent,
            max(written, total - sent),  # some providers count reasoning only in the total
            seconds,
            [_in_openai_shape(call) for call in message.get("tool_calls") or ()],
            cache_read_tokens=int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
            cache_write_tokens=int(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0),
            tier=str(body.get("service_tier") or usage.get("service_tier") or ""),
        )
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError):
        raise ProviderError("answered with something that is not a chat completion", str(body)) from None


def _whole_characters(text: str) -> str:
    return str.encode(text, errors="replace").decode()


def _in_openai_shape(call: dict[str, Any]) -> dict[str, Any]:
    """Whether the arguments are JSON is for the parser to say: that is the model's doing, and not the provider's."""
    if not isinstance(function := call.get("function"), dict):
        return call
    given = function.get("arguments")
    arguments = given if isinstance(given, str) else json.dumps({} if given is None else given)
    return call | {
        "id": call.get("id") or f"call_{os.urandom(12).hex()}",
        "type": "function",
        "function": {"name": _whole_characters(function.get("name") or ""), "arguments": _whole_characters(arguments)},
    }


def _ending_of(choice: dict[str, Any]) -> Ending:
    finish = str(choice.get("finish_reason"))
    if finish.startswith("content_filter"):
        return "refused"
    if finish.endswith("length"):
        return "cut_off"
    # litellm says `stop` for a reason that it does not know, and keeps the provider's own beside it.
    native = str((choice.get("provider_specific_fields") or {}).get("native_finish_reason", finish))
    if "malformed" in native.lower():
        return "unparseable"
    if any(word in native.lower() for word in ("error", "abort", "insufficient")):
        raise ProviderError("broke off its reply", native)
    return "complete"
