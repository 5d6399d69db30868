"""Turns a request with variables in it, once, into a function from a row's values to the request that is sent."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

from holdgate.artifact.body import Path, spelt
from holdgate.artifact.gradable import is_part, is_variable
from holdgate.artifact.inputs import IMAGES, InputType
from holdgate.artifact.outputs import Values
from holdgate.artifact.template import Template, cut, tags_in

Fill = Callable[[Values], Any]
Use = Literal["text", "content", "value", "messages", "image"]  # what a variable that stands alone stands for

_TEXT_KEYS = ("description", "title", "name", "pattern", "user", "safety_identifier", "prompt_cache_key")


class Words:
    """A text in which only these tags count, unlike the rest of a request, which no optimizer writes."""

    def __init__(self, text: str, tags: Collection[str]) -> None:
        self.text, self.tags = text, tags


def use_at(path: Path) -> Use:
    match path:
        case ("messages", int()):
            return "messages"
        case ("messages", _, "content"):
            return "content"
        case ("messages", _, "content", _, "image_url") | ("messages", _, "content", _, "image_url", "url"):
            return "image"
        case ("messages", _, "content" | "tool_calls", int()) | ("messages", _, "tool_calls"):
            return "value"
        case ("messages" | "metadata", _, *_):
            return "text"
        case (*_, "properties", _):
            return "value"
    return "text" if path[-1] in _TEXT_KEYS else "value"


class Filler:
    """Raises ValueError, with the key's name, for a template that cannot be filled in."""

    def __init__(self, names: Collection[str], kinds: Mapping[str, InputType]) -> None:
        self._names, self._kinds = names, kinds
        self.templates: list[tuple[Path, Template]] = []  # all that it has met

    def of(self, value: object, path: Path) -> Fill:
        """Each call gives a copy of its own, which the caller may change."""
        return self._varying(value, path) or _constant(unfilled(value))

    def _varying(self, value: object, path: Path) -> Fill | None:
        if isinstance(value, dict):
            return self._object(value, path)
        if isinstance(value, list):
            return self._list(value, path)
        template = self._template(value, path)
        if template is None:
            return None
        name, use = template.whole, use_at(path)
        if name is None and use == "messages":
            raise ValueError(
                f'`{spelt(path)}`: a conversation is spliced in by its name alone, as in "{{{{history}}}}"'
            )
        if name is None and use == "value" and path[0] in ("tools", "response_format") and len(path) < 3:
            raise ValueError(f"`{spelt(path)}`: an expression gives text; a variable alone gives a whole value")
        if name is None or use in ("text", "image"):
            return template.fill
        if use == "content" and isinstance(value, str):
            return lambda values: _parts(values.get(name)) or template.fill(values)
        if use == "content":
            return template.fill
        return lambda values: _copy(values[name])

    def _template(self, value: object, path: Path) -> Template | None:
        if isinstance(value, str):
            value = Words(value, tags_in(value))
        if not isinstance(value, Words) or len(pieces := cut(value.text, value.tags)) == 1:
            return None
        template = Template(pieces, self._names, self._kinds)
        try:
            _ = template.variables
        except ValueError as error:
            raise ValueError(f"`{spelt(path)}`: {error}") from None
        self.templates.append((path, template))
        return template

    def _object(self, value: dict[str, Any], path: Path) -> Fill | None:
        varying = {key: fill for key, each in value.items() if (fill := self._varying(each, (*path, key)))}
        if not varying:
            return None
        rest = _constant({key: None if key in varying else unfilled(each) for key, each in value.items()})

        def fill_object(values: Values) -> Any:
            filled = rest(values)
            for key, fill in varying.items():
                filled[key] = fill(values)
            return filled

        return fill_object

    def _list(self, value: list[Any], path: Path) -> Fill | None:
        varying = [self._varying(each, (*path, index)) for index, each in enumerate(value)]
        if not any(varying):
            return None
        fills = [fill or _constant(unfilled(each)) for fill, each in zip(varying, value, strict=True)]
        spliced = [isinstance(each, Words) or is_variable(each) for each in value]
        for index, each in enumerate(value):
            if is_part(each) and each["type"] == "image_url" and (names := self._images_at((*path, index))):
                fills[index], spliced[index] = _only_with(names, fills[index]), True
        if not any(spliced):
            return lambda values: [fill(values) for fill in fills]

        def fill_list(values: Values) -> Any:
            filled = []
            for fill, is_spliced in zip(fills, spliced, strict=True):
                item = fill(values)
                if is_spliced and isinstance(item, list):
                    filled += item
                elif item is not None or not is_spliced:
                    filled.append(item)
            if not filled and path[0] == "messages" and path[-1] == "content":
                raise ValueError(f"`{spelt(path)}` would be empty")
            return filled

        return fill_list

    def _images_at(self, path: Path) -> list[str]:
        inside = (template for place, template in self.templates if place[: len(path)] == path)
        return [name for template in inside for name in template.variables if self._kinds.get(name) in IMAGES]


def _only_with(images: list[str], fill: Fill) -> Fill:
    """A row that has no image has no part for one."""
    return lambda values: fill(values) if all(values[name] for name in images) else None


def unfilled(value: Any) -> Any:
    """As plain data, with any tags still in it."""
    if isinstance(value, dict):
        return {key: unfilled(each) for key, each in value.items()}
    if isinstance(value, list):
        return [unfilled(each) for each in value]
    return value.text if isinstance(value, Words) else value


def literal(value: Any) -> Any:
    """The same with no tag in it, whatever its texts hold."""
    if isinstance(value, dict):
        return {key: literal(each) for key, each in value.items()}
    if isinstance(value, list):
        return [literal(each) for each in value]
    return Words(value, ()) if isinstance(value, str) else value


def _constant(value: Any) -> Fill:
    if not isinstance(value, dict | list):
        return lambda _: value
    if isinstance(value, dict) and not any(isinstance(each, dict | list) for each in value.values()):
        return lambda _: value.copy()
    text = json.dumps(value)
    return lambda _: json.loads(text)


def _copy(value: object) -> Any:
    return json.loads(json.dumps(value, allow_nan=False))


def _parts(value: object) -> Any:
    return _copy(value) if isinstance(value, list) and all(map(is_part, value)) else None
