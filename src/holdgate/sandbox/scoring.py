"""Builds a task's metric inside a child, from built-in scorers and the project's own functions."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from holdgate.errors import ScorerError
from holdgate.scorers.builtin import BUILTIN, OF_ALL_FIELDS
from holdgate.scorers.metric import Answer, Metric, Part, Scoring, builtin

# Gives the project's function of a name, with what to call it in messages, or None.
Find = Callable[[str], tuple[str, Callable[..., Any]] | None]


def assemble(specs: Sequence[dict[str, Any]], find: Find, stand_in: str | None = None) -> Metric:
    """A project's `score` (or, as DSPy has it, `metric`) takes the place of `exact` or `field_accuracy`.

    With a `stand_in`, as in a compile, it takes the place of any metric, and the stand-in of any function not found.
    """
    if stand_in or (len(specs) == 1 and specs[0]["scorer"] in OF_ALL_FIELDS):
        for name, function in filter(None, map(find, ("score", "metric"))):
            return Metric([Part(name, 1, _scoring(function))])
    parts = []
    for spec in specs:
        scorer = spec["scorer"]
        if scorer in BUILTIN:
            scoring = builtin(scorer, spec["field"], spec["options"], spec["types"], spec.get("schemas"))
        elif found := find(scorer):
            scoring = _scoring(found[1])
        elif stand_in:
            scoring = builtin(stand_in, None, {}, spec["types"], spec.get("schemas"))
        else:
            raise ScorerError(
                f"The task names the metric {scorer!r}, which is neither built in ({', '.join(BUILTIN)}) "
                "nor a function of the grader package."
            )
        parts.append(Part(spec["name"], spec["weight"], scoring))
    return Metric(parts)


def _scoring(function: Callable[..., Any]) -> Scoring:
    """Its parameters' names tell a scorer of dicts, with or without `inputs`, from a DSPy metric."""
    parameters = inspect.signature(function).parameters
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [name for name, each in parameters.items() if each.kind in kinds]
    takes_two = len(names) == 2 or "trace" in parameters
    if takes_two and names[:2] != ["expected", "output"]:
        from holdgate.scorers.dspy_metric import call_dspy_metric

        return partial(call_dspy_metric, function, as_dicts="trace" not in parameters and names[0] != "example")

    def scoring(answer: Answer) -> object:
        if not takes_two:
            return function(dict(answer.expected), dict(answer.output), dict(answer.inputs))
        trace = {"trace": None} if "trace" in parameters else {}
        return function(dict(answer.expected), dict(answer.output), **trace)

    return scoring
