"""`plan` and `calibrate`: what a run would cost and what it could find. Neither calls a model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from holdgate.artifact.outputs import as_text, write_answer
from holdgate.artifact.version import Version, lines_of
from holdgate.data.rows import Row
from holdgate.data.split import families
from holdgate.errors import InputError
from holdgate.execute.evaluator import check_grader
from holdgate.execute.written import as_written
from holdgate.gate.attempts import Ledger
from holdgate.gate.designs import design_for
from holdgate.gate.experiment import opponents, recorded_sizes
from holdgate.heldout.cases import HeldOut
from holdgate.models import catalog
from holdgate.models.choice import model_for_published
from holdgate.models.embedded import weights
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.stats import calibration
from holdgate.stats.design import Design
from holdgate.store.history import History

_CHARACTERS_A_TOKEN = 4
_REFLECTION_SHARE, _REFLECTION_ROWS, _REFLECTION_REPLY = 0.05, 6, 600


def _next_design(task: TaskConfig, heldout: HeldOut, history: History) -> tuple[Design, int, Ledger]:
    ledger, total = Ledger(history, heldout), len(families(heldout.rows, task.visible_rows()))
    attempt = 1 + ledger.attempts(history.version(history.served).behaviour if history.served else "")
    design = design_for(task.policy, heldout.rows, attempt, total, is_builtin=check_grader(task, heldout.grader))
    return design, attempt, ledger


def plan(task: TaskConfig, options: CompilePolicy) -> dict[str, Any]:
    """Calls are upper bounds, but for retries and a program's loops. Costs assume all the demos allowed."""
    if task.model.is_embedded:
        weights.locate(task.model.model, task.project.root)  # or a misspelt one would be planned at no cost
    heldout, history = HeldOut.locked(task), task.history()
    design, attempt, ledger = _next_design(task, heldout, history)
    sample = task.rows("train")[:200]
    is_searching = options.optimizer != "none"
    prompt = written = as_written(task)
    if is_searching:
        demos = [row.demo for row in sample[: options.max_demos]]
        prompt = prompt.with_texts(
            {name: replace(text, demos=demos or text.demos) for name, text in prompt.texts.items()}
        )
    per_call = catalog.cost(catalog.price_of(task.model), *_tokens(prompt, sample))
    reading = _REFLECTION_ROWS * sum(_tokens(written, sample)) + _REFLECTION_REPLY
    per_reflection = catalog.cost(catalog.price_of(task.reflection_model), reading, _REFLECTION_REPLY)

    sides = [per_call]
    for entry in opponents(task, history) if history.served else ():
        version = history.version(entry)
        price = catalog.price_of(model_for_published(task, version, entry.body["endpoint"]))
        sides.append(catalog.cost(price, *_tokens(version, sample)) if version.inputs == prompt.inputs else None)
    sides += [] if history.served else [per_call]
    compile_calls, side_calls = (
        options.max_calls * is_searching,
        len(heldout.rows) * task.policy.gate.samples * (len(prompt.texts) + task.policy.uses_judge),
    )
    reflections = compile_calls * _REFLECTION_SHARE
    steps: dict[str, Any] = {
        "compile": {
            "calls": compile_calls,
            "cost": _total([(compile_calls - reflections, per_call), (reflections, per_reflection)]),
        },
        "gate": {"calls": side_calls * len(sides), "cost": _total([(side_calls, cost) for cost in sides])},
    }
    return {
        "task": task.name,
        "calls": sum(step["calls"] for step in steps.values()),
        "cost": _total([(1, step["cost"]) for step in steps.values()]),
        **steps,
        "rows": len(heldout.rows),
        "observations": design.total,
        "attempt": attempt,
        "level": design.level,
        "detectable_gain": design.detectable_gain,
        "uses_left": ledger.uses_left,
    }


def _tokens(version: Version, rows: Sequence[Row]) -> tuple[float, float]:
    """For a program, those of one of its calls."""
    texts = fmean(sum(len(line) + 16 for line in lines_of({name: text})) for name, text in version.texts.items())
    sent = texts + len(version.template) + fmean(len(as_text(row.inputs)) for row in rows)
    answered = fmean(len(write_answer(row.expected, row.expected)) for row in rows)
    return sent / _CHARACTERS_A_TOKEN, answered / _CHARACTERS_A_TOKEN


def _total(parts: list[tuple[float, float | None]]) -> float | None:
    costs = [None if cost is None else count * cost for count, cost in parts if count]
    return None if None in costs else sum(filter(None, costs), 0.0)


def calibrate(task: TaskConfig, trials: int) -> dict[str, Any]:
    if trials < 1:
        raise InputError("--trials must be at least 1.")
    sizes = recorded_sizes(task)
    if not sizes:
        raise InputError(f"No scores are recorded for {task.name} yet. Run `holdgate gate {task.name} --preview`.")
    design, attempt, _ = _next_design(task, HeldOut.locked(task), task.history())
    policy = task.policy.gate
    rates = calibration.calibrate(sizes, design, attempt, policy.alpha, policy.min_gain, trials)
    return {
        "task": task.name,
        "recorded": sizes.total(),
        "disagreement": 1 - sizes[0] / sizes.total(),
        "observations": design.total,
        "attempt": attempt,
        "trials": trials,
        "rates": [asdict(each) for each in rates],
    }
