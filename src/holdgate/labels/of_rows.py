"""The one definition of a row's label: an answer that is one of a few, such as a class or a tool."""

from collections.abc import Sequence
from typing import NamedTuple

from holdgate.artifact.outputs import Output, Outputs, Values, as_text
from holdgate.data.rows import Row
from holdgate.scorers.structure import tools_due

FEW_VALUES = 20  # an output of numbers or text with no more values than this holds labels too
_ROWS_A_VALUE = 3


class Label(NamedTuple):
    output: str
    value: str

    @property
    def names(self) -> tuple[str, str]:
        """The ways in which holdgate.yaml may name it, the more particular first."""
        return f"{self.output}: {self.value}", self.value


def label_outputs(outputs: Outputs, rows: Sequence[Row] = ()) -> dict[str, Output]:
    """Those that hold labels by their type and, given `rows`, those that repeat a few values in them."""
    return {
        name: output
        for name, output in outputs.items()
        if output.type in ("enum", "boolean", "calls") or (output.type in ("text", "number") and _repeats(name, rows))
    }


def _repeats(name: str, rows: Sequence[Row]) -> bool:
    values = [as_text(row.expected[name]) for row in rows if row.is_labelled]
    return len(set(values)) > 1 and are_labels(len(set(values)), len(values))


def are_labels(distinct: int, answers: int) -> bool:
    """Whether so many different values, among so many answers, are labels though their type does not say so."""
    return distinct <= FEW_VALUES and _ROWS_A_VALUE * distinct <= answers


def values_in(output: Output, answer: object) -> list[str]:
    """One label, but for calls, which have one for each tool."""
    return sorted(tools_due(answer)) if output.type == "calls" else [as_text(answer)]


def label_of(output: Output, answer: object) -> str:
    """The same as one name, so that every answer is of exactly one class."""
    return " + ".join(values_in(output, answer))


def labels_in(outputs: Outputs, answers: Values) -> tuple[Label, ...]:
    """`outputs` are those that `label_outputs` gave. `answers` are a row's, or a model's."""
    return tuple(Label(name, value) for name, output in outputs.items() for value in values_in(output, answers[name]))
