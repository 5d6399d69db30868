"""A task's metric: one scorer, or a weighted sum of named parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from holdgate.artifact.outputs import STRUCTURES, Values
from holdgate.scorers.acceptable import acceptable, one_answer
from holdgate.scorers.builtin import OF_ALL_FIELDS, OF_ONE_FIELD, Schemas, in_words
from holdgate.scorers.calling import blaming, checked
from holdgate.scorers.sameness import distinct
from holdgate.scorers.score import Score


@dataclass(frozen=True)
class Answer:
    """One parsed answer and its row, as a scorer gets them."""

    place: str
    inputs: Values
    expected: Values
    output: Values
    columns: Values = field(default_factory=dict)  # the row's other columns
    judged: Sequence[Any] | None = None  # the judge's score and reason, which come through the gateway


Scoring = Callable[[Answer], object]


@dataclass(frozen=True)
class Part:
    name: str
    weight: float
    scoring: Scoring


@dataclass(frozen=True)
class Metric:
    parts: Sequence[Part]

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self.parts)

    def __call__(self, answer: Answer, *, secret: bool = False) -> Score:
        """With `secret`, no error repeats text that could have come from the row."""
        scores = {}
        for part in self.parts:
            who = f"On {answer.place}, the scorer {part.name}"
            with blaming(who, quote=not secret):
                result = part.scoring(answer)
            scores[part.name] = checked(result, who)
        if len(scores) == 1:
            [(name, only)] = scores.items()
            return Score(only.value, only.feedback, only.parts or {name: only.value})
        total = sum(part.weight * scores[part.name].value for part in self.parts) / sum(
            part.weight for part in self.parts
        )
        feedback = " ".join(f"{name}: {score.feedback}" for name, score in scores.items() if score.value < 1)
        return Score(min(total, 1.0), feedback or "Correct.", {name: score.value for name, score in scores.items()})


def builtin(
    scorer: str, name: str | None, options: Values, types: Mapping[str, str], schemas: Schemas | None = None
) -> Scoring:
    """`name` is the output field to score, if the scorer is given one."""

    def scoring(answer: Answer) -> Score:
        if scorer == "judge":
            return Score(*answer.judged or ())
        if scorer in OF_ALL_FIELDS:
            expected = {name: answer.expected[name]} if name else answer.expected
            return OF_ALL_FIELDS[scorer](expected, answer.output, types, schemas)
        assert name
        return _of_one_field(scorer, options, name, types[name], answer)

    return scoring


def _of_one_field(scorer: str, options: Values, name: str, kind: str, answer: Answer) -> Score:
    expected, found = answer.expected[name], answer.output[name]
    if found is not None and not needs_reference(scorer, options):
        return OF_ONE_FIELD[scorer](expected, found, **options)
    wrong = Score(0, f"{name} should be {in_words(kind, expected)}.")
    if found is None or expected is None:
        return Score(1, "Correct.") if found == expected else wrong
    if kind == "set":
        expected, found = distinct(expected), distinct(found)
    references = expected if kind == "any-of" else [expected]
    if kind in STRUCTURES:
        references = [one_answer(each) for each in acceptable(expected) or references]
    best = max((OF_ONE_FIELD[scorer](each, found, **options) for each in references), key=lambda score: score.value)
    # Another label is another answer, even if it holds this one's words, as `not safe` holds `safe`.
    return wrong if kind == "enum" and found != expected and best.value == 1 else best


def needs_reference(scorer: str, options: Values) -> bool:
    return scorer not in ("judge", "regex", "json_schema") and "text" not in options
