"""Which test a task gets. No score plays a part."""

from collections.abc import Sequence

from holdgate.data.rows import Row
from holdgate.data.split import families
from holdgate.project.policy import TaskPolicy
from holdgate.scorers.builtin import BINARY
from holdgate.stats.design import Design, Kind, level_for


def design_for(task: TaskPolicy, rows: Sequence[Row], attempt: int, total: int = 0, *, is_builtin: bool) -> Design:
    policy, is_binary = task.gate, is_builtin and len(task.metric) == 1 and task.metric[0].scorer in BINARY
    declared: Kind = policy.kind or ("binary" if is_binary else "graded")
    is_averaged = policy.samples > 1 or any(row.group for row in rows)
    return Design(
        total=total or len(families(rows)),
        level=level_for(attempt, policy.alpha),
        kind="graded" if is_averaged else declared,
        null=-policy.margin if policy.margin else 0.0,
        stop_early=policy.stop_early,
        attempt=attempt,
    )
