"""The step that runs a pull request's own code. It has no held-out key and no signing key."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.api import Project, Task
from holdgate.ci import github
from holdgate.ci.changes import Change
from holdgate.ci.wording import section
from holdgate.errors import MissingKeyError
from holdgate.execute.judge import gate_judge
from holdgate.heldout.cases import read_grader
from holdgate.models.endpoint import Endpoints
from holdgate.models.keys import Destination
from holdgate.project.layout import TaskConfig
from holdgate.results.ci import Previewed

CANDIDATE, SUMMARY = "{}.candidate.json", "{}.summary.json"


class _OnThisMachine(Task):
    """Whoever can reach a cluster can run code on it, where later gates send held-out rows."""

    @property
    def config(self) -> TaskConfig:
        task = super().config
        if task.project.policy.executor == "local":
            return task
        policy = task.project.policy.model_copy(update={"executor": "local", "workers": None})
        return replace(task.project, policy=policy).task(self.name)


def preview(project: Project, change: Change, out: Path) -> Previewed:
    """For each served task that the change touches: take the edit or compile, preview, and put the result in `out`."""
    change.refuse_mixing()
    for name in [name for name, value in os.environ.items() if not value and name.endswith(("_KEY", "_TOKEN"))]:
        del os.environ[name]  # a secret that a job may not have is an empty string, which litellm takes for a key
    results = []
    for config in change.project.tasks():
        if not (change.of(config) and config.history().state.served):
            continue
        task = _OnThisMachine(project.root, config.name, project.progress)
        is_edit = change.edits_prompt(config)
        has_key = _has_model_keys(config, compiles=not is_edit)
        if not ((has_key and config.has_rows) or is_edit):
            continue  # new training rows, with no key to compile on them
        candidate = task.compile(optimizer="none" if is_edit else None).candidate
        judged = task.gate(candidate, preview=True) if has_key and config.has_rows else task.check(candidate)
        result = replace(judged, changed_rows=[])
        files.write(out / SUMMARY.format(task.name), json.dumps(result.to_dict()).encode())
        shutil.copyfile(candidate, out / CANDIDATE.format(task.name))
        github.add_to_job_summary(section(result))
        results.append(result)
    return Previewed(results)


def _has_model_keys(task: TaskConfig, *, compiles: bool) -> bool:
    """A cloud's credentials cannot be checked without a call, and a fork has none."""
    endpoints, models = (
        Endpoints(task.project.root, print),
        [task.model, task.reflection_model if compiles else task.model],
    )
    try:
        for model in models:
            endpoints.get(model)
        gate_judge(task, read_grader(task), endpoints)
    except MissingKeyError:
        return False
    return not github.is_from_a_fork() or all(model.is_embedded or Destination(model).is_keyless for model in models)
