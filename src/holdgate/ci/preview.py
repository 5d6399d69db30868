"""The step that runs a pull request's own code. It has no held-out key and no signing key."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.api import Project, Task
from holdgate.ci import github
from holdgate.ci.changes import Change
from holdgate.ci.wording import section
from holdgate.errors import MissingKeyError
from holdgate.models.endpoint import Endpoints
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
    results = []
    for config in change.project.tasks():
        if not (change.of(config) and config.history().state.served):
            continue
        task = _OnThisMachine(project.root, config.name, project.progress)
        has_key, is_edit = _has_model_key(config), change.edits_prompt(config)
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


def _has_model_key(task: TaskConfig) -> bool:
    try:
        Endpoints(task.project.root, print).get(task.model)
    except MissingKeyError:
        return False
    return True
