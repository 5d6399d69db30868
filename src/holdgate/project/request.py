"""An app's own request, as `add` takes it in: its file, its model, and what its variables and answers are."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from holdgate import files
from holdgate.artifact import body as bodies
from holdgate.artifact.chat import Chat
from holdgate.artifact.filling import use_at
from holdgate.artifact.format import Document
from holdgate.artifact.gradable import check_body, is_part
from holdgate.artifact.inputs import InputType
from holdgate.artifact.keywords import is_name_of
from holdgate.artifact.outputs import as_text, is_blank, json_in
from holdgate.artifact.template import Template, name_in, tags_in
from holdgate.data.personal import SECRET
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.project.policy import ModelPolicy

Given = Mapping[str, Any] | str | Path

_DEEPEST = 60
_NAME = re.compile(r"[^\W\d]\w*( \w+|-[^\W\d]\w*)*")
_JINJA_WORDS = {"true", "false", "none", "True", "False", "None", "if", "and", "or", "not", "in", "is"}
_OPENAI = re.compile(r"(ft:)?(gpt-(3\.5|4|5)|chatgpt-|o[134](-|$))")


@dataclass(frozen=True)
class Request:
    where: str
    model: str
    body: Document  # without its model and its system text
    instructions: str

    @classmethod
    def read(cls, given: Given) -> Self:
        where = "The request" if isinstance(given, Mapping) else str(given)
        try:
            text = json.dumps(dict(given)) if isinstance(given, Mapping) else files.read_text(Path(given))
            body = json.loads(text, object_pairs_hook=_without_repeats)
            if not isinstance(body, dict):
                raise ValueError("expected the body of a chat request, which is one JSON object")
            if _depth_of(body) > _DEEPEST:
                raise RecursionError
            model = body.pop("model", None)
            if not isinstance(model, str) or not model.strip() or tags_in(model):
                raise ValueError("`model`: expected the model's name, which cannot be a variable")
            check_body(body, through_litellm=False)
            files.json_bytes([model, body])  # refuses NaN and half characters
            for path, words in bodies.strings_in(body):
                if SECRET.search(words):
                    raise ValueError(f"`{bodies.spelt(path)}`: it holds what looks like a key, and would be published")
        except json.JSONDecodeError as error:
            found = repr(error.doc[error.pos : error.pos + 12]) if error.doc[error.pos :] else "the end of the file"
            raise InputError(f"{where}, line {error.lineno}: not valid JSON: {error.msg}, found {found}.") from None
        except RecursionError:
            raise InputError(f"{where}: it is nested more than {_DEEPEST} deep.") from None
        except (ValueError, TypeError) as error:
            raise InputError(f"{where}: {error}.") from None
        return cls(where, model, *bodies.without_instructions(body))

    def entry_among(self, models: Mapping[str, ModelPolicy]) -> tuple[str, Document | None]:
        """The name of its entry of `models`, and that entry if it is yet to be written."""
        fitting = [name for name, entry in models.items() if is_name_of(self.model, entry.model)]
        exact = [name for name in fitting if models[name].model == self.model]
        if found := exact or fitting:
            answering = [name for name in found if name not in ("reflection", "judge")] or found
            if "default" not in found and len({_route(models[name]) for name in answering}) > 1:
                raise InputError(
                    f"{self.where}: `model`: the entries {' and '.join(answering)} of `models` all have {self.model}, "
                    "at different endpoints. Name the one to use `default`, or add the task before the others."
                )
            return "default" if "default" in found else answering[0], None
        bare = self.model.removeprefix("openai/")
        name = re.sub(r"[^\w.-]+", "-", bare.rpartition("/")[2])
        while name in models:
            name += "-2"
        if _OPENAI.match(bare):
            return name, {"model": f"openai/{bare}"}
        raise InputError(
            f"{self.where}: `model`: holdgate.yaml has no entry for {self.model}. Write one under `models`, "
            f"and run this again. For a server that speaks OpenAI's API:\n  {name}:\n    model: openai/{bare}\n"
            "    api_base: https://HOST/v1\n    api_key_env: THE_VARIABLE_WITH_ITS_KEY\n"
            f"For a provider that litellm knows, `model: PROVIDER/{bare.rpartition('/')[2]}` is enough."
        )

    def inputs(self, records: Sequence[Record], *, all_text: bool) -> dict[str, InputType | None]:
        """Its variables, with their types. `all_text` is for a table whose cells cannot be anything else."""
        kinds: dict[str, InputType | None] = {}
        for path, template in self._templates:
            use = use_at(path) if template.whole else "text"
            for name in template.variables:
                cells = [cell for record in records if not is_blank(cell := record.cells.get(name))]
                kind: InputType | None = None
                is_content = use == "content" or (use == "value" and path[0] == "messages" and path[2] == "content")
                if use_at(path) == "image" and _fills_a_data_url(self.body, name):
                    kind = "image-base64"
                elif is_content and any(map(_has_an_image, cells)):
                    kind = "parts"
                elif use in ("messages", "image"):
                    kind = "image" if use == "image" else "turns" if self.has_system else "messages"
                elif use == "value" or name in template.computed:
                    is_structure = name in template.looped or (use == "value" and len(path) <= 2)
                    kind = "json" if _holds_json(cells, as_text_too=all_text or is_structure) else None
                elif use == "content" and cells and all(map(_spells_parts, cells)):
                    kind = "json"
                kinds[name] = (kind or kinds.get(name)) if kinds.get(name) in (None, "json") else kinds[name]
        return kinds

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for _, template in self._templates for name in template.variables))

    @property
    def has_system(self) -> bool:
        return any(map(bodies.is_system, bodies.messages_of(self.body)))

    @cached_property
    def _templates(self) -> list[tuple[bodies.Path, Template]]:
        texts = [self.instructions, *(text for _, text in bodies.strings_in(self.body))]
        names = {name_in(tag) for text in texts for tag in tags_in(text)}
        plain = [name for name in names if is_a_name(name)]
        try:
            found = Chat("", self.model, plain, {}).with_request(self.body, self.instructions).templates
        except ValueError as error:
            raise InputError(f"{self.where}: {error}.") from None
        if not any(template.variables for _, template in found):
            raise InputError(f'{self.where}: it has no variable. Put "{{{{name}}}}" where each input goes.')
        return sorted(found, key=lambda each: each[0][0] != "messages")

    @property
    def answer_schema(self) -> Document | None:
        if bodies.asks_for_json(self.body):
            return bodies.response_schema(self.body)
        parameters = (bodies.forced_function(self.body) or {}).get("parameters")
        return parameters if isinstance(parameters, dict) else None


def is_a_name(text: str) -> bool:
    """Whether it names a column, which may have spaces and hyphens, rather than being an expression."""
    return bool(_NAME.fullmatch(text)) and not _JINJA_WORDS & set(text.split())


def _route(entry: ModelPolicy) -> tuple[str, str | None]:
    return entry.model, entry.api_base


def _without_repeats(pairs: list[tuple[str, Any]]) -> Document:
    found: Document = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"`{key[:80]}`: this key appears twice")
        found[key] = value
    return found


def _depth_of(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth_of, inner), default=0)


def _holds_json(cells: list[Any], *, as_text_too: bool) -> bool:
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    if not as_text_too:
        return bool(cells) and not texts
    if any(text.startswith(("[", "{")) and json_in(text) is not None for text in texts):
        return True
    return all(text.lower() in ("true", "false") or as_text(json_in(text)) == text for text in texts)


def _fills_a_data_url(body: Document, name: str) -> bool:
    ends = (text.partition(";base64,")[2] for _, text in bodies.strings_in(body) if text.startswith("data:"))
    return any(tags_in(end) == [end] and name_in(end) == name for end in ends)


def _has_an_image(cell: object) -> bool:
    parts = json_in(cell) if isinstance(cell, str) and cell.lstrip().startswith("[") else cell
    return any(
        isinstance(part, dict) and "image_url" in part for part in (parts if isinstance(parts, list) else [parts])
    )


def _spells_parts(cell: object) -> bool:
    parts = json_in(cell) if isinstance(cell, str) else None
    return isinstance(parts, list) and bool(parts) and all(map(is_part, parts))
