"""From a promptfoo config to rows, a request and a metric, naming all that stays behind."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from holdgate.api.add.inferred import on_a_model
from holdgate.api.add.promptfoo.assertions import Scoring, Test, filled, scoring_of
from holdgate.api.add.promptfoo.config import FILE, Config, NotCarried, brief, listed
from holdgate.api.add.promptfoo.prompts import request_of
from holdgate.api.add.source import Source
from holdgate.artifact.outputs import OutputType, as_text
from holdgate.data.exports.entry import ANSWER, plain_cells
from holdgate.data.intake import follow_paths
from holdgate.data.table import Record, Table, name_of
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.project.strict_yaml import Unquoted, typed

_MOST_COMBINATIONS = 10_000
_UNREAD = ("scenarios", "extensions", "nunjucksFilters", "derivedMetrics", "redteam")
_CHANGE_THE_PROMPT = ("prefix", "suffix", "transformVars")


def is_config(table: Table | None) -> bool:
    name = Path(table).name.lower() if isinstance(table, str | os.PathLike) else ""
    return name.endswith((".yaml", ".yml")) or (name.startswith("promptfooconfig") and name.endswith(".json"))


def with_config(project: ProjectConfig, source: Source, progress: Progress) -> Source:
    if source.heldout is not None:
        raise InputError("--heldout does not go with a promptfoo config. Add its rows later, with --append.")
    config = Config(source.place)
    has_prompt = source.request is not None or source.prompt or source.program or source.from_dspy
    with config.explained():
        body = None if has_prompt else request_of(config)
        tests = _tests(config, progress)
        scoring = scoring_of(config, tests, None)
    names = list(source.outputs) or [_free_name(_variables(tests, []))]
    is_labelled = all(name in source.paths or name in tests[0].variables for name in names)
    if is_labelled:  # by a variable that the person named
        scoring = Scoring(None, [None] * len(tests), scoring.parts, scoring.rubric)
    rubric = source.rubric or scoring.rubric
    is_scored = bool(scoring.scorer or rubric or is_labelled)
    records = _records(config, tests, scoring, names[0], needs_label=bool(scoring.scorer) and not source.rubric)
    _tell(config, progress)
    if not is_scored:
        raise InputError(
            f"{config.path}: no assertion that can be carried over says what a right answer is. Name the variable "
            "that holds it with --outputs, or give a --rubric."
        )
    follow_paths(records, [*source.inputs, *names], source.paths, is_strict=True)
    types: dict[str, OutputType] = {}
    if scoring.scorer == "contains":
        types[names[0]] = "any-of" if any(isinstance(label, list) for label in scoring.labels) else "text"
    first = [scoring.scorer or "exact"] if scoring.scorer or is_labelled else []
    metric = [] if source.rubric else [*first, *(["judge"] if rubric else []), *scoring.parts]
    if "contains" in as_text(metric) or first:
        progress.note("Unlike promptfoo, holdgate compares answers whatever their case, and `contains` by whole words.")
    return replace(
        source,
        inputs=source.inputs or ([] if body or source.request is not None else _variables(tests, names)),
        outputs=names,
        request=on_a_model(body, project.policy.models, progress) if body else source.request,
        rubric=rubric,
        types=types | dict(source.types),
        metric=metric,
        records=(records, []),
    )


def later_records(task: TaskConfig, table: Table, progress: Progress) -> list[Record]:
    """The tests, labelled as the task's metric reads them."""
    config, [name, *_] = Config(name_of(table)), task.outputs
    scorers = [part.scorer for part in task.policy.metric if not part.options]
    with config.explained():
        tests = _tests(config, progress)
        scoring = scoring_of(config, tests, "contains" if "contains" in scorers else "exact")
    is_labelled = name in task.policy.columns or name in tests[0].variables
    if is_labelled:
        scoring = replace(scoring, labels=[None] * len(tests))
    records = _records(config, tests, scoring, name, needs_label=task.policy.needs_references and not is_labelled)
    _tell(config, progress)
    if not records:
        raise InputError(f"{config.path}: none of its tests has an assertion that gives {task.name} a label.")
    follow_paths(records, task.fields.required, task.policy.columns)
    return records


def _free_name(taken: list[str]) -> str:
    name = ANSWER
    while name in taken:
        name = f"right_{name}"
    return name


def _variables(tests: list[Test], outputs: list[str]) -> list[str]:
    return [name for name in dict.fromkeys(name for test in tests for name in test.variables) if name not in outputs]


def _records(config: Config, tests: list[Test], scoring: Scoring, name: str, *, needs_label: bool) -> list[Record]:
    """A variable that a test leaves out is empty, as it is in promptfoo."""
    empty, records = dict.fromkeys(_variables(tests, [name]), ""), []
    for test, label in zip(tests, scoring.labels, strict=True):
        if label is None and needs_label:
            config.left["the test: none of its assertions gives a label"] += 1
        else:
            records.append(
                Record(test.place, test.notes | empty | test.variables | ({} if label is None else {name: label}))
            )
    return records


def _tell(config: Config, progress: Progress) -> None:
    for what, count in config.left.items():
        progress.note(f"Not carried over{f', {count:,} times' if count > 1 else ''}: {what}.")


def _tests(config: Config, progress: Progress) -> list[Test]:
    for key in filter(config.data.__contains__, _UNREAD):
        config.left[f"`{key}`: holdgate reads only the prompts, providers and tests"] += 1
    try:
        default = config.value(config.data.get("defaultTest")) or {}
    except NotCarried as cause:
        raise InputError(f"{config.path}: `defaultTest` cannot be taken: {cause}.") from None
    tests: list[Test] = []
    for place, given in config.tests():
        try:
            tests += _expanded(config, place, default, config.value(given))
        except NotCarried as cause:
            config.left[f"the test: {cause}"] += 1
        except (TypeError, AttributeError):
            raise InputError(
                f"{place}: expected a test, with `vars` as names and values, and a list `assert`."
            ) from None
    if not tests:
        _tell(config, progress)
        raise InputError(f"{config.path}: it has no test that can be carried over. Save them as CSV or YAML beside it.")
    return tests


def _expanded(config: Config, place: str, default: Any, test: Any) -> Iterator[Test]:
    """A variable that is a list of texts makes a test of each."""
    options = (default.get("options") or {}) | (test.get("options") or {})
    if changing := [key for key in _CHANGE_THE_PROMPT if options.get(key)]:
        raise NotCarried(f"its `{changing[0]}` changes the prompt")
    given = (config.value(default.get("vars")) or {}) | (config.value(test.get("vars")) or {})
    expands = not typed(options.get("disableVarExpansion"))
    choices = {
        name: [_variable(config, x) for x in (each if expands and _are_texts(each) else [each])]
        for name, each in given.items()
    }
    if math.prod(map(len, choices.values())) > _MOST_COMBINATIONS:
        raise InputError(f"{place}: its lists of values make over {_MOST_COMBINATIONS:,} tests.")
    transform = {"transform": True} if options.get("transform") or options.get("postprocess") else {}
    assertions = [each | transform for owner in (default, test) for each in _assertions(config, owner)]
    notes = plain_cells(typed((default.get("metadata") or {}) | (test.get("metadata") or {})))
    for values in product(*choices.values()):
        variables = dict(zip(choices, values, strict=True))
        texts = {name: filled(value, variables) for name, value in variables.items() if isinstance(value, str)}
        yield Test(place, variables | texts, notes, assertions)


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in typed(value))


def _variable(config: Config, given: Any) -> Any:
    try:
        value = config.value(given) if isinstance(given, str) and given.startswith(FILE) else given
    except NotCarried as cause:
        raise NotCarried(f"a variable is {brief(given)}, and {cause}") from None
    is_spelt_otherwise = isinstance(value, Unquoted) and as_text(typed(value)) != value  # such as 007 or 1.10
    return str(value) if is_spelt_otherwise else typed(value)


def _assertions(config: Config, test: Any) -> Iterator[dict[str, Any]]:
    for given in listed(test.get("assert")):
        try:
            assertion = config.value(given)
        except NotCarried as cause:
            config.left[f"the assertion {brief(given)}: {cause}"] += 1
            continue
        for each in listed(assertion):
            is_all = each.get("type") == "assert-set" and "threshold" not in each
            yield from map(dict, listed(each.get("assert"))) if is_all else [each]
