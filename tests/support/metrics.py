"""Builds a metric as the grader does."""

from holdgate.project.policy import TaskPolicy
from holdgate.sandbox.scoring import assemble


def metric_of(metric, **outputs):
    policy = TaskPolicy.model_validate(
        {"inputs": ["q"], "outputs": {n: {"type": t} for n, t in outputs.items()}, "metric": metric}
    )
    return assemble(policy.metric_specs, lambda name: None)
