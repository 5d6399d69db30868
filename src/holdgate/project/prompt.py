"""compile/<task>/prompt.yaml: the prompt as people write it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import Field

from holdgate import files
from holdgate.artifact.body import without_instructions
from holdgate.artifact.chat import Chat
from holdgate.artifact.gradable import check_body
from holdgate.artifact.inputs import IMAGES
from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.version import PLAIN, Text, Texts, Version, default_template, templated, variables
from holdgate.data.rows import Fields
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.project import bank as banks
from holdgate.project.layout import PROMPT_FILE, TaskConfig
from holdgate.project.strict_yaml import Document, Strict, Unquoted, typed


class _Text(Strict):
    instructions: str | None = None
    demos: list[dict[str, Any]] | None = None


class _PlainFile(_Text):
    invariants: list[str] = Field(default_factory=list)
    template: str | None = None
    request: dict[str, Any] | None = None
    bank: banks.WrittenBank | None = None


class _ProgramFile(Strict):
    invariants: list[str] = Field(default_factory=list)
    predictors: dict[str, _Text] = Field(default_factory=dict)


class _FunctionFile(Strict):
    invariants: list[str] = Field(default_factory=list)
    prompts: dict[str, str] = Field(default_factory=dict)


class _AnyFile(_PlainFile, _ProgramFile, _FunctionFile):
    """With the keys of every kind."""


@dataclass(frozen=True)
class WrittenPrompt:
    texts: Texts
    invariants: list[str]
    template: str
    body: dict[str, Any] | None = None  # an app's own request, which then holds the descriptions too


def read_invariants(task: TaskConfig) -> list[str]:
    written = Document.read(task.file(PROMPT_FILE)).validate(_AnyFile)
    return [sentence.strip() for sentence in written.invariants]


def has_request(task: TaskConfig) -> bool:
    path = task.file(PROMPT_FILE)
    return path.exists() and isinstance(data := Document.read(path).data, dict) and bool(data.get("request"))


def read_prompt(task: TaskConfig, document: Document | None = None) -> WrittenPrompt:
    document = document or Document.read(task.file(PROMPT_FILE))
    written = document.validate(_PlainFile)
    if written.request is not None:
        return _read_request(task, document, written)
    if unfit := [
        name for name, kind in task.policy.input_types.items() if kind in ("turns", "messages", "parts", *IMAGES)
    ]:
        raise document.error([], f"the input {unfit[0]} needs a `request` to say where it goes")
    inputs = templated(task.policy.inputs, task.policy.input_types)
    template = default_template(inputs) if written.template is None else written.template
    if unknown := sorted(variables(template) - set(inputs)):
        raise document.error(["template"], f"{{{{{unknown[0]}}}}} is not one of the inputs {inputs}")
    if unused := [name for name in inputs if name not in variables(template)]:
        raise document.error(["template"], f"the input {unused[0]} is never used; add {{{{{unused[0]}}}}}")
    demos = [_read_demo(task, document, index, demo) for index, demo in enumerate(written.demos or ())]
    text = _with_bank(Text((written.instructions or "").strip(), demos), task, document, written)
    return WrittenPrompt({PLAIN: text}, read_invariants(task), template)


def _with_bank(text: Text, task: TaskConfig, document: Document, written: _PlainFile) -> Text:
    if written.bank is None:
        return text
    as_demo = partial(_bank_row, replace(task.fields, needs_references=True), written.request is not None)
    return replace(text, bank=written.bank.read(document, as_demo), picks=written.bank.picks)


def _bank_row(fields: Fields, may_hold_more: bool, cells: Values) -> Values:
    if not (cells.keys() >= set(fields.names) if may_hold_more else cells.keys() == set(fields.names)):
        raise InputError(f"expected the fields {fields.names}, found {list(cells)}")
    try:
        [row] = fields.rows([Record("", cells)])
    except InputError as error:
        raise InputError(str(error).removeprefix(": ")) from None
    if row.images:
        raise InputError("a bank holds no images")
    return cells | row.demo


def _read_request(task: TaskConfig, document: Document, written: _PlainFile) -> WrittenPrompt:
    if written.template is not None:
        raise document.error(["template"], "`request` says where the inputs go, so there is no template beside it")
    try:
        check_body(body := typed(written.request), through_litellm=False)
    except ValueError as error:
        raise document.error(["request"], str(error)) from None
    body, within = without_instructions(body)
    if within and written.instructions:
        raise document.error(["instructions"], "the request's system message has a text too; keep one of the two")
    demos = [
        typed(demo)
        | _read_demo(task, document, index, {name: demo[name] for name in demo if name in task.fields.names})
        for index, demo in enumerate(written.demos or ())
    ]
    text = _with_bank(Text(within or str(written.instructions or ""), demos), task, document, written)
    return WrittenPrompt({PLAIN: text}, read_invariants(task), "", body)


def read_predictors(task: TaskConfig, in_code: Texts) -> dict[str, Text]:
    """The texts in the program's code, except where prompt.yaml gives others."""
    document, texts = Document.read(task.file(PROMPT_FILE)), dict(in_code)
    for name, written in document.validate(_ProgramFile).predictors.items():
        if name not in texts:
            raise document.error(["predictors", name], f"the program's predictors are {list(texts)}")
        texts[name] = Text(
            texts[name].instructions if written.instructions is None else written.instructions.strip(),
            texts[name].demos if written.demos is None else typed(written.demos),
        )
    return texts


def read_prompts(task: TaskConfig) -> dict[str, str]:
    """A function's, to the last space, since its code may join them to other text."""
    written = Document.read(task.file(PROMPT_FILE)).validate(_FunctionFile)
    return {str(name): str(text) for name, text in written.prompts.items()}


def _read_demo(task: TaskConfig, document: Document, index: int, demo: Values) -> Values:
    if demo.keys() != set(task.fields.names):
        raise document.error(["demos", index], f"expected the fields {task.fields.names}, found {list(demo)}")
    cells = {name: str(raw) if isinstance(raw, Unquoted) else typed(raw) for name, raw in demo.items()}
    try:
        [row] = replace(task.fields, needs_references=True).rows([Record("", cells)])
    except InputError as error:
        name, _, problem = str(error).removeprefix(": ").partition(": ")
        raise document.error(["demos", index, name], problem) from None
    if stored := [image.column for image in row.images if image.read]:
        raise document.error(["demos", index, stored[0]], "a demo's image must be a URL, as every app is sent the demo")
    return row.demo


def write_text_of(version: Version, task: TaskConfig) -> None:
    """Put a version's texts and any request into prompt.yaml, leaving the rest as people wrote it."""
    path = task.file(PROMPT_FILE)
    text = files.read_text(path)
    items = dict(version.editable)
    items.pop("descriptions", None)  # they stand in the request
    before = typed(Document(path, text).data)
    written = before.get("request") if isinstance(before, dict) else None
    body = version.body if isinstance(version, Chat) and version.body else None
    if as_text(written) != as_text(body):
        items["request"] = body
        if body and before.get("template") is not None:
            items["template"] = None
    if isinstance(version, Chat) and version.bank:
        items["bank"] = banks.as_written(version.bank, version.picks)
    elif isinstance(before, dict) and before.get("bank") is not None:
        items["bank"] = None
    for name, value in items.items():
        text = Document(path, text).with_item(None, name, value)
    files.write(path, text.encode())
