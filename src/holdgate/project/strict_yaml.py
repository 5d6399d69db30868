"""Reads YAML into a schema. The schema decides each value's type, so `no` or `1.10` can stay text."""

import difflib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from holdgate import files
from holdgate.errors import InputError

Key = tuple[str | int, ...]
_MAX_NODES = 200_000  # aliases can make a small file unfold without end


class Unquoted(str):
    """A scalar written without quotes, whose type is still open."""


def typed(value: Any) -> Any:
    """Types for values that no schema describes: unquoted numbers and booleans are what they look like."""
    if isinstance(value, dict):
        return {key: typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [typed(each) for each in value]
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    for number in (int, float):
        try:
            return json.loads(json.dumps(number(value), allow_nan=False))
        except ValueError:
            continue
    return str(value)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


Schema = TypeVar("Schema", bound=Strict)


@dataclass
class Document:
    path: Path
    text: str

    def __post_init__(self) -> None:
        self._lines: dict[Key, int] = {}
        try:
            root = yaml.compose(self.text, yaml.BaseLoader)
            self.data = {} if root is None else self._unfold(root, ())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{self.path}, line {line}: not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"{self.path}: not valid YAML: {str(error).splitlines()[0]}") from None

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls(path, files.read_text(path))

    def error(self, key: Sequence[str | int], problem: str) -> InputError:
        key = tuple(key)
        line = next((self._lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self._lines), 1)
        name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in key)
        return InputError(f"{self.path}, line {line}: {f'{name}: ' if name else ''}{problem}")

    def validate(self, schema: type[Schema]) -> Schema:
        try:
            return schema.model_validate(self.data)
        except ValidationError as failure:
            # A misspelt key also makes its right spelling missing; the misspelling is the cause.
            error = min(failure.errors(), key=lambda each: each["type"] == "missing")
        except (OverflowError, RecursionError, TypeError) as failure:  # from `re` or jsonschema, which name no place
            raise InputError(f"{self.path}: a pattern or schema in it cannot be used: {failure}") from None
        key = [part for part in error["loc"] if part != "[key]"]
        match error["type"]:
            case "extra_forbidden":
                close = difflib.get_close_matches(str(key[-1]), _keys_of(schema) - {key[-1]}, 1)
                problem = "unknown key" + (f". Did you mean `{close[0]}`?" if close else "")
            case "missing":
                problem = "this key is required"
            case "model_type" | "dict_type":
                problem = "expected keys with values"
            case "value_error":
                problem = str(error["ctx"]["error"])
            case _:
                problem = f"{error['msg'].removeprefix('Input ')}, found {str(error['input'])[:60]!r}"
        raise self.error(key, problem)

    def _unfold(self, node: yaml.Node, key: Key) -> Any:
        self._lines.setdefault(key, node.start_mark.line + 1)
        if len(self._lines) > _MAX_NODES:
            raise self.error((), f"more than {_MAX_NODES:,} values")
        if isinstance(node, yaml.ScalarNode):
            if node.style:
                return node.value.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON writes an emoji as halves
            return None if node.value in ("", "~", "null") else Unquoted(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._unfold(item, (*key, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self.error(key, "a value that starts with { or [ needs quotes around it")
            self._lines[(*key, name.value)] = name.start_mark.line + 1
            if name.value in mapping:
                raise self.error((*key, name.value), "this key appears twice")
            mapping[name.value] = self._unfold(value, (*key, name.value))
        return mapping

    def with_item(self, section: str | None, name: str, value: Any) -> str:
        """The text with one key set, at the top or in a top-level section. Comments and other values stay."""
        from ruamel.yaml.error import YAMLError  # only an edit pays for loading it

        from holdgate.project.yaml_edit import merged, patched

        before, item = typed(self.data), {name: value}
        wanted = before | ({section: (before.get(section) or {}) | item} if section else item)
        text = self.text.replace("\r\n", "\n").removesuffix("\n") + "\n"
        addition = dump({section: item} if section else item)
        if not section and isinstance(value, dict) and isinstance(before.get(name), dict):
            with suppress(InputError, YAMLError):  # which keeps the comments within it
                edited = patched(text, addition)
                if json.dumps(typed(Document(self.path, edited).data)) == json.dumps(wanted):
                    return edited
        with suppress(InputError, YAMLError):
            is_new = (section or name) not in before
            edited = text + addition if is_new else merged(text, addition, into_section=bool(section))
            if typed(Document(self.path, edited).data) == wanted:
                return edited
        raise self.error([section or name], "cannot be edited in this style; write one key on each line")


def _keys_of(schema: type[Strict]) -> set[str]:
    described = schema.model_json_schema()
    return {key for each in [described, *described.get("$defs", {}).values()] for key in each.get("properties", ())}


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Quote whatever `typed` would take for a number, such as 1e3, which YAML 1.1 leaves bare.
        style = "|" if "\n" in data else None if isinstance(typed(Unquoted(data)), str) else "'"
        if any(character in data for character in "\x85\u2028\u2029"):  # YAML folds these unless escaped
            style = '"'
        is_padded = data.isspace() or data.removesuffix("\n") != data.strip()
        if style == "|" and is_padded:  # a block would take in the blank lines beside it
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        one_line = all(isinstance(item, str) and len(item) < 40 for item in data) and len(data) <= 12
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=one_line)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100_000)
