"""Leaves a reasoning model's thoughts out of a streamed reply."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

from holdgate.artifact.reading import THINK, THOUGHT, answer_start
from holdgate.artifact.version import Version
from holdgate.models.reply import ProviderError


class Thoughts:
    """Thoughts with no opening tag look like an answer until they end, and what is sent cannot be taken back.

    So a stream is held until its answer begins, or it ends. That would cost free text its streaming, so there it is
    held only until a whole reply has shown that the version's model does not write such thoughts.
    """

    def __init__(self) -> None:
        self._thinks_unopened: dict[str, bool] = {}

    async def left_out(self, version: Version, chunks: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
        has_text = any(output.type in ("text", "calls") for output in version.outputs.values())
        may_think = not has_text or self._thinks_unopened.get(version.digest, True)
        held: list[bytes] = []
        text, has_begun, is_whole = "", False, True
        async with aclosing(chunks):
            try:
                async for chunk in chunks:
                    choice = _choice(_event(chunk))
                    text += _content(choice)
                    is_whole &= choice.get("finish_reason") in (None, "stop", "tool_calls")
                    if has_begun:
                        yield chunk
                        continue
                    held.append(chunk)
                    if has_begun := _calls_a_tool(choice) or _has_begun(text, may_think=may_think):
                        for each in _from(answer_start(text), held):
                            yield each
            except ProviderError:
                for each in () if has_begun else _from(answer_start(text), held):
                    yield each
                raise
        if answer_start(text) and not text.lstrip().startswith(THINK):
            self._thinks_unopened[version.digest] = True
        elif is_whole and text.strip():
            self._thinks_unopened.setdefault(version.digest, False)
        for each in () if has_begun else _from(answer_start(text), held):
            yield each


def _has_begun(text: str, *, may_think: bool) -> bool:
    opening = text.lstrip()[: len(THINK)]
    if not may_think and not THINK.startswith(opening):
        return True
    could_be_json = opening.startswith(("{", "[", '"', "`"))  # which may hold the tag in a string
    return THOUGHT in text and not could_be_json and 0 < answer_start(text) < len(text)


def _from(start: int, chunks: list[bytes]) -> Iterator[bytes]:
    """The chunks, without the first so many characters of their text."""
    for chunk in chunks:
        event = _event(chunk) if start > 0 else {}
        choice = _choice(event)
        if content := _content(choice):
            choice["delta"]["content"] = content[start:]
            start -= len(content)
            if (
                start < 0
                or choice["delta"].get("role")
                or _calls_a_tool(choice)
                or choice.get("finish_reason")
                or event.get("usage")
            ):
                yield json.dumps(event).encode()
        else:
            yield chunk


def _event(chunk: bytes) -> Any:
    try:
        return json.loads(chunk)
    except (ValueError, RecursionError):  # such as [DONE]
        return {}


def _choice(event: Any) -> dict[str, Any]:
    match event:
        case {"choices": [dict(choice), *_]}:
            return choice
    return {}


def _calls_a_tool(choice: dict[str, Any]) -> bool:
    return isinstance(delta := choice.get("delta"), dict) and bool(delta.get("tool_calls"))


def _content(choice: dict[str, Any]) -> str:
    match choice:
        case {"delta": {"content": str(content)}}:
            return content
    return ""
