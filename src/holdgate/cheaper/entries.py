"""What `--cheaper` needs of policy, checked before any call."""

from collections.abc import Sequence

from holdgate.errors import InputError
from holdgate.execute.runner import Side
from holdgate.project.layout import POLICY_FILE, TaskConfig


def margin_of(task: TaskConfig) -> float:
    if task.policy.gate.margin is None:
        raise InputError(
            f"--cheaper needs to know how much quality may be given up. Set `gate.margin` for {task.name} in "
            f"{POLICY_FILE}, as in `gate: {{margin: 0.03}}` for at most three points."
        )
    return task.policy.gate.margin


def entries_named(task: TaskConfig, given: Sequence[str]) -> list[str]:
    names, models = list(dict.fromkeys(filter(None, (each.strip() for each in given)))), task.project.policy.models
    for name in names:
        if name not in models:
            raise InputError(
                f"--cheaper takes entries of `models` in {POLICY_FILE}, which has {', '.join(models)} and no {name!r}."
            )
        if task.policy.function and name != task.model_entry:
            raise InputError(
                f"The function of {task.name} names its models in its own code, so --cheaper can only shorten its "
                "prompts: give it no name. To change a model, edit the code and run `holdgate run`."
            )
        if task.policy.program and models[name].api:
            raise InputError(
                f"A DSPy program sends requests of its own, so it cannot move to {name}, which has an `api`."
            )
    return names


def require_prices(task: TaskConfig, served: Side, others: Sequence[Side]) -> None:
    for side in (served, *others):
        if side.endpoint.price is None:
            raise InputError(
                f"The price of {side.version.model} is unknown, so no saving can be measured. In {POLICY_FILE}, give "
                "its entry `price: {input: 0.4, output: 1.6}`, in dollars for a million tokens."
            )
    assert served.endpoint.price
    if not (served.endpoint.price.input or served.endpoint.price.output):
        raise InputError(
            f"{served.version.model} costs nothing, so nothing can be cheaper. Give each model a `price` in "
            f"{POLICY_FILE}. For embedded ones, prices in proportion to their parameters will do."
        )
    for side in others:
        if side.endpoint.model.api_base != task.project.policy.models[side.name].api_base:
            raise InputError(
                f"Another entry of `models` has the same model and params as {side.name}, and a version names no "
                f"address, so the gate would use that one. Remove or change it in {POLICY_FILE}."
            )
