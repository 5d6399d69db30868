"""Builds a function's version, and asks a sandboxed child about it, since the owner never imports project code."""

from typing import Any

from holdgate.artifact.function import Function
from holdgate.artifact.program import source_digest
from holdgate.blocking import wait_for
from holdgate.execute.function.executor import WORKER
from holdgate.execute.source import source_in
from holdgate.project.layout import TaskConfig
from holdgate.project.prompt import read_prompts
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.process import Rules, launch


class Parameters(Strict):
    """Those after the prompts."""

    required: list[str]
    optional: list[str]
    takes_any: bool


def build(task: TaskConfig, /, **common: Any) -> Function:
    source = source_in(task.folder)
    entry = task.policy.function or ""
    return Function(prompts=read_prompts(task), entry=entry, source=source_digest(source), files=source, **common)


def parameters_of(entry: str, source: dict[str, str], rules: Rules) -> Parameters:
    async def ask() -> Parameters:
        async with launch("runner", WORKER, {name: text.encode() for name, text in source.items()}, rules) as child:
            return child.checked(Parameters, await child.call({"entry": entry}))

    return wait_for(ask())
