"""What a verdict is a verdict on. When any of it changes, a stored verdict no longer answers."""

from collections.abc import Mapping

from holdgate import files
from holdgate.heldout.cases import HeldOut
from holdgate.project.layout import TaskConfig
from holdgate.project.prompt import read_invariants

# Raise this when the same replies could get another verdict: a change to parsing, a scorer, the test or a guard.
GRADING_RULES = 2


def setting_of(heldout: HeldOut) -> dict[str, str]:
    """The digests of the held-out rows, the grader and the policy."""
    return {**heldout.digests, "policy": _policy_digest(heldout.task)}


def _policy_digest(task: TaskConfig) -> str:
    """Names every setting that a verdict depends on. Endpoints are left out, so an outage can be mended."""
    keys = {"inputs", "outputs", "metric", "weights", "freedom", "gate"}
    settings = task.policy.model_dump(include=keys, exclude_defaults=True)
    # Which entry is the judge's is locked with the grader; what the entries are is policy.
    judges = {name: model.settings for name, model in task.project.policy.models.items() if task.policy.uses_judge}
    if task.policy.gate.passes_cheaper:  # a saving rests on prices
        priced = (model for model in task.project.policy.models.values() if model.price)
        settings["prices"] = sorted(model.model_dump_json(include={"model", "params", "price"}) for model in priced)
    return files.digest_of([GRADING_RULES, settings, judges, read_invariants(task), task.project.policy.sandbox])


def what_changed(digests: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """In words, the first thing that is no longer as it was for a verdict or an attempt."""
    changed = next((name for name, digest in now.items() if digests[name] != digest), None)
    return changed and {"control": "served version", "heldout": "held-out set"}.get(changed, changed)
