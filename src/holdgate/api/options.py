"""The arguments that several methods take."""

import os
from collections.abc import Sequence
from typing import TypedDict

from pydantic import ValidationError

from holdgate.artifact.version import Version
from holdgate.errors import InputError
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.results.changes import Compiled

Candidate = str | os.PathLike[str] | Compiled | Version | None  # a file, "prompt" for prompt.yaml, None for the latest
Cheaper = bool | str | Sequence[str]  # entries of `models`, or True for a shorter prompt on the present one
Which = int | str | os.PathLike[str]  # a version's number, "served", "candidate", "prompt", or a file


class CompileOptions(TypedDict, total=False):
    """Each stands in for the key of the same name in the task's `compile` block."""

    optimizer: str | None
    max_calls: int | None
    max_cost: float | None
    max_seconds: float | None
    seed: int | None


def compile_policy(task: TaskConfig, options: CompileOptions) -> CompilePolicy:
    if unknown := options.keys() - CompileOptions.__annotations__.keys():
        raise InputError(f"{min(unknown)} is no option. These are: {', '.join(CompileOptions.__annotations__)}.")
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return CompilePolicy.model_validate(task.policy.compile.model_dump() | given)
    except ValidationError as failure:
        error = failure.errors()[0]
        if not error["loc"]:
            raise InputError(f"{str(error['ctx']['error']).capitalize()}.") from None
        option = str(error["loc"][0]).replace("_", "-")
        raise InputError(f"--{option} {error['msg'].removeprefix('Input ')}, not {error['input']!r}.") from None
