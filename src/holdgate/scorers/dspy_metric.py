"""Lets a DSPy metric, `(example, prediction, trace)`, serve as a scorer unchanged."""

import inspect
from collections.abc import Callable
from typing import Any

import dspy

from holdgate.artifact.outputs import Values
from holdgate.scorers.metric import Answer
from holdgate.scorers.score import Score


class _Both(dict[str, Any]):
    """A dict of the outputs, which also answers as DSPy's object does: `(gold, pred)` may be written for either."""

    def __init__(self, outputs: Values, whole: Any) -> None:
        super().__init__(outputs)
        self._whole = whole

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_whole"), name)

    def __missing__(self, name: str) -> Any:
        return self._whole[name]

    def get(self, name: str, default: Any = None, /) -> Any:
        return self._whole.get(name, default)


def call_dspy_metric(metric: Callable[..., Any], answer: Answer, *, as_dicts: bool) -> Any:
    """`trace` is None, as it is whenever DSPy evaluates rather than bootstraps."""
    parameters = inspect.signature(metric).parameters.values()
    required = sum(each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
    example = dspy.Example(**answer.columns | answer.inputs | answer.expected).with_inputs(*answer.inputs)
    prediction = dspy.Prediction(**answer.output)
    if as_dicts:
        example, prediction = _Both(answer.expected, example), _Both(answer.output, prediction)
    result = metric(example, prediction, *[None] * (required - 2))
    return Score(result.score, result.get("feedback") or "") if isinstance(result, dspy.Prediction) else result
