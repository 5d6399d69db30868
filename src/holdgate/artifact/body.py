"""A chat request as an app writes it, and the places in it whose words an optimizer may change.

A stored body has no `model`, and its system text is null: that is the version's `instructions`.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from holdgate.artifact.format import Document
from holdgate.artifact.schemas import Schema, branches

Path = tuple[str | int, ...]

SYSTEM_ROLES = ("system", "developer")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")  # their keys are names
_DATA = ("enum", "const", "default", "examples")


def is_system(message: object) -> bool:
    return isinstance(message, dict) and message.get("role") in SYSTEM_ROLES


def place_of_instructions(messages: list[Any]) -> tuple[Document, str] | None:
    """The first system message or its first text part, and the key of the text there."""
    for message in filter(is_system, messages):
        if not isinstance(parts := message.get("content"), list):
            return message, "content"
        if texts := [part for part in parts if isinstance(part, dict) and part.get("type") == "text"]:
            return texts[0], "text"
    return None


def messages_of(body: Document) -> list[Any]:
    """A variable that stands for all the messages is a conversation, spliced in."""
    return body["messages"] if isinstance(body["messages"], list) else [body["messages"]]


def without_instructions(body: Document) -> tuple[Document, str]:
    body = deepcopy(body)
    if not (place := place_of_instructions(messages_of(body))):
        return body, ""
    holder, key = place
    instructions, holder[key] = holder.get(key), None
    return body, instructions or ""


def strings_in(value: object, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(each, (*path, key))


def spelt(path: Path) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def functions_of(body: Document) -> list[Document]:
    """Those that are written out, and not brought by a row."""
    tools = body.get("tools")
    listed = [tool.get("function") for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
    return [function for function in listed if isinstance(function, dict)]


def response_schema(body: Document) -> Schema | None:
    match body.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    return None


def asks_for_json(body: Document) -> bool:
    return body.get("response_format") not in (None, {"type": "text"})


def forced_function(body: Document) -> Document | None:
    """The one tool that every reply must call, which is how some apps ask for a structured answer."""
    functions = functions_of(body)
    match body.get("tool_choice"):
        case {"function": {"name": name}}:
            return next((each for each in functions if each.get("name") == name), None)
        case "required" if len(functions) == 1 == len(body["tools"]):
            return functions[0]
    return None


def properties_of(schema: Schema) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for branch in branches([schema], schema):
        if isinstance(properties := branch.get("properties"), dict):
            found |= {name: each for name, each in properties.items() if name not in found}
    return found


def described(body: Document) -> dict[str, Document]:
    """The parts of the body that hold, or could hold, a tunable description, by that text's name."""
    found: dict[str, Document] = {}
    for function in functions_of(body):
        name, parameters = f"tool:{function.get('name')}", function.get("parameters")
        found[name] = function
        if isinstance(parameters, dict):
            _find_properties(parameters, f"{name}.", found)
    if schema := response_schema(body):
        _find_properties(schema, "field:", found)
    return {name: part for name, part in found.items() if isinstance(part.get("description", ""), str)}


def _find_properties(root: Schema, prefix: str, found: dict[str, Document]) -> None:
    """A definition that is used in several places has one text, named after the nearest of them."""
    seen, taken, waiting = set(), set(), [(prefix, root)]
    for path, schema in waiting:
        for branch in branches([schema], root):
            if id(branch) in seen:
                continue
            seen.add(id(branch))
            for key in ("items", "prefixItems", "additionalProperties"):
                inner = branch.get(key)
                waiting += [(path, each) for each in (inner if isinstance(inner, list) else [inner]) if each]
            properties = branch.get("properties")
            for name, each in properties.items() if isinstance(properties, dict) else ():
                if not isinstance(each, dict):
                    continue
                waiting.append((f"{path}{name}.", each))
                # A strict schema allows no key beside a $ref, so the definition holds the description.
                holder = branches([each], root)[:2][-1] if each.keys() == {"$ref"} else each
                if id(holder) not in taken and holder.keys() != {"$ref"}:
                    taken.add(id(holder))
                    found.setdefault(f"{path}{name}", holder)


def with_descriptions(body: Document, descriptions: dict[str, str]) -> Document:
    body = deepcopy(body)
    for name, part in described(body).items():
        if descriptions[name]:
            part["description"] = descriptions[name]
        elif part.get("description"):
            del part["description"]
    return body


def frame_of(body: Document) -> Document:
    """All of a body that an optimizer must leave alone."""
    body = deepcopy(body)
    for part in described(body).values():
        part.pop("description", None)
    return body


def undescribed(value: Any) -> Any:
    """Tools or a schema without any description. A property that is named `description` stays."""
    if isinstance(value, list):
        return [undescribed(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, each in value.items():
        if key in _BY_NAME and isinstance(each, dict):
            kept[key] = {name: undescribed(schema) for name, schema in each.items()}
        elif key != "description":
            kept[key] = each if key in _DATA else undescribed(each)
    return kept
