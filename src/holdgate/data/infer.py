"""Works out an output's type from its column."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from holdgate.artifact.inputs import InputType, read_input
from holdgate.artifact.outputs import STRUCTURES, Output, OutputType, as_text, is_blank, json_in, label_key
from holdgate.data import numbers
from holdgate.data.arrays import MEANINGS, kind_of_arrays, read_python_lists
from holdgate.data.rows import normalise
from holdgate.data.structures import kind_of_structures
from holdgate.data.table import Record
from holdgate.errors import InputError

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)
MAX_LABELS, _MAX_LABEL_LENGTH = 200, 80
IF_UNLABELLED = "If the file has no labels, leave out --data, and give it to `holdgate gate --traffic` later."


def infer_output(records: Sequence[Record], name: str, declared: OutputType | None, *, alone: bool) -> Output:
    """An empty cell means "no value" among several outputs, and a missing label when the output is `alone`."""
    if not any(name in record.cells for record in records):
        raise InputError(f"{records[0].place}: no field {name!r}. It has {list(records[0].cells)}. {IF_UNLABELLED}")
    filled = [record for record in records if not is_blank(record.cells.get(name))]
    optional = len(filled) < len(records)
    if not filled or (optional and alone):
        blank = next(record for record in records if is_blank(record.cells.get(name)))
        are_calls = (declared or (filled and kind_of_structures(filled, name))) == "calls"
        answer = "its calls, which are [] if none is due" if are_calls else "its answer"
        raise InputError(f"{blank.place}: {name} is empty. Give the row {answer}, or remove it.")

    openings = {as_text(each.cells[name])[0] for each in filled}
    if declared in (*MEANINGS, *STRUCTURES) or (not declared and openings <= {"[", "{"}):
        read_python_lists(filled, name, or_dicts=declared not in MEANINGS)
    if not declared and (nested := kind_of_structures(filled, name)):
        return Output(nested, optional=optional)
    if declared in (None, "number"):
        numbers.read_decimal_commas(filled, name, is_number=bool(declared))
        numbers.refuse_a_total(filled, name)
    if declared is None:
        numbers.refuse_doubtful_numbers(filled, name)
    counts = Counter(as_text(record.cells[name]).strip() for record in filled)
    labels: dict[str, str] = {}
    for text, _ in counts.most_common():
        labels.setdefault(label_key(text), text)
    kind = declared or kind_of_arrays(filled, name) or _kind(counts, len(labels))
    if kind == "enum" and not declared:
        _refuse_lookalikes(filled, name, labels.values())
    return Output(kind, tuple(sorted(labels.values())) if kind == "enum" else (), optional)


def _refuse_lookalikes(records: Sequence[Record], name: str, commonest_first: Iterable[str]) -> None:
    """A stray full stop must not quietly make a label of its own."""
    usual: dict[str, str] = {}
    for label in commonest_first:
        if (key := normalise(label)) and usual.setdefault(key, label) != label:
            place = next(each.place for each in records if as_text(each.cells[name]).strip() == label)
            raise InputError(
                f"{place}: {name} is {label!r}, and elsewhere {usual[key]!r}. "
                f"Write it one way or, if they differ, pass `--types {name}=enum`."
            )


def infer_input(records: Sequence[Record], name: str) -> InputType | None:
    cells = [cell for record in records if not is_blank(cell := record.cells.get(name))]
    for kind in ("conversation", "documents"):
        with suppress(ValueError):
            if any([read_input(kind, cell) for cell in cells]):  # noqa: C419 - every cell must be read
                return kind
    return None


def _kind(counts: Counter[str], distinct: int) -> OutputType:
    if all(text.casefold() in ("true", "false") for text in counts):
        return "boolean"
    numeric = all(map(_PLAIN_NUMBER.fullmatch, counts))
    if numeric and all(as_text(json_in(text)) == text for text in counts):
        return "number"
    # Good-Turing: the share of answers seen only once estimates how often a new one will turn up.
    closed = sum(count == 1 for count in counts.values()) <= 0.05 * counts.total()
    short = all(len(text) <= _MAX_LABEL_LENGTH and "\n" not in text for text in counts)
    if closed and short and 2 <= distinct <= min(MAX_LABELS, counts.total() / 3):
        return "enum"
    return "number" if numeric else "text"
