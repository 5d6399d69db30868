"""What `add` does for a Python function with named prompts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from holdgate.artifact.function import PROMPT_NAME
from holdgate.errors import InputError
from holdgate.execute.sandboxes import sandbox_rules
from holdgate.execute.source import source_in
from holdgate.project.layout import ProjectConfig
from holdgate.store.log import TASK_NAME


def check_names(prompts: Mapping[str, str | Path]) -> None:
    if not prompts:
        raise InputError("A function needs at least one prompt, as `--prompt NAME=FILE`.")
    for name in prompts:
        if not (isinstance(name, str) and PROMPT_NAME.fullmatch(name)):
            raise InputError(f"A prompt's name is up to 80 letters, digits, - and _. Found {name!r}.")


def inputs_of(
    project: ProjectConfig, task: str, entry: str, code: dict[str, str], given: Sequence[str]
) -> Sequence[str]:
    """The columns that were given, if the function can be called with them, or else its own parameters."""
    from holdgate.execute.function.description import parameters_of  # it loads an HTTP client and server

    put_there = source_in(project.root / "compile" / task) if TASK_NAME.fullmatch(task) else {}  # for it to read
    found = parameters_of(entry, put_there | code, sandbox_rules(project))
    if given and (missing := [name for name in found.required if name not in given]):
        raise InputError(f"{entry} needs the argument `{missing[0]}`, which is not among --inputs {list(given)}.")
    known = [*found.required, *found.optional]
    if unknown := [name for name in given if name not in known and not found.takes_any]:
        raise InputError(f"{entry} has no parameter for the input `{unknown[0]}`. After the prompts it takes {known}.")
    return given or found.required
