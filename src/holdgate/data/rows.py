"""A labelled row, checked against its task's fields."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from holdgate.artifact.inputs import IMAGES, SPLICED, InputType, read_input
from holdgate.artifact.outputs import STRUCTURES, Output, Outputs, Values, as_text, is_blank, json_in
from holdgate.data import chats, numbers
from holdgate.data.arrays import MEANINGS, read_python_lists
from holdgate.data.images import Image, Shelf, image_in, with_each_image
from holdgate.data.intake import read_rows
from holdgate.data.structures import read_label
from holdgate.data.table import Record, Table
from holdgate.errors import InputError
from holdgate.scorers.acceptable import ANY_OF, acceptable, one_answer
from holdgate.scorers.metric import Answer

# Signs and digits can carry the whole meaning (2+3, 2-3), so only sentence punctuation is dropped.
_NOISE = re.compile(r"[!?\"'`\u2018\u2019\u201c\u201d.,;:](?<![.,;:](?=\d))")
_OTHER_MARKS = str.maketrans(
    dict.fromkeys("«»„‹›「」『』《》〈〉〝〞¿¡\u30fb\u061f\u061b\u06d4\u0964\u0965\u0589\u1362\u200b", " ")  # noqa: RUF001
    | {"\u3002": ".", "\u3001": ",", "\u060c": ",", "\u3010": "[", "\u3011": "]", "\u301c": "~"}
)
_UNSPACED = "[\u3040-\u30ff\u3400-\u9fff]"  # Chinese and Japanese, where a mark leaves no gap when it is left out
_GAPS = re.compile(f"(?<={_UNSPACED})[ .,;:]+| (?={_UNSPACED})")

# Rows cross into sandboxes as JSON, so an expected value says by its own shape what no answer can be.
_NO_REFERENCE = ""  # unlike None, which is the right answer to an optional output


def _as_recorded(text: str) -> str:
    return " ".join(_NOISE.sub(" ", unicodedata.normalize("NFKC", text).casefold()).split())


def normalise(text: str) -> str:
    """Text without the differences that leave it the same row: case, spacing and punctuation."""
    text = _as_recorded(text)
    return text if text.isascii() else _GAPS.sub("", _as_recorded(text.translate(_OTHER_MARKS)))


def _joined(inputs: Values) -> str:
    return " | ".join(map(as_text, inputs.values()))


def text_of(inputs: Values) -> str:
    return normalise(_joined(inputs))


def _one_answer_each(values: Values) -> Values:
    return {name: one_answer(value) for name, value in values.items()}


def _reference(value: object) -> object:
    if (answers := acceptable(value)) and all(isinstance(each, str) for each in answers):
        return answers  # of the type any-of. A structure keeps its marks, which may stand at any depth.
    return None if value == _NO_REFERENCE else value


@dataclass(frozen=True)
class Row:
    place: str
    inputs: Values
    expected: Values
    cells: Values  # the row as it was written, other columns included
    images: Sequence[Image] = ()  # `inputs` holds only their names

    def to_send(self) -> Values:
        """The inputs as an app would give them. Pictures are read each time, so that they do not fill the memory."""
        if not self.images:
            return self.inputs
        inputs = dict(self.inputs)
        for image in self.images:
            inputs[image.column] = image.put_in(inputs[image.column])
        return inputs

    @property
    def image_names(self) -> list[str]:
        return [image.name for image in self.images]

    @cached_property
    def likeness(self) -> str:
        """What near-duplicates are found by. The same question about another picture is another row."""
        return hashlib.sha256(" ".join(self.image_names).encode()).hexdigest() if self.images else self.text

    @cached_property
    def text(self) -> str:
        return text_of(self.inputs)

    @cached_property
    def recorded_text(self) -> str:
        """What logs and outcomes hold hashes of. It must never change, or used rows would look fresh."""
        return _as_recorded(_joined(self.inputs))

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.recorded_text.encode()).hexdigest()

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
        return self.inputs | _one_answer_each(self.expected)

    @property
    def is_labelled(self) -> bool:
        """Whether it has a whole answer to show."""
        answers = list(self.expected.values())
        return _NO_REFERENCE not in answers and answers != [None]

    @property
    def other_cells(self) -> Values:
        return {
            name: cell for name, cell in self.cells.items() if name not in self.inputs and name not in self.expected
        }

    def answered(self, output: Values) -> Answer:
        expected = {name: _reference(value) for name, value in self.expected.items()}
        # The row's own label stands for one of its answers. In a model's, a mark is no mark: it could hedge with it.
        answer = _one_answer_each(output) if output is self.expected else output
        return Answer(self.place, self.inputs, expected, answer, self.other_cells)


def ids_of(rows: Sequence[Row], side: str) -> list[str]:
    """Names that outlast a new label, and rows that are added. Copies of a row are numbered in the file's order."""
    copies: Counter[str] = Counter()
    ids = []
    for row in rows:
        name = f"{side}-{row.fingerprint[:10]}"
        copies[name] += 1
        ids.append(name if copies[name] == 1 else f"{name}-{copies[name]}")
    return ids


@dataclass(frozen=True)
class Fields:
    """What a task's rows must hold."""

    inputs: Sequence[str]
    outputs: Outputs
    input_types: Mapping[str, InputType] = field(default_factory=dict)
    needs_references: bool = True
    shelf: Shelf | None = None  # where the pictures that rows name are stored
    paths: Mapping[str, str] = field(default_factory=dict)  # where a column is found in the files that people bring

    @property
    def names(self) -> list[str]:
        return [*self.inputs, *self.outputs]

    @property
    def required(self) -> list[str]:
        return self.names if self.needs_references else [*self.inputs]

    def rows(self, records: Iterable[Record], *, secret: bool = False) -> list[Row]:
        """With `secret`, an error says where a row is wrong without quoting it."""
        return [self._row(record, secret) for record in records]

    def take_in(self, table: Table) -> list[Record]:
        """The records of a table that a person brings, rather than one of the project's own."""
        return self.tidied(read_rows(table, self.required, self.paths).records)

    def requests_in(self, table: Table, like: Sequence[Row]) -> list[Record]:
        """As `take_in`, with no labels. Where none of the chats in `like` ends with a reply, these lose theirs."""
        records = read_rows(table, self.inputs, self.paths).records
        for name in (name for name, kind in self.input_types.items() if kind in SPLICED):
            ends = {turn["role"] for row in like for turn in row.inputs[name][-1:]}
            is_answer = bool(ends) and "assistant" not in ends
            chats.as_requests(
                records, name, has_own_system=self.input_types[name] != "messages", is_answered_last=is_answer
            )
        return records

    def tidied(self, records: list[Record]) -> list[Record]:
        for name, kind in self.input_types.items():
            if (
                kind in SPLICED
                and self.needs_references
                and all(self.input_types.get(each) == "json" for each in self.inputs if each != name)
            ):
                as_calls = any(output.type == "calls" for output in self.outputs.values())
                chats.take_out_answers(records, name, list(self.outputs), as_calls=as_calls)
            if kind in ("conversation", "turns"):
                chats.take_out_system(records, name)
        for name, output in self.outputs.items():
            if output.type == "number":
                numbers.read_decimal_commas(records, name, is_number=True)
                numbers.refuse_a_total(records, name)
            elif output.type in MEANINGS:
                read_python_lists(records, name)
            elif output.type in STRUCTURES:
                read_python_lists(records, name, or_dicts=True)
        return records

    def _row(self, record: Record, secret: bool) -> Row:
        cells, inputs, expected = record.cells, {}, {}
        images: list[Image] = []
        for name in self.inputs:
            if name not in cells and self.input_types.get(name) not in IMAGES:
                raise InputError(f"{record.place}: no field {name!r}. It has {list(cells)}.")
            try:
                inputs[name] = self._input(name, cells.get(name), images)
            except ValueError as error:
                raise InputError(f"{record.place}: {name}: {error}.") from None
        has_no_answer = not self.needs_references and all(is_blank(cells.get(name)) for name in self.outputs)
        for name, output in self.outputs.items():
            cell, may_be_absent = cells.get(name), not self.needs_references and not output.optional
            try:
                is_absent = has_no_answer or (may_be_absent and is_blank(cell))
                expected[name] = _NO_REFERENCE if is_absent else _expected(output, cell)
            except ValueError as error:
                problem = f"expected {output.description}" if secret else error
                raise InputError(f"{record.place}: {name}: {problem}.") from None
        return Row(record.place, inputs, expected, cells, images)

    def _input(self, name: str, cell: object, images: list[Image]) -> object:
        """Adds to `images` those that it holds."""
        kind = self.input_types.get(name)
        if kind is None:
            return read_input(kind, cell)

        def named(given: object) -> str:
            images.append(replace(image_in(given, self.shelf), column=name, is_bare=kind == "image-base64"))
            return images[-1].name

        cell = with_each_image(kind, cell, named)
        if not any(image.column == name for image in images):
            return read_input(kind, cell)
        if kind not in IMAGES:
            read_input(kind, with_each_image(kind, cell, lambda _: "data:"))  # which would refuse a picture's name
        return cell


def _expected(output: Output, cell: object) -> object:
    if output.type in STRUCTURES:
        return read_label(output, cell)
    if output.type != "any-of" or is_blank(cell):
        return output.read(cell)
    given = json_in(cell) if isinstance(cell, str) else cell
    if isinstance(given, dict):
        given = given.get(ANY_OF, [given])
    answers = given if isinstance(given, list) else [cell]
    if not answers and output.optional:
        return None
    is_broken_array = given is None and as_text(cell).lstrip().startswith(("['", '["'))
    if is_broken_array or not answers or any(is_blank(each) or isinstance(each, list | dict) for each in answers):
        raise ValueError(f"expected an answer, or a JSON array of acceptable ones, found {as_text(cell)[:80]!r}")
    return {ANY_OF: list(dict.fromkeys(map(output.read, answers)))}
