"""The sides that rows have had before: in this task, before it was removed, or in another that asks the same."""

from collections.abc import Sequence
from pathlib import Path

from holdgate.data.images import Folder
from holdgate.data.rows import Fields, Row
from holdgate.data.split import RETIRED, Sides
from holdgate.data.table import parse_json_lines
from holdgate.errors import HoldgateError
from holdgate.heldout.private import read_private, sealed_name
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig, retired_in
from holdgate.project.policy import TaskPolicy
from holdgate.project.strict_yaml import Document

SETTINGS_FILE = "task.yaml"
UNFINISHED = "unfinished"  # a removal's name until all is in it, so that the same command can finish after a kill
_VISIBLE = ("train", "dev")


def removals(folder: Path) -> Path:
    """Where `remove` keeps a task's files, a folder for each time. `folder` is that of its held-out rows."""
    return folder / "removed"


def past_sides(task: TaskConfig) -> Sides:
    """Its retired rows, and the visible ones that it had when it was removed."""
    folder = task.cases_file.parent
    kept = {path.parent: _settings(path) for path in sorted(removals(folder).glob(f"*/{SETTINGS_FILE}"))}
    policies = [task.policy, *kept.values()]
    sides = {
        side: [row for place, policy in kept.items() for row in _rows(place / "compile" / f"{side}.jsonl", [policy])]
        for side in _VISIBLE
    }
    return sides | {RETIRED: [row for path in retired_in(folder) for row in _rows(path, policies)]}


def _settings(path: Path) -> TaskPolicy:
    return Document.read(path).validate(TaskPolicy)


def _rows(path: Path, policies: Sequence[TaskPolicy]) -> list[Row]:
    """By their inputs alone, under whichever names those had."""
    if not path.exists() and not sealed_name(path).exists():
        return []
    records = parse_json_lines(read_private(path), path, policies[0].inputs)
    for policy in policies:
        if fitting := [record for record in records if record.cells.keys() >= set(policy.inputs)]:
            return Fields(policy.inputs, {}, policy.input_types, shelf=Folder(path.parent)).rows(fitting)
    return []


def sides_to_keep(task: TaskConfig, rows: Sequence[Row], progress: Progress, *, from_others: bool) -> Sides:
    """For a new task. A prompt that was tuned on a row may be copied to any name, so the row is never held out."""
    found = past_sides(task)
    if any(found.values()):
        progress.note(f"{task.name} was a task before, so its rows keep their sides, and its attempts still count.")
    elif from_others:
        found = _of_the_nearest(task, {row.text for row in rows}, progress)
    found = found | {"train": [*found.get("train", ()), *task.model_labelled_rows()]}
    return {side: found.get(side, []) for side in _VISIBLE} | {"heldout": found.get(RETIRED, [])}


def _of_the_nearest(task: TaskConfig, texts: set[str], progress: Progress) -> Sides:
    """Among the tasks with these inputs and outputs, present or removed, the one that trained on most of the rows."""
    project, best, most = task.project, None, 0
    for folder in sorted(project.heldout.glob("*/")):
        name, policy = folder.name, project.policy.tasks.get(folder.name)
        if policy is None and (kept := sorted(removals(folder).glob(f"*/{SETTINGS_FILE}"))):
            policy, source = _settings(kept[-1]), kept[-1].with_name("compile")
        else:
            source = project.root / "compile" / name
        if policy is None or name == task.name or _question(policy) != _question(task.policy):
            continue
        visible = {side: _readable(source / f"{side}.jsonl", policy) for side in _VISIBLE}
        if (shared := sum(row.text in texts for rows in visible.values() for row in rows)) > most:
            best, most = (folder, policy, visible), shared
    if best is None:
        return {}
    folder, policy, visible = best
    progress.note(f"Rows that {folder.name} has too keep the sides that they have there. For a new split, give --seed.")
    private = [folder / "cases.jsonl", *retired_in(folder)]
    return visible | {RETIRED: [row for path in private for row in _readable(path, policy)]}


def _question(policy: TaskPolicy) -> tuple[list[str], list[str]]:
    return policy.inputs, list(policy.outputs)


def _readable(path: Path, policy: TaskPolicy) -> list[Row]:
    """Another task's damaged or sealed file stops only that task."""
    try:
        return _rows(path, [policy])
    except HoldgateError:
        return []
