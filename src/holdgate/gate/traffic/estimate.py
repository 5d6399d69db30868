"""How many labels a gate on traffic will ask for."""

import math

from holdgate.gate.experiment import recorded_sizes
from holdgate.gate.traffic.sample import first_design, is_free_text, size_for
from holdgate.project.layout import TaskConfig
from holdgate.results.labels import LabelPlan
from holdgate.stats.design import USUAL_DISAGREEMENT

_GAIN, _LEAD = 0.05, 0.25  # in score, and in votes won less lost
_ENOUGH_SEEN = 50  # pairs of scores


def labels_to_expect(task: TaskConfig, attempt: int, *, is_builtin: bool) -> LabelPlan:
    policy, sizes = task.policy, recorded_sizes(task)
    by_votes = policy.uses_judge or (is_builtin and is_free_text(task, [row.expected for row in task.visible_rows()]))
    differing = 1.0 if by_votes else USUAL_DISAGREEMENT
    if not by_votes and sizes.total() >= _ENOUGH_SEEN:
        differing = max(_GAIN, 1 - sizes[0] / sizes.total())
    design, (most, block) = first_design(policy.gate, attempt), size_for(task, attempt, by_votes=by_votes)
    gain = 0.0 if design.null else _LEAD if by_votes else _GAIN
    share = differing if by_votes or policy.needs_references else 0
    labels = math.ceil(share * min(most, design.observations_for(gain, differing)))
    return LabelPlan(labels, math.ceil(share * most), most * block, gain, differing, by_votes)
