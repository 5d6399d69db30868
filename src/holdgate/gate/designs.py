"""What counts as one observation, and so which test a task gets. No score plays a part."""

from collections.abc import Sequence
from statistics import fmean

from holdgate.data.rows import Row
from holdgate.data.split import families
from holdgate.labels.weights import Weighing
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import TaskPolicy
from holdgate.scorers.builtin import BINARY
from holdgate.stats.design import Design, Kind, level_for

Observations = Sequence[Sequence[int]]  # each holds the rows that count as one

_HARDLY_EVER = 0.2


def observations_in(task: TaskConfig, rows: Sequence[Row]) -> Observations:
    """Whatever the split would keep on one side."""
    return families(rows, among=task.rows("train") if rows is task.rows("dev") else task.visible_rows())


def weights_in(task: TaskPolicy, rows: Sequence[Row], observations: Observations) -> list[float]:
    """Each row's weight. Those of the observations, each the mean of its rows', have a mean of 1."""
    outputs = {name: spec.output for name, spec in task.outputs.items()}
    return Weighing(task.weights, outputs, rows, observations).by_row


def design_for(
    task: TaskPolicy, rows: Sequence[Row], observations: Observations, attempt: int, *, is_builtin: bool
) -> Design:
    policy, is_binary = task.gate, is_builtin and len(task.metric) == 1 and task.metric[0].scorer in BINARY
    declared: Kind = policy.kind or ("binary" if is_binary else "graded")
    by_row = weights_in(task, rows, observations)
    weights = [fmean(by_row[index] for index in members) for members in observations] if task.weights else [1.0]
    is_averaged = policy.samples > 1 or any(row.group for row in rows) or len(set(by_row)) > 1
    return Design(
        total=len(observations),
        level=level_for(attempt, policy.alpha),
        kind="graded" if is_averaged else declared,
        null=-margin if (margin := policy.margin_for(policy.goal)) else 0.0,
        stop_early=policy.stop_early,
        attempt=attempt,
        heaviest=max(weights, default=1.0),
        unevenness=fmean([each**2 for each in weights] or [1.0]),
    )


def detectable_gain(task: TaskPolicy, heldout: Sequence[Row], rest: Sequence[Row], progress: Progress) -> float | None:
    """The smallest gain that a first attempt would probably pass, with a warning if that is out of reach."""
    design = design_for(task, heldout, families(heldout, among=rest), attempt=1, is_builtin=True)
    if design.detectable_gain is None or design.detectable_gain > _HARDLY_EVER:
        progress.note(
            f"Warning: with {design.total} independent held-out rows, a candidate could hardly ever pass. "
            f"Finding a gain of 10 points takes about {design.observations_for(0.1)}. Label more rows, "
            "or give more of them to the held-out set with --heldout."
        )
    return design.detectable_gain
