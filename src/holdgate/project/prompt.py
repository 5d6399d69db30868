"""compile/<task>/prompt.yaml: the prompt as people write it."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from holdgate import files
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import PLAIN, Text, Texts, Version, default_template, templated, variables
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.project.layout import PROMPT_FILE, TaskConfig
from holdgate.project.strict_yaml import Document, Strict, Unquoted, typed


class _Text(Strict):
    instructions: str | None = None
    demos: list[dict[str, Any]] | None = None


class _PlainFile(_Text):
    invariants: list[str] = Field(default_factory=list)
    template: str | None = None


class _ProgramFile(Strict):
    invariants: list[str] = Field(default_factory=list)
    predictors: dict[str, _Text] = Field(default_factory=dict)


class _AnyFile(_PlainFile, _ProgramFile):
    """With the keys of every kind."""


@dataclass(frozen=True)
class WrittenPrompt:
    texts: Texts
    invariants: list[str]
    template: str


def read_invariants(task: TaskConfig) -> list[str]:
    written = Document.read(task.file(PROMPT_FILE)).validate(_AnyFile)
    return [sentence.strip() for sentence in written.invariants]


def read_prompt(task: TaskConfig, document: Document | None = None) -> WrittenPrompt:
    document = document or Document.read(task.file(PROMPT_FILE))
    written = document.validate(_PlainFile)
    inputs = templated(task.policy.inputs, task.policy.input_types)
    template = default_template(inputs) if written.template is None else written.template
    if unknown := sorted(variables(template) - set(inputs)):
        raise document.error(["template"], f"{{{{{unknown[0]}}}}} is not one of the inputs {inputs}")
    if unused := [name for name in inputs if name not in variables(template)]:
        raise document.error(["template"], f"the input {unused[0]} is never used; add {{{{{unused[0]}}}}}")
    demos = [_read_demo(task, document, index, demo) for index, demo in enumerate(written.demos or ())]
    return WrittenPrompt({PLAIN: Text((written.instructions or "").strip(), demos)}, read_invariants(task), template)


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


def _read_demo(task: TaskConfig, document: Document, index: int, demo: Values) -> Values:
    if demo.keys() != set(task.fields.names):
        raise document.error(["demos", index], f"expected the fields {task.fields.names}, found {list(demo)}")
    cells = {name: str(raw) if isinstance(raw, Unquoted) else typed(raw) for name, raw in demo.items()}
    try:
        [row] = replace(task.fields, needs_references=True).rows([Record("", cells)])
    except InputError as error:
        name, _, problem = str(error).removeprefix(": ").partition(": ")
        raise document.error(["demos", index, name], problem) from None
    return row.demo


def write_text_of(version: Version, task: TaskConfig) -> None:
    """Put a version's instructions and demos into prompt.yaml, leaving the rest as people wrote it."""
    path = task.file(PROMPT_FILE)
    text = files.read_text(path)
    for name, value in version.editable.items():
        text = Document(path, text).with_item(None, name, value)
    files.write(path, text.encode())
