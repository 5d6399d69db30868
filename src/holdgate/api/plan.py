"""`plan` and `calibrate`: what a run would cost and what it could find. Neither calls a model."""

from holdgate.errors import InputError
from holdgate.execute.evaluator import check_grader
from holdgate.execute.written import as_written
from holdgate.gate.attempts import Ledger
from holdgate.gate.designs import design_for, observations_in
from holdgate.gate.estimate import calls_a_side, cost_a_call, largest_candidate, tokens_a_call
from holdgate.gate.experiment import opponents, recorded_sizes
from holdgate.gate.traffic.estimate import labels_to_expect
from holdgate.heldout.cases import HeldOut
from holdgate.models import catalog
from holdgate.models.choice import model_for_published
from holdgate.models.embedded import weights
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.results.inspection import Calibrated, Estimate, Plan
from holdgate.stats import calibration
from holdgate.stats.design import Design
from holdgate.store.history import History

_REFLECTION_SHARE, _REFLECTION_ROWS, _REFLECTION_REPLY = 0.05, 6, 600


def plan(task: TaskConfig, options: CompilePolicy) -> Plan:
    """Calls are upper bounds, but for retries and a program's loops. Costs assume all the demos allowed."""
    if task.model.is_embedded:
        weights.locate(task.model.model, task.project.root)  # or a misspelt one would be planned at no cost
    heldout, history = HeldOut.if_any(task), task.history()
    ledger, is_builtin = Ledger(history, heldout), check_grader(task, heldout.grader)
    design = _next_design(heldout, history, ledger, is_builtin)
    traffic = labels_to_expect(task, design.attempt, is_builtin=is_builtin)
    if not task.has_rows:
        nothing = Estimate(0, 0.0)
        return Plan(task.name, 0, 0.0, nothing, nothing, 0, 0, design.attempt, design.level, None, 0, traffic)
    candidate = largest_candidate(task, options)
    per_call = cost_a_call(task, candidate, task.model)

    calls = 0 if options.optimizer == "none" else options.max_calls
    reflections = calls * _REFLECTION_SHARE
    reading = _REFLECTION_ROWS * sum(tokens_a_call(task, as_written(task))) + _REFLECTION_REPLY
    per_reflection = catalog.cost(catalog.price_of(task.reflection_model), reading, _REFLECTION_REPLY)
    compiling = Estimate(calls, _total([(calls - reflections, per_call), (reflections, per_reflection)]))

    sides = [per_call] if history.state.served else [per_call, per_call]
    for each in opponents(task, history) if history.state.served else ():
        version = history.version(each)
        model = model_for_published(task, version, each.endpoint)
        sides.append(cost_a_call(task, version, model) if version.inputs == candidate.inputs else None)
    side_calls = calls_a_side(heldout, candidate)
    gating = Estimate(side_calls * len(sides), _total([(side_calls, cost) for cost in sides]))
    return Plan(
        task=task.name,
        calls=compiling.calls + gating.calls,
        cost=_total([(1, compiling.cost), (1, gating.cost)]),
        compile=compiling,
        gate=gating,
        rows=len(heldout.rows),
        observations=design.total,
        attempt=design.attempt,
        level=design.level,
        detectable_gain=design.detectable_gain,
        uses_left=ledger.uses_left,
        traffic=traffic,
    )


def calibrate(task: TaskConfig, trials: int) -> Calibrated:
    if trials < 1:
        raise InputError("--trials must be at least 1.")
    if not (sizes := recorded_sizes(task)):
        raise InputError(f"No scores are recorded for {task.name} yet. Run `holdgate gate {task.name} --preview`.")
    heldout, history, policy = HeldOut.locked(task), task.history(), task.policy.gate
    design = _next_design(heldout, history, Ledger(history, heldout), check_grader(task, heldout.grader))
    rates = calibration.calibrate(sizes, design, design.attempt, policy.alpha, policy.min_gain, trials)
    return Calibrated(
        task.name, sizes.total(), 1 - sizes[0] / sizes.total(), design.total, design.attempt, trials, rates
    )


def _next_design(heldout: HeldOut, history: History, ledger: Ledger, is_builtin: bool) -> Design:
    task, served = heldout.task, history.state.served
    attempt = 1 + ledger.attempts(history.version(served).behaviour if served else "")
    observations = observations_in(task, heldout.rows) if heldout.rows else []
    return design_for(task.policy, heldout.rows, observations, attempt, is_builtin=is_builtin)


def _total(parts: list[tuple[float, float | None]]) -> float | None:
    costs = [None if cost is None else count * cost for count, cost in parts if count]
    return None if None in costs else sum(filter(None, costs), 0.0)
