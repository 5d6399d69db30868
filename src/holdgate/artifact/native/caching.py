"""Anthropic caches the start of a request only up to a mark, and charges more for what it writes to the cache.

So the mark goes at the end of what all of a version's requests share, and never after a word that one input brought.
"""

from itertools import takewhile

from holdgate.artifact.body import is_system
from holdgate.artifact.format import Document
from holdgate.artifact.version import Version

_KEY = "cache_control"
_BEFORE_MESSAGES = ("tools", "response_format")


def with_cache_mark(request: Document, version: Version) -> Document:
    """A request that says anything of caching itself is left alone."""
    if _speaks_of_caching(request) or any(request.get(key) != version.settings.get(key) for key in _BEFORE_MESSAGES):
        return request
    messages = request["messages"]
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(messages, version.opening, strict=False))))
    if any(map(is_system, messages[shared:])):  # which is sent ahead of all turns
        shared = len(list(takewhile(is_system, messages[:shared])))
    if shared:
        return request | {"messages": _marked(messages, shared - 1)}
    if tools := request.get("tools"):
        return request | {"tools": _marked(tools, len(tools) - 1)}
    return request


def _marked(items: list[Document], index: int) -> list[Document]:
    return [*items[:index], items[index] | {_KEY: {"type": "ephemeral"}}, *items[index + 1 :]]


def _speaks_of_caching(request: Document) -> bool:
    messages = request["messages"]
    parts = (part for message in messages if isinstance(message.get("content"), list) for part in message["content"])
    places = [request, request.get("extra_body"), *(request.get("tools") or ()), *messages, *parts]
    return any(isinstance(place, dict) and _KEY in place for place in places)
