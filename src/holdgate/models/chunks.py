"""Writes the events of a native stream as the chunks of a chat completion, which is what `serve` speaks."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

DONE = b"[DONE]"


class Chunks(ABC):
    """For one reply. A call is known by its place among the reply's blocks or items."""

    def __init__(self, *, with_usage: bool) -> None:
        self.model: str | None = None
        self._with_usage = with_usage
        self._head = {"id": f"chatcmpl-{os.urandom(8).hex()}", "object": "chat.completion.chunk"}
        self._created = int(time.time())
        self._opening = {"role": "assistant"}
        self._calls: list[int] = []
        self._with_arguments: set[int] = set()

    @abstractmethod
    def of(self, event: Any) -> Iterator[bytes]:
        """The chunks that one event makes. The last of a whole reply is DONE."""

    def delta(self, finish: str | None = None, **delta: Any) -> bytes:
        opening, self._opening = self._opening, {}
        return self._chunk(choices=[{"index": 0, "delta": opening | delta, "finish_reason": finish}])

    def call(self, place: int, identifier: str, name: str) -> bytes:
        self._calls.append(place)
        call = {"id": identifier, "type": "function", "function": {"name": name, "arguments": ""}}
        return self.delta(tool_calls=[{"index": len(self._calls) - 1, **call}])

    def arguments(self, place: int, text: str) -> Iterator[bytes]:
        if text and place in self._calls:
            self._with_arguments.add(place)
            yield self.delta(tool_calls=[{"index": self._calls.index(place), "function": {"arguments": text}}])

    def end_of_call(self, place: int, arguments: str) -> Iterator[bytes]:
        """Its whole arguments, if none came piece by piece."""
        if place not in self._with_arguments:
            yield from self.arguments(place, arguments)

    def end(self, finish: str, usage: dict[str, Any]) -> Iterator[bytes]:
        yield self.delta(finish)
        if self._with_usage:
            yield self._chunk(choices=[], usage=usage)
        yield DONE

    def _chunk(self, **rest: Any) -> bytes:
        return json.dumps({**self._head, "created": self._created, "model": self.model, **rest}).encode()
