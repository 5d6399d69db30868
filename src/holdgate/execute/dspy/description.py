"""Asks a sandboxed child what a DSPy program holds, since the owner never imports project code."""

from typing import Any

from holdgate.artifact.dspy import Dspy
from holdgate.artifact.program import OWN_MODEL, Program, source_digest
from holdgate.artifact.version import Text
from holdgate.blocking import wait_for
from holdgate.errors import InputError
from holdgate.execute.sandboxes import sandbox_rules
from holdgate.execute.source import source_in
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import OutputPolicy
from holdgate.project.prompt import read_predictors
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.process import Rules, launch


class _Field(OutputPolicy):
    note: str


class Description(Strict):
    dspy: str
    fields: dict[str, dict[str, list[str]]]
    with_own_model: list[str]
    texts: dict[str, Text]
    last_fields: dict[str, _Field]


_described: dict[tuple[str, str], Description] = {}


def build(task: TaskConfig, /, **common: Any) -> Dspy:
    entry, source = task.policy.program or "", source_in(task.folder)
    found = describe(entry, source, sandbox_rules(task.project))
    program = Program(entry, source_digest(source), task.policy.adapter, found.dspy, found.fields, source)
    return Dspy(predictors=read_predictors(task, found.texts), program=program, **common)


def describe(entry: str, source: dict[str, str], rules: Rules, *, to_run: bool = True) -> Description:
    """Without `to_run`, only the program's texts are wanted, so its models do not matter."""

    async def ask() -> Description:
        code = {name: text.encode() for name, text in source.items()}
        async with launch("runner", "holdgate.execute.dspy.worker", code, rules) as child:
            return child.checked(Description, await child.call({"entry": entry}))

    key = entry, source_digest(source)
    if key not in _described:
        _described[key] = wait_for(ask())
    if to_run and (names := _described[key].with_own_model):
        raise InputError(f"{entry}, predictor {', '.join(names)}: {OWN_MODEL}.")
    return _described[key]
