"""A labelled row, checked against its task's fields."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from holdgate.artifact.inputs import InputType, read_input
from holdgate.artifact.outputs import Outputs, Values, as_text, is_blank
from holdgate.data import numbers
from holdgate.data.table import Record, read_table
from holdgate.errors import InputError
from holdgate.scorers.metric import Answer

# Signs and digits can carry the whole meaning (2+3, 2-3), so only sentence punctuation is dropped.
_NOISE = re.compile(r"[!?\"'`\u2018\u2019\u201c\u201d.,;:](?<![.,;:](?=\d))")


def normalise(text: str) -> str:
    """Text without the differences that leave it the same row: case, spacing and punctuation."""
    return " ".join(_NOISE.sub(" ", unicodedata.normalize("NFKC", text).casefold()).split())


def text_of(inputs: Values) -> str:
    return normalise(" | ".join(map(as_text, inputs.values())))


@dataclass(frozen=True)
class Row:
    place: str
    inputs: Values
    expected: Values
    cells: Values  # the row as it was written, other columns included

    @cached_property
    def text(self) -> str:
        return text_of(self.inputs)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def note(self, column: str) -> object:
        """A column that describes the row, such as `group`, whatever the case of its header."""
        return next((cell for name, cell in self.other_cells.items() if name.casefold() == column), None)

    @cached_property
    def group(self) -> str | None:
        """Rows that share a `group`, such as one customer's, are not independent of each other."""
        group = self.note("group")
        return None if is_blank(group) else as_text(group).strip()

    @property
    def demo(self) -> Values:
        return self.inputs | self.expected

    @property
    def is_labelled(self) -> bool:
        return len(self.expected) > 1 or None not in self.expected.values()

    @property
    def other_cells(self) -> Values:
        return {
            name: cell for name, cell in self.cells.items() if name not in self.inputs and name not in self.expected
        }

    def answered(self, output: Values) -> Answer:
        return Answer(self.place, self.inputs, self.expected, output, self.other_cells)


@dataclass(frozen=True)
class Fields:
    """What a task's rows must hold."""

    inputs: Sequence[str]
    outputs: Outputs
    input_types: Mapping[str, InputType] = field(default_factory=dict)
    needs_references: bool = True

    @property
    def names(self) -> list[str]:
        return [*self.inputs, *self.outputs]

    @property
    def required(self) -> list[str]:
        return self.names if self.needs_references else [*self.inputs]

    def rows(self, records: Iterable[Record], *, secret: bool = False) -> list[Row]:
        """With `secret`, an error says where a row is wrong without quoting it."""
        return [self._row(record, secret) for record in records]

    def take_in(self, path: Path) -> list[Record]:
        """The records of a file that a person brings, rather than one of the project's own."""
        records = read_table(path, self.required)
        for name, output in self.outputs.items():
            if output.type == "number":
                numbers.read_decimal_commas(records, name, is_number=True)
                numbers.refuse_a_total(records, name)
        return records

    def _row(self, record: Record, secret: bool) -> Row:
        cells, inputs, expected = record.cells, {}, {}
        for name in self.inputs:
            if name not in cells:
                raise InputError(f"{record.place}: no field {name!r}. It has {list(cells)}.")
            try:
                inputs[name] = read_input(self.input_types.get(name), cells[name])
            except ValueError as error:
                raise InputError(f"{record.place}: {name}: {error}.") from None
        for name, output in self.outputs.items():
            try:
                is_absent = not self.needs_references and is_blank(cells.get(name))
                expected[name] = None if is_absent else output.read(cells.get(name))
            except ValueError as error:
                problem = f"expected {output.description}" if secret else error
                raise InputError(f"{record.place}: {name}: {problem}.") from None
        return Row(record.place, inputs, expected, cells)
