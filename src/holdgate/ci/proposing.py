"""The step that runs a pull request's own code. It has no held-out key and no signing key."""

import shutil
from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.ci.changes import Change
from holdgate.errors import MissingKeyError
from holdgate.gate.gate import check_only, gate
from holdgate.models.endpoint import Endpoints
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.report.summary import Summary
from holdgate.search.compile import Compilation

CANDIDATE, SUMMARY = "{}.candidate.json", "{}.summary.json"


def preview(change: Change, out: Path, progress: Progress) -> list[Summary]:
    """For each served task that the change touches: take the edit or compile, preview, and put the result in `out`."""
    change.refuse_mixing()
    summaries = []
    # Whoever can reach a cluster can run code on it, where later gates send held-out rows.
    here = {"executor": "local", "workers": None} if change.project.policy.executor == "ray" else {}
    for task in replace(change.project, policy=change.project.policy.model_copy(update=here)).tasks():
        if change.of(task) and task.history().served:
            has_key = _has_model_key(task, progress)
            as_written = change.edits_prompt(task) or not has_key
            options = task.policy.compile.model_copy(update={"optimizer": "none"} if as_written else {})
            if as_written and not change.edits_prompt(task):
                continue  # new training rows, with no key to compile on them
            candidate = Compilation(task, options, progress).run().candidate
            summary = (
                gate(task, candidate, progress, preview=True) if has_key else check_only(task, candidate)
            ).summary
            files.write(out / SUMMARY.format(task.name), summary.model_dump_json(exclude={"changed_rows"}).encode())
            shutil.copyfile(candidate, out / CANDIDATE.format(task.name))
            summaries.append(summary)
    return summaries


def _has_model_key(task: TaskConfig, progress: Progress) -> bool:
    try:
        Endpoints(task.project.root, progress.note).get(task.model)
    except MissingKeyError:
        return False
    return True
