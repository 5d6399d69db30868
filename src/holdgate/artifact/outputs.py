"""A task's output fields: their types, how an answer is written, and how a reply is read."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

from holdgate.errors import ParseError

OutputType = Literal["text", "enum", "number", "boolean", "list"]
Values = dict[str, Any]

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_DECORATION = " \t\r\n\"'`*"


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

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(self.values))
        if self.type not in get_args(OutputType):
            raise ValueError(f"type must be one of {', '.join(get_args(OutputType))}")
        if (self.type == "enum") != bool(self.values):
            raise ValueError("an enum needs `values`, and no other type takes them")
        if len(set(self._labels.values())) < len(self.values):
            raise ValueError("`values` must differ by more than case and spaces")

    @cached_property
    def _labels(self) -> dict[str, str]:
        spellings = {str.strip(label).casefold(): label for label in self.values}
        return {label_key(label): label for label in self.values} | spellings

    @property
    def description(self) -> str:
        kinds = {"number": "a number", "boolean": "true or false", "list": "a JSON array", "text": "text"}
        what = kinds.get(self.type) or "one of " + ", ".join(self.values)
        return f"{what}, or null" if self.optional else what

    def read(self, raw: object) -> Any:
        """The typed value of a cell or a JSON value. Raises ValueError if it has none."""
        if is_blank(raw):
            value, found = None, self.optional
        else:
            value = self._convert(raw)
            found = value is not None
        if not found:
            raise ValueError(f"expected {self.description}, found {as_text(raw)[:80]!r}")
        return value

    def _convert(self, raw: object) -> Any:
        text = as_text(raw).strip()
        match self.type:
            case "text":
                return text
            case "enum":
                return self._labels.get(text.casefold()) or self._labels.get(label_key(text))
            case "boolean":
                return BOOLEANS.get(text.casefold())
            case "number":
                if len(text) > 400 or not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
                    return None
                return int(text) if text.lstrip("+-").isdigit() else float(text)
            case "list":
                items = json_in(text)
                return items if isinstance(items, list) else None

    def schema(self) -> dict[str, Any]:
        schemas: dict[str, dict[str, Any]] = {
            "text": {"type": "string"},
            "enum": {"type": "string", "enum": list(self.values)},
            "list": {"type": "array", "items": {"type": ["string", "number", "boolean"]}},
        }
        schema = schemas.get(self.type, {"type": self.type})
        return {"anyOf": [schema, {"type": "null"}]} if self.optional else schema

    def grammar(self) -> str | None:
        """A llama.cpp grammar for this output as bare text, which no JSON schema can describe."""
        if self.optional or self.type in ("text", "list"):
            return None
        if self.type == "number":
            return 'root ::= "-"? [0-9]{1,15} ("." [0-9]{1,15})?'
        words = self.values or ("true", "false")
        return "root ::= " + " | ".join(json.dumps(word, ensure_ascii=False) for word in words)


Outputs = Mapping[str, Output]


def format_note(outputs: Outputs) -> str:
    """What the model must be told for its reply to be JSON. Bare text needs no note."""
    if len(outputs) > 1:
        keys = "\n".join(f"- {name}: {output.description}" for name, output in outputs.items())
        return f"Reply with one JSON object that has these keys:\n{keys}"
    return "Reply with a JSON array." if next(iter(outputs.values())).type == "list" else ""


def object_schema(outputs: Outputs) -> dict[str, Any]:
    properties = {name: output.schema() for name, output in outputs.items()}
    return {"type": "object", "properties": properties, "required": [*outputs], "additionalProperties": False}


def write_answer(outputs: Iterable[str], values: Values) -> str:
    answer = {name: values[name] for name in outputs}
    return as_text(answer if len(answer) > 1 else next(iter(answer.values())))


def after_thinking(reply: str) -> str:
    """Some servers leave a reasoning model's thoughts at the start of its reply."""
    text = reply.strip()
    return text.partition("</think>")[2].strip() if text.startswith("<think>") else text


def parse_reply(outputs: Outputs, reply: str | None) -> Values:
    text = after_thinking(reply or "")
    if not text:
        raise ParseError("the reply is empty")
    if len(outputs) == 1:
        [(name, output)] = outputs.items()
        return {name: _parse_bare(output, text)}
    answer = json_in(_unfenced(text))
    if not isinstance(answer, dict):
        raise ParseError(f"expected a JSON object, found {text[:80]!r}")
    return read_outputs(outputs, answer)


def read_outputs(outputs: Outputs, answer: Values) -> Values:
    values = {}
    for name, output in outputs.items():
        try:
            values[name] = output.read(answer.get(name))
        except ValueError as error:
            raise ParseError(f"{name}: {error}") from None
    return values


def _parse_bare(output: Output, text: str) -> Any:
    if output.optional and text == "null":
        return None
    try:
        return output.read(text)
    except ValueError as error:
        # Models dress a bare answer up as `refund`, "Refund." or a code block. Words around it stay an error.
        bare = _unfenced(text).lstrip(_DECORATION).rstrip(_DECORATION + ".")
        if bare and (value := output._convert(bare)) is not None:
            return value
        raise ParseError(str(error)) from None


def _unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    return fenced[1] if fenced else text


def json_in(text: str) -> Any:
    """None unless it is JSON that can be written again: NaN and half characters cannot."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return value
