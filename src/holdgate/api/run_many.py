"""`run` for many tasks: one after another, so that each model's limits hold for all of them together."""

from collections.abc import Mapping, Sequence
from typing import cast

from holdgate.api.options import CompileOptions, compile_policy
from holdgate.api.run import run
from holdgate.errors import HoldgateError
from holdgate.execute.session import Session
from holdgate.live import changes
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.results.changes import Failed, Ran, RanMany, Skipped
from holdgate.store.events import Cycle

_CAPS = ("max_calls", "max_cost", "max_seconds")


def run_many(tasks: Sequence[TaskConfig], options: CompileOptions, session: Session) -> RanMany:
    """The caps among `options` are for all tasks together. Each gets an even share of what is left."""
    left = {name: cast(float, value) for name, value in options.items() if name in _CAPS and value is not None}
    policies = {task.name: compile_policy(task, options) for task in tasks}
    results: dict[str, Ran | Skipped | Failed] = {task.name: Skipped(task.name) for task in tasks}
    due = []
    for task in tasks:
        try:
            if (inputs := changes.inputs_of(task, policies[task.name])) != changes.last_inputs(task.history()):
                due.append((task, inputs))
        except HoldgateError as error:
            results[task.name] = _failed(task, error)
    for number, (task, inputs) in enumerate(due):
        policy = policies[task.name].model_copy(update=_shares(task.policy.compile, left, len(due) - number))
        capped = session.capped(policy.max_cost)
        spent = {name: getattr(policy, name) for name in left}  # all of it, unless it is known to be less
        try:
            results[task.name] = ran = run(task, policy, capped)
            spent["max_calls"] = ran.compile.calls
            _note(task, inputs, ran)
        except HoldgateError as error:
            results[task.name] = _failed(task, error)
        spent["max_cost"] = capped.billed
        left = {name: amount - spent[name] for name, amount in left.items()}
    return RanMany(list(results.values()))


def _shares(own: CompilePolicy, left: Mapping[str, float], tasks: int) -> dict[str, float]:
    shares = {name: amount // tasks if name == "max_calls" else amount / tasks for name, amount in left.items()}
    return {name: min(share, getattr(own, name) or share) for name, share in shares.items()}


def _failed(task: TaskConfig, error: HoldgateError) -> Failed:
    return Failed(task.name, {"code": error.code, "message": str(error)}, error.exit_code)


def _note(task: TaskConfig, inputs: str, ran: Ran) -> None:
    """A task that an outage or the pause cut short is not noted, and so runs again."""
    if ran.verdict != "invalid" and not ran.paused:
        state = "published" if ran.version else "waiting" if ran.promote else "rejected"
        changes.note(task, Cycle(inputs=inputs, state=state, candidate=ran.compile.digest))
