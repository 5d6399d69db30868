"""`run` for many tasks: one after another, so that each model's limits hold for all of them together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from holdgate.api.run import Ran, run
from holdgate.errors import HoldgateError
from holdgate.execute.session import recording
from holdgate.live import turns
from holdgate.live.learn import Signals
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.project.policy import CompilePolicy

CAPS = ("max_calls", "max_cost", "max_seconds")


@dataclass
class Swept:
    """With neither a result nor an error, the task was skipped."""

    task: TaskConfig
    inputs: str = ""
    ran: Ran | None = None
    error: HoldgateError | None = None


def sweep(project: ProjectConfig, tasks: list[TaskConfig], given: Mapping[str, Any], progress: Progress) -> list[Swept]:
    """The caps that are `given` are for all compiles together. Each gets an even share of what is left."""
    left = {name: value for name, value in given.items() if name in CAPS}
    choices = {name: value for name, value in given.items() if name not in CAPS}
    results = [Swept(task) for task in tasks]
    due = [each for each in results if _is_due(each, given)]
    with recording(project, progress):
        for number, each in enumerate(due):
            options = _with_a_share(each.task.policy.compile.model_copy(update=choices), left, len(due) - number)
            spent = {name: getattr(options, name) for name in left}  # all of it, unless it is known to be less
            try:
                each.ran = run(each.task, options, progress)
                spent |= {"max_calls": each.ran.compiled.usage.calls, "max_cost": each.ran.compiled.usage.cost}
                _note(each.task, each.inputs, each.ran)
            except HoldgateError as error:
                each.error = error
            left = {name: amount - spent[name] for name, amount in left.items()}
    return results


def _is_due(result: Swept, given: Mapping[str, Any]) -> bool:
    task = result.task
    try:
        result.inputs = turns.inputs_of(task, task.policy.compile.model_copy(update=given))
        return bool(result.inputs != turns.last(task.history())["inputs"])
    except HoldgateError as error:
        result.error = error
        return False


def _with_a_share(options: CompilePolicy, left: Mapping[str, float], tasks: int) -> CompilePolicy:
    shares = {name: amount // tasks if name == "max_calls" else amount / tasks for name, amount in left.items()}
    return options.model_copy(update={name: min(each, getattr(options, name) or each) for name, each in shares.items()})


def _note(task: TaskConfig, inputs: str, ran: Ran) -> None:
    if ran.gated.verdict.verdict != "invalid":
        history = task.history()
        ending = "rejected" if not ran.promoted else "waiting" if ran.promoted.action == "shadow" else "published"
        turns.note(history, Signals(turns.last(history)["read_to"]), inputs, ending, ran.compiled.digest)
