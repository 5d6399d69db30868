"""promptfoo gives each test its own checks, and a task has one metric. This finds the metric that keeps the most."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from holdgate.api.add.promptfoo.config import Config, NotCarried, brief, listed
from holdgate.artifact.outputs import Values, as_text, is_blank
from holdgate.artifact.template import cut, name_in, tags_in
from holdgate.project.metric import MetricPart
from holdgate.project.strict_yaml import typed

_SCORERS = {"equals": "exact"} | dict.fromkeys(("contains", "icontains", "contains-any", "icontains-any"), "contains")
_OF_ALL = ("contains", "icontains", "regex", "is-json", "llm-rubric")  # carried where every test has the very same
_CODE = ("javascript", "python", "ruby", "webhook", "fn", "eval")


@dataclass(frozen=True)
class Test:
    place: str
    variables: Values
    notes: Values
    assertions: list[Any]


@dataclass(frozen=True)
class Scoring:
    scorer: str | None  # for the labels, if they are used
    labels: list[Any]  # one for each test, or None
    parts: list[dict[str, Any]]  # of the metric, that need no label
    rubric: str | None


def scoring_of(config: Config, tests: Sequence[Test], scorer: str | None) -> Scoring:
    """`scorer` is the task's, if it has one already. What cannot be carried is counted in `config.left`."""
    keys = [{_key(each): each for each in test.assertions} for test in tests]
    shared = {key: each for key, each in keys[0].items() if all(key in own for own in keys) and _needs_no_label(each)}
    parts: list[dict[str, Any]] = []
    rubrics: list[str] = []
    for assertion in shared.values():
        try:
            part = _part(config, assertion, len(parts) + 1)
            rubrics += [part["rubric"]] if "rubric" in part else []
            parts += [] if "rubric" in part else [part]
        except NotCarried as cause:
            config.left[_named(assertion, cause)] += len(tests)
    offers = [
        _offers(config, test, [each for key, each in own.items() if key not in shared])
        for test, own in zip(tests, keys, strict=True)
    ]
    counts = Counter(each[0][0] for each in offers if each)
    if scorer is None and counts and not (rubrics and 2 * counts.total() < len(tests)):
        scorer = counts.most_common(1)[0][0]
    labels = [_label(config, each, scorer) for each in offers]
    return Scoring(scorer, labels, parts, "\n".join(rubrics) or None)


def _key(assertion: Any) -> str:
    return json.dumps(assertion, sort_keys=True)


def _named(assertion: Any, cause: object) -> str:
    value = assertion.get("value", assertion.get("threshold"))
    return f"the assertion {assertion.get('type')}{'' if value is None else f' {brief(value)!r}'}: {cause}"


def _needs_no_label(assertion: Any) -> bool:
    return assertion.get("type") in _OF_ALL and not tags_in(as_text(assertion.get("value")))


def _value(config: Config, assertion: Any) -> Any:
    if assertion.get("type", "").removeprefix("not-") in _CODE:
        raise NotCarried("holdgate runs no code from a config. Write it as a scorer of your own")
    if "transform" in assertion:
        raise NotCarried("it checks what a `transform` gives, and holdgate runs no code from a config")
    if typed(assertion.get("weight")) == 0:
        raise NotCarried("its weight is 0")
    if assertion.get("type") not in (*_SCORERS, *_OF_ALL):
        raise NotCarried("holdgate has no scorer like it")
    return config.value(assertion.get("value"))


def _part(config: Config, assertion: Any, number: int) -> dict[str, Any]:
    kind, value = assertion["type"], _value(config, assertion)
    if kind != "is-json" and is_blank(value):
        raise NotCarried("it has no value")
    if kind == "llm-rubric":
        return {"rubric": str(as_text(value))}
    part: dict[str, Any] = {"scorer": "contains", "text": str(as_text(value))}
    if kind == "regex":
        part = {"scorer": "regex", "pattern": str(value)}
    elif kind == "is-json":
        part = {"scorer": "json_schema", "schema": typed(value) or {"type": ["object", "array"]}}
    part |= {"name": f"{kind}-{number}"} | ({"weight": typed(assertion["weight"])} if "weight" in assertion else {})
    try:
        MetricPart.model_validate(part)
    except ValueError:
        raise NotCarried("its value is none that Python can use") from None
    return part


def _offers(config: Config, test: Test, assertions: list[Any]) -> list[tuple[str, Any, Any]]:
    """The scorer, label and assertion of each that says what the answer is, the strictest first."""
    found = []
    for assertion in assertions:
        try:
            value = _value(config, assertion)
            if assertion["type"] not in _SCORERS:
                raise NotCarried("a task has one metric, and this is not the same for every test")
            if is_blank(value := filled(value, test.variables)):
                raise NotCarried("it has no value")
            is_any = assertion["type"].endswith("-any")
            label = [as_text(each) for each in listed(value)] if is_any else value
            found.append((_SCORERS[assertion["type"]], label, assertion))
        except NotCarried as cause:
            config.left[_named(assertion, cause)] += 1
    return sorted(found, key=lambda each: each[0] != "exact")


def filled(value: Any, variables: Values) -> Any:
    if isinstance(value, list):
        return [filled(each, variables) for each in value]
    if not isinstance(value, str):
        return typed(value)
    if unknown := [tag for tag in tags_in(value) if name_in(tag) not in variables]:
        raise NotCarried(f"{brief(unknown[0])} is not one of the test's variables")
    pieces = cut(str(value), tags_in(value))
    return "".join(as_text(variables[name_in(piece)]) if index % 2 else piece for index, piece in enumerate(pieces))


def _label(config: Config, offers: list[tuple[str, Any, Any]], scorer: str | None) -> Any:
    """An answer that equals a text also contains it, but not the other way round."""
    fitting = [each for each in offers if scorer and each[0] in (scorer, "exact")]
    for offer in offers:
        if not fitting:
            cause = f"the task is scored by `{scorer}`" if scorer else "too few tests have one, so the judge scores"
        elif offer is not fitting[0]:
            cause = "a row has one label, and the test's other assertion gave it"
        elif offer[0] != scorer:
            cause = "most tests ask only that the answer contain a text, so this one is scored that way too"
        else:
            continue
        config.left[_named(offer[2], cause)] += 1
    return fitting[0][1] if fitting else None
