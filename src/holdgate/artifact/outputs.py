"""A task's output fields: their types, how an answer is written, and how a reply is read."""

import json
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from holdgate.artifact.reading import (
    MESSAGE_KEYS,
    Call,
    fold,
    is_shallow,
    layers,
    plain_number,
    read_call,
    text_and_calls,
    unfenced,
    written_number,
)
from holdgate.artifact.reading import after_thinking as after_thinking
from holdgate.artifact.reading import json_in as json_in
from holdgate.artifact.schemas import allows_a_plain_value
from holdgate.errors import ParseError

OutputType = Literal["text", "enum", "number", "boolean", "list", "set", "any-of", "object", "calls"]
Values = dict[str, Any]

ARRAYS = ("list", "set")  # the types whose answer is an array. To `any-of`, a model gives one text.
STRUCTURES = ("object", "calls")  # the types that are scored by their structure
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
_DESCRIPTIONS = {
    "text": "text",
    "number": "a number",
    "boolean": "true or false",
    "list": "a JSON array",
    "set": "a JSON array, in any order",
    "any-of": "text",
    "object": "a JSON object or array",
    "calls": 'a JSON array of tool calls, each {"name": ..., "arguments": {...}}',
}
_DECORATION = " \n\"'`*"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def label_key(text: str) -> str:
    """The same whatever the case, and whichever of Unicode's two ways an accent is written in."""
    return unicodedata.normalize("NFC", text.strip().casefold())


@dataclass(frozen=True)
class Output:
    type: OutputType = "text"
    values: tuple[str, ...] = ()
    optional: bool = False
    json_schema: dict[str, Any] | None = field(default=None, hash=False)  # of an `object`, with any $defs it refers to

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(self.values))
        if self.type not in get_args(OutputType):
            raise ValueError(f"type must be one of {', '.join(get_args(OutputType))}")
        if (self.type == "enum") != bool(self.values):
            raise ValueError("an enum needs `values`, and no other type takes them")
        if self.json_schema is not None and (self.type != "object" or not isinstance(self.json_schema, dict)):
            raise ValueError("only the type `object` takes a `schema`, which is a JSON Schema")
        if len(set(self._labels.values())) < len(self.values):
            raise ValueError("`values` must differ by more than case and spaces")

    @cached_property
    def _labels(self) -> dict[str, str]:
        spellings = {str.strip(label).casefold(): label for label in self.values}
        return {label_key(label): label for label in self.values} | spellings

    @property
    def description(self) -> str:
        what = _DESCRIPTIONS.get(self.type) or "one of " + ", ".join(self.values)
        return f"{what}, or null" if self.optional else what

    def read(self, raw: object) -> Any:
        """The typed value of a cell, which must be written plainly. Raises ValueError if it has none."""
        if is_blank(raw):
            value, found = None, self.optional
        else:
            value = self._convert(raw)
            found = value is not None
        if not found:
            raise ValueError(f"expected {self.description}, found {as_text(raw)[:80]!r}")
        return value

    def read_answer(self, raw: object) -> Any:
        """The typed value of what a model gave, which may be dressed up. Words around it stay an error."""
        try:
            return self.read(raw)
        except ValueError:
            if isinstance(raw, str) and (value := self._undressed(raw.strip())) is not None:
                return value
            raise

    def _convert(self, raw: object) -> Any:
        text = as_text(raw).strip()
        match self.type:
            case "text" | "any-of":
                return text
            case "enum":
                return self._labels.get(text.casefold()) or self._labels.get(label_key(text))
            case "boolean":
                return BOOLEANS.get(text.casefold())
            case "number":
                return plain_number(text)
            case "list" | "set":
                items = json_in(text)
                return items if isinstance(items, list) else None
            case "object":
                return self._nested(raw, text)
            case "calls":
                return _calls_in(json_in(text))

    def _nested(self, raw: object, text: str) -> Any:
        if text.startswith(("[", "{")):
            return value if is_shallow(value := json_in(text)) else None
        return raw if self.json_schema is not None and allows_a_plain_value(self.json_schema) else None

    def _undressed(self, text: str) -> Any:
        if self.type in (*ARRAYS, *STRUCTURES):
            return self._convert(unfenced(text).strip(_DECORATION + ".\u3002"))
        # The least that has to come off decides, so the labels A* and A are told apart in `A*.`.
        readings = [*layers(text)]
        readings.append(readings[-1].lstrip(_DECORATION).rstrip(_DECORATION + "."))
        if self.type == "enum":
            return self._label_among(readings)
        values = map(written_number if self.type == "number" else BOOLEANS.get, readings)
        return next((value for value in values if value is not None), None)

    def _label_among(self, readings: list[str]) -> str | None:
        for reading in readings:
            if fitting := self._folded.get(reading):
                return fitting[0] if len(fitting) == 1 else None
        stem = _stem(readings[-1])
        fitting = [label for key, labels in self._folded.items() if _stem(key) == stem for label in labels]
        return fitting[0] if stem and len(fitting) == 1 else None

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        labels: dict[str, list[str]] = {}
        for label in self.values:
            labels.setdefault(fold(label), []).append(label)
        return labels

    def schema(self) -> dict[str, Any]:
        schemas: dict[str, dict[str, Any]] = {
            "text": {"type": "string"},
            "enum": {"type": "string", "enum": list(self.values)},
            "list": {"type": "array", "items": {"type": ["string", "number", "boolean"]}},
        }
        schemas |= {"set": schemas["list"], "any-of": schemas["text"]}
        schemas |= {"object": self.json_schema or {"type": ["object", "array"]}, "calls": {"type": "array"}}
        schema = schemas.get(self.type, {"type": self.type})
        return {"anyOf": [schema, {"type": "null"}]} if self.optional else schema

    def grammar(self) -> str | None:
        """A llama.cpp grammar for this output as bare text, which no JSON schema can describe."""
        if self.optional or self.type not in ("enum", "boolean", "number"):
            return None
        if self.type == "number":
            return 'root ::= "-"? [0-9]{1,15} ("." [0-9]{1,15})?'
        words = self.values or ("true", "false")
        return "root ::= " + " | ".join(json.dumps(word, ensure_ascii=False) for word in words)


def _calls_in(value: object) -> list[Call] | None:
    """From a list of calls, one call, or a whole message."""
    if isinstance(value, dict) and value.keys() & MESSAGE_KEYS:
        return text_and_calls({"role": "assistant", **value})[1]
    if isinstance(value, dict):
        return [read_call(value)]
    return [read_call(each) for each in value] if isinstance(value, list) else None


def _stem(label: str) -> str:
    """Without the marks that set off a choice, as in (A), A) or A:."""
    return label.lstrip(_DECORATION + "([\u3010").rstrip(_DECORATION + ")]\u3011.:")


Outputs = Mapping[str, Output]


def format_note(outputs: Outputs) -> str:
    """What the model must be told for its reply to be JSON. Bare text needs no note."""
    if len(outputs) > 1:
        keys = "\n".join(f"- {name}: {_asked(output)}" for name, output in outputs.items())
        return f"Reply with one JSON object that has these keys:\n{keys}"
    [output] = outputs.values()
    if output.type in STRUCTURES:
        return f"Reply with {_asked(output)}."
    return "Reply with a JSON array." if output.type in ARRAYS else ""


def _asked(output: Output) -> str:
    fitting = f", by the schema {as_text(output.json_schema)}" if output.json_schema else ""
    return output.description + fitting


def object_schema(outputs: Outputs) -> dict[str, Any]:
    properties = {name: output.schema() for name, output in outputs.items()}
    return {"type": "object", "properties": properties, "required": [*outputs], "additionalProperties": False}


def write_answer(outputs: Iterable[str], values: Values) -> str:
    answer = {name: values[name] for name in outputs}
    return as_text(answer if len(answer) > 1 else next(iter(answer.values())))


def parse_reply(outputs: Outputs, reply: object, *, keyed: bool = False, has_tools: bool = False) -> Values:
    """`reply` is text or a whole message. With `keyed`, even a lone output is a property of a JSON object.

    Where the request `has_tools`, only the message's own calls count: an app would not run one written as text.
    """
    try:
        text, calls = text_and_calls(reply)
    except ValueError as error:
        raise ParseError(str(error)) from None
    text = after_thinking(text)
    called = {name: calls for name, output in outputs.items() if output.type == "calls"} if calls or has_tools else {}
    if not text and not (calls and called):
        raise ParseError(f"expected an answer, found a call of {calls[0]['name']}" if calls else "the reply is empty")
    if not called:
        return _parse_text(outputs, text, keyed)
    rest = {name: output for name, output in outputs.items() if name not in called}
    values = called | (_parse_text(rest, text, keyed) if rest and text else read_outputs(rest, {}))
    return {name: values[name] for name in outputs}


def _parse_text(outputs: Outputs, text: str, keyed: bool) -> Values:
    if len(outputs) == 1 and not keyed:
        [(name, output)] = outputs.items()
        try:
            return {name: None if output.optional and text == "null" else output.read_answer(text)}
        except ValueError as error:
            raise ParseError(str(error)) from None
    answer = json_in(unfenced(text))
    if not isinstance(answer, dict):
        raise ParseError(f"expected a JSON object, found {text[:80]!r}")
    return read_outputs(outputs, answer)


def read_outputs(outputs: Outputs, answer: Values) -> Values:
    values = {}
    for name, output in outputs.items():
        try:
            values[name] = output.read_answer(answer.get(name))
        except ValueError as error:
            raise ParseError(f"{name}: {error}") from None
    return values
