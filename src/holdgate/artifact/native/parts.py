"""What both translations read of a chat request. Each raises ValueError for what it cannot use."""

from collections.abc import Collection
from typing import Any

from holdgate.artifact.calls import REPLY_LIMITS
from holdgate.artifact.format import Document

_CHAT_ONLY = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "prediction")
_NO_EFFECT = ("n", "modalities", "stream", "stream_options")  # on the one reply in text that a request may ask for
_SET_BY_HOLDGATE = ("system", "instructions", "input")


def parameters_of(request: Document, lacking: Collection[str]) -> Document:
    """All but the model and messages. A parameter that the API is `lacking` is refused, unless it does nothing."""
    given = request | request.get("extra_body", {})
    parameters = {}
    for key, value in given.items():
        if value is None or key in ("model", "messages", "extra_body", *_NO_EFFECT):
            continue
        if key in _SET_BY_HOLDGATE:
            raise ValueError(f"`{key}` is made from the prompt, so it cannot be a parameter")
        if key not in _CHAT_ONLY and key not in lacking:
            parameters[key] = value
        elif value or key == "seed":
            raise ValueError(f"`{key}` cannot be sent there, so take it out")
    return parameters


def take_limit(parameters: Document) -> Any:
    """The limit on a reply's tokens, however it is spelt."""
    return max((parameters.pop(key) for key in REPLY_LIMITS & parameters.keys()), default=None)


def parts_of(content: object) -> list[Document]:
    if isinstance(content, str | None):
        return [{"type": "text", "text": content}] if content else []
    parts: list[Any] = content if isinstance(content, list) else [content]
    if not all(isinstance(part, dict) and "type" in part for part in parts):
        raise ValueError("a message's content must be text, or a list of parts that each have a `type`")
    return parts


def plain(value: Any) -> Any:
    """An SDK's object as the SDK would send it again."""
    return value.model_dump(mode="json", exclude_unset=True, by_alias=True) if hasattr(value, "model_dump") else value


def only(document: Document, *keys: str) -> Document:
    return {key: document[key] for key in keys if document.get(key) is not None}


def image_of(part: Document) -> Document:
    return part["image_url"] if isinstance(part["image_url"], dict) else {"url": part["image_url"]}
