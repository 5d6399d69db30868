"""Reads a caller's request into a task's inputs, and those into what the model is sent."""

import json
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from holdgate.artifact import body as bodies
from holdgate.artifact.chat import Chat
from holdgate.artifact.inputs import IMAGES, SPLICED, read_input
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Version
from holdgate.errors import InputError

_JSON_NAMES: dict[type, str] = {dict: "object", list: "array", str: "string"}

Turn = dict[str, Any]


def member(body: Values, name: str, kind: type) -> Any:
    if not isinstance(body.get(name), kind):
        raise InputError(f"The body needs `{name}`, a JSON {_JSON_NAMES[kind]}.")
    return body[name]


@dataclass(frozen=True)
class ChatCall:
    inputs: Values
    request: dict[str, Any]
    is_follow_up: bool  # it ends in tools' results that are no part of the inputs


def read_chat(version: Version, body: Values) -> ChatCall:
    """The version stands in for the caller's system message and parameters, which were never graded."""
    if body.get("functions") or body.get("n") not in (None, 1):
        raise InputError("A task is served as it was graded: with no `functions`, and one reply.")
    inputs = dict(member(body, "inputs", dict)) if "inputs" in body else {}
    results: list[Turn] = []
    if isinstance(version, Chat):  # any other kind says, when it is rendered, that it is no request
        inputs = _parameters(version, body) | inputs
        if set(version.inputs) - inputs.keys() and (body.get("messages") or "inputs" not in body):
            inputs, results = _Messages(version, inputs).read(member(body, "messages", list))
    request = version.request(inputs)
    if body.get("tools") and _by_name(member(body, "tools", list)) != _by_name(request.get("tools") or []):
        graded = ", ".join(str(each.get("name")) for each in bodies.functions_of(request))
        raise InputError(
            f"A task is served as it was graded: with {f'the tools {graded}' if graded else 'no tools'}. "
            "Leave `tools` out, or send those, with the same parameters."
        )
    request["messages"] += results
    return ChatCall(inputs, request, bool(results))


def _by_name(tools: list[Any]) -> dict[str, Any]:
    """Without descriptions, which a compile may have changed since the app was written."""
    try:
        return {tool["function"]["name"]: bodies.undescribed(tool["function"].get("parameters")) for tool in tools}
    except (KeyError, TypeError, RecursionError):
        raise InputError('Each tool must be {"type": "function", "function": {"name": ...}}.') from None


def _parameters(version: Chat, body: Values) -> Values:
    """The inputs that stand for a whole parameter, such as `tools`, from the caller's parameter of that name."""
    inputs: Values = {}
    for path, template in version.templates if version.body else ():
        if template.whole and path[0] == "tools" and len(path) <= 2:
            fixed = [function.get("name") for function in bodies.functions_of(version.body)]
            tools = member(body, "tools", list) if body.get("tools") else []
            _by_name(tools)
            inputs[template.whole] = [tool for tool in tools if tool["function"]["name"] not in fixed]
        elif template.whole and len(path) == 1 and path[0] in body and path[0] != "messages":
            inputs[template.whole] = body[str(path[0])]
    return inputs


class _Messages:
    """Finds in the caller's messages the inputs that were not given by name."""

    def __init__(self, version: Chat, given: Values) -> None:
        self._version, self._given = version, given
        kinds = {name: version.input_types.get(name) for name in version.inputs if name not in given}
        self._conversation = next((name for name in kinds if kinds[name] in SPLICED), None)
        self._images = [name for name in kinds if kinds[name] in IMAGES]
        self._parts_name = next((name for name in kinds if kinds[name] == "parts"), None)
        self._texts = [name for name in kinds if name not in (self._conversation, self._parts_name, *self._images)]
        self._kind = kinds[self._conversation] if self._conversation else None
        self._written = bodies.messages_of(version.body) if version.body else []

    def read(self, messages: list[Any]) -> tuple[Values, list[Turn]]:
        """All the inputs, and any tool calls and results that follow the user's last message."""
        if not all(isinstance(each, dict) and isinstance(each.get("role"), str) for each in messages):
            raise InputError("Each message needs a `role` and text as its `content`.")
        turns = [each for each in messages if self._kind == "messages" or not bodies.is_system(each)]
        if self._conversation and not self._asked:
            if missing := [name for name in self._version.inputs if name not in (*self._given, self._conversation)]:
                raise InputError(f"This task also has the inputs {missing}. Send them as `inputs`.")
            return self._given | self._as_conversation(turns), []
        last = max((index for index, turn in enumerate(turns) if turn["role"] == "user"), default=None)
        if last is None or turns[-1]["role"] not in ("user", "tool"):
            raise InputError("The last message must be the user's, or a tool's result.")
        earlier, later = turns[:last], turns[last + 1 :]
        if (earlier or later) and not self._conversation:
            raise InputError(f"The task {self._version.task} takes no conversation. Send one user message.")
        inputs = self._given | self._in_message(turns[last]) | self._as_conversation(earlier)
        return inputs, self._results(later) if later else []

    @property
    def _asked(self) -> set[str]:
        """The open inputs that stand in a turn of the user's."""
        names = set(self._version.inputs) - {*self._given, self._conversation}
        if not self._written:
            return names
        return {
            name
            for path, template in self._version.templates
            if path[0] == "messages" and len(path) > 2 and self._role_at(int(path[1])) == "user"
            for name in names.intersection(template.variables)
        }

    def _role_at(self, index: int) -> object:
        has_gained_a_system = bool(self._version.instructions) and not bodies.place_of_instructions(self._written)
        index -= has_gained_a_system
        return self._written[index]["role"] if index >= 0 else "system"

    def _as_conversation(self, turns: list[Turn]) -> Values:
        if self._conversation is None:
            return {}
        if self._kind == "conversation":
            turns = [{"role": turn["role"], "content": self._parts(turn, images=0)[0]} for turn in turns]
        return {self._conversation: turns}

    def _results(self, turns: list[Turn]) -> list[Turn]:
        if self._kind == "conversation":
            raise InputError(f"The task {self._version.task} has no tools. The last message must be the user's.")
        try:
            return list(read_input("turns", turns))
        except ValueError as error:
            raise InputError(f"The messages after the user's last cannot be used: {error}.") from None

    def _in_message(self, turn: Turn) -> Values:
        content, images = turn.get("content"), dict[str, Any]()
        if self._parts_name:
            if self._asked == {self._parts_name} and self._is_a_whole_content(self._parts_name):
                return self._named_in("", {self._parts_name: content})
            parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
            images[self._parts_name] = [each for each in parts if isinstance(each, dict) and "image_url" in each]
            turn = {"content": [each for each in parts if each not in images[self._parts_name]]}
        text, urls = self._parts(turn, images=len(self._images))
        for name, url in zip_longest(self._images, urls, fillvalue=""):
            is_bare = self._version.input_types[name] == "image-base64" and url.startswith("data:")
            images[name] = url.partition(",")[2] if is_bare else url
        return self._named_in(text, images)

    def _is_a_whole_content(self, name: str) -> bool:
        return any(template.whole == name and path[-1] == "content" for path, template in self._version.templates)

    def _named_in(self, text: str, images: Values) -> Values:
        if not self._texts:
            return images
        if len(self._texts) == 1 and self._texts[0] in self._asked:
            return images | {self._texts[0]: text}
        try:
            return images | dict(json.loads(text).items())
        except (ValueError, AttributeError, RecursionError):
            raise InputError(
                f"This task has the inputs {self._texts}. Send them as `inputs`, or as a JSON object in the message."
            ) from None

    def _parts(self, turn: Turn, images: int) -> tuple[str, list[str]]:
        """A turn's text, and the URLs of at most so many images."""
        content, text, urls = turn.get("content"), "", []
        for part in content if isinstance(content, list) else [{"text": content}]:
            match part:
                case {"text": str(words)}:
                    text += words
                case {"image_url": {"url": str(url)}}:
                    urls.append(url)
                case _:
                    raise InputError("Each message needs a `role` and text as its `content`.")
        if len(urls) > images:
            raise InputError(
                f"The task {self._version.task} takes {images or 'no'} images in that message, and it has {len(urls)}."
            )
        return text, urls
