"""The thing being tuned, which DSPy calls the student. All that the search knows of the kinds of version is here."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from holdgate.artifact.outputs import Values
from holdgate.artifact.program import Program
from holdgate.artifact.version import PLAIN, Text, Texts, Version
from holdgate.data.rows import Row
from holdgate.search.link import Link
from holdgate.search.performers import Perform, plain_performer, program_performer

_ONE_TEXT = '{"instructions": ..., "demos": [...]}'


class Student(Protocol):
    base: Version  # every candidate is this version with other texts
    perform: Perform
    has_inner_steps: bool  # whose demos no label gives

    def labelled_demos(self, row: Row) -> dict[str, Values]:
        """The demo that a row's label gives to each text that can take one."""

    def to_json(self, texts: Texts) -> Mapping[str, Any]:
        """Texts as an outside command reads and writes them."""

    def from_json(self, document: Any) -> Texts:
        """The reverse. Raises ValueError for any other shape."""


def load_student(base: Version, gateway: Link, code: Path, threads: int) -> Student:
    if base.program:
        return ProgramStudent(base, base.program, gateway, code, threads)
    return PlainStudent(base, gateway)


class PlainStudent:
    has_inner_steps = False

    def __init__(self, base: Version, gateway: Link) -> None:
        self.base, self.perform = base, plain_performer(gateway)

    def labelled_demos(self, row: Row) -> dict[str, Values]:
        return {PLAIN: row.demo}

    def to_json(self, texts: Texts) -> Mapping[str, Any]:
        return vars(texts[PLAIN])

    def from_json(self, document: Any) -> Texts:
        try:
            return {PLAIN: Text(**document)}
        except TypeError:
            raise ValueError(f"expected only {_ONE_TEXT}") from None


class ProgramStudent:
    has_inner_steps = True

    def __init__(self, base: Version, program: Program, gateway: Link, code: Path, threads: int) -> None:
        from holdgate.execute.dspy.load import load  # a plain task does not wait for DSPy's import

        self.base, self.program = base, program
        self.module = load(program.entry, code)
        self.perform = program_performer(gateway, self.module, threads)

    def labelled_demos(self, row: Row) -> dict[str, Values]:
        return {
            name: {field: row.demo[field] for field in self.program.field_names(name) if field in row.demo}
            for name, sides in self.program.fields.items()
            if all(row.demo.keys() & set(side) for side in sides.values()) and "tools" not in sides["inputs"]
        }

    def to_json(self, texts: Texts) -> Mapping[str, Any]:
        return {"predictors": {name: vars(text) for name, text in texts.items()}}

    def from_json(self, document: Any) -> Texts:
        match document:
            case {"predictors": dict(predictors)} if len(document) == 1:
                with suppress(TypeError):
                    return {name: Text(**text) for name, text in predictors.items()}
        raise ValueError(f'expected only {_ONE_TEXT} for each name under "predictors"')
