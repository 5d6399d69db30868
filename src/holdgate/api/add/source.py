"""What a person gives `add`, and the texts and program that it names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from holdgate import files
from holdgate.api.add.function import check_names
from holdgate.artifact.outputs import OutputType
from holdgate.data.table import Record, Table, name_of
from holdgate.errors import InputError
from holdgate.execute.dspy.description import Description, describe
from holdgate.execute.sandboxes import sandbox_rules
from holdgate.execute.source import source_from
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig
from holdgate.project.request import Given
from holdgate.scorers.scale import scale_of


@dataclass(frozen=True)
class Source:
    data: Table | None
    inputs: Sequence[str]
    outputs: Sequence[str]
    prompt: str | Path | Mapping[str, str | Path] | None = None  # by name, for a function
    heldout: Table | None = None
    rubric: str | Path | None = None
    program: str | None = None  # FILE.py:NAME, kept as a program
    from_dspy: str | None = None  # FILE.py:NAME, turned into a plain prompt
    types: Mapping[str, OutputType] = field(default_factory=dict)
    seed: int = 0
    request: Given | None = None
    group: str | None = None  # the column that ties rows together, or `none`
    # The rest is found out as the source is read.
    paths: Mapping[str, str] = field(default_factory=dict)  # where in the file a column is
    records: tuple[list[Record], list[Record]] | None = None  # those of `data` and of `heldout`
    metric: Sequence[object] = ()  # as in holdgate.yaml, if the source has one
    labelled_by: Literal["model"] | None = None
    samples: Sequence[Record] = ()  # of the inputs, from a file with no labels

    @property
    def place(self) -> Path:
        return name_of([] if self.data is None else self.data)


def program_of(project: ProjectConfig, source: Source) -> tuple[dict[str, str], str, Description | None]:
    """The program's files, its entry within a task's folder, and what it holds."""
    is_function = isinstance(source.prompt, Mapping)
    if is_function and not source.program:
        raise InputError("Prompts with names are for a function. Give it as --program FILE.py:NAME.")
    if (
        sum(
            map(bool, (source.prompt and not is_function, source.program, source.from_dspy, source.request is not None))
        )
        > 1
    ):
        raise InputError(
            "Give only one of --prompt, --request, --program and --from-dspy. A function takes --prompt NAME=FILE."
        )
    if not (given := source.program or source.from_dspy):
        return {}, "", None
    file, _, name = given.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Expected a program as FILE.py:NAME, found {given!r}.")
    code, entry = source_from(Path(file)), f"{Path(file).name}:{name}"
    if is_function:
        return code, entry, None
    return code, entry, describe(entry, code, sandbox_rules(project), to_run=bool(source.program))


def named_prompts(source: Source) -> dict[str, str]:
    if not isinstance(source.prompt, Mapping):
        return {}
    check_names(source.prompt)
    return {name: _read_exactly(given) for name, given in source.prompt.items()}


def with_fields_of(described: Description, source: Source) -> Source:
    if len(described.fields) > 1:
        if source.from_dspy:
            raise InputError(f"{source.from_dspy} has {len(described.fields)} predictors. Use --program for it.")
        return source
    [sides] = described.fields.values()
    outputs = [name for name in sides["outputs"] if name != "reasoning"]
    return replace(source, inputs=source.inputs or sides["inputs"], outputs=source.outputs or outputs)


def read_words(given: str | Path) -> str:
    return _read_exactly(given).strip()


def _read_exactly(given: str | Path) -> str:
    if isinstance(given, str) and re.fullmatch(r"\S{1,200}\.(txt|md)", given):
        raise InputError(f"Expected the text itself, found {given!r}. To read that file, pass Path({given!r}).")
    text = given if isinstance(given, str) else files.read_text(given)
    if not text.strip():
        raise InputError("The given text is empty." if isinstance(given, str) else f"{given}: the file is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_rubric(given: str | Path, progress: Progress) -> str:
    rubric = read_words(given)
    try:
        progress.note(f"The judge will give {scale_of(rubric)}.")
    except ValueError as error:
        raise InputError(f"{'The rubric' if isinstance(given, str) else given}: {error}.") from None
    return rubric
